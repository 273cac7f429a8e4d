//! The jobs of `rowtime bench` and `cargo bench`, and the events that they run on.
//!
//! ```
//! use rowtime::bench::{Events, operators};
//!
//! let events = Events { rows: 1000, ..Events::default() };
//! let session = operators().find(|job| job.name() == "session").unwrap();
//! let run = session.prepare(&events)?; // Generates the input, so time only what follows.
//! assert_eq!(run.execute()?.report.sources["EVENTS"].rows, 1000);
//! # Ok::<(), rowtime::Error>(())
//! ```

mod events;
mod functions;
mod operators;
mod values;

pub use events::Events;
pub use functions::functions;
pub use operators::operators;

use crate::error::Result;
use crate::run::{Output, Run};

/// A query that exercises one operator or function.
#[derive(Debug, Clone, Copy)]
pub struct Job {
    name: &'static str,
    /// A query or a function's example.
    text: &'static str,
    build: fn(&Self, &Events) -> Result<Run>,
}

impl Job {
    /// Such as `session` or `REGEXP_EXTRACT`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// A run whose input is already in memory, and whose result is counted but not kept.
    pub fn prepare(&self, events: &Events) -> Result<Run> {
        events.supply((self.build)(self, events)?.output(Output::nowhere()))
    }
}
