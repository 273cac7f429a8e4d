//! rowtime inside another program: in a DataFusion session, or fed by hand.
//!
//! A script or a typed call becomes a [`query::Query`], which is a table to DataFusion. Its scan is
//! a [`exec::KsqlExec`], which owns the scans beneath it, so no setting or optimizer rule of the
//! user's session can reorder or remove their rows.

mod catalog;
mod context;
mod exec;
mod frame;
mod pipeline;
mod query;
mod save;
mod scan;
mod script;

pub use context::SessionContextExt;
pub use frame::{DataFrameExt, Events, Window, Within};
pub use pipeline::Pipeline;
pub use script::Script;
