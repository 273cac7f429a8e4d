//! When to take the next checkpoint.

use std::time::{Duration, Instant};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(30);

/// By default a run works this many times as long as its last checkpoint took before it takes the
/// next, so that checkpoints of a large state cost at most 5% too.
const WORK_PER_CHECKPOINT: u32 = 20;

/// The same two for handing over results under `--follow`, where promptness is worth 20%.
const PROMPTLY: (Duration, u32) = (Duration::from_millis(100), 4);

pub(crate) struct Schedule {
    /// As the user gave it.
    interval: Option<Duration>,
    default: (Duration, u32),
    last_ended: Instant,
    last_took: Duration,
}

impl Schedule {
    pub fn new(interval: Option<Duration>) -> Self {
        let default = (DEFAULT_INTERVAL, WORK_PER_CHECKPOINT);
        Self { interval, default, last_ended: Instant::now(), last_took: Duration::ZERO }
    }

    pub fn prompt() -> Self {
        Self { default: PROMPTLY, ..Self::new(None) }
    }

    pub fn is_stated(&self) -> bool {
        self.interval.is_some()
    }

    pub fn is_due(&self) -> bool {
        let default = self.default.0.max(self.last_took * self.default.1);
        self.last_ended.elapsed() >= self.interval.unwrap_or(default)
    }

    /// Notes that a checkpoint has just been taken.
    pub fn taken(&mut self, started: Instant) {
        (self.last_ended, self.last_took) = (Instant::now(), started.elapsed());
    }
}
