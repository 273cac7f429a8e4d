//! `--follow`: a run with no end of input, which must hand its results over as it goes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Run;
use super::driver::Pipeline;
use super::state::State;
use crate::checkpoint::Schedule;
use crate::dataflow::AtEnd;
use crate::error::{Error, Result};
use crate::plan::{Contents, Plan};

/// How a run keeps up with its topics. See [`Run::follow`]. Clones share [`Self::stop`].
#[derive(Debug, Clone)]
#[must_use]
pub struct Follow {
    idle_timeout: Duration,
    roll_every: Duration,
    is_stopped: Arc<AtomicBool>,
}

impl Default for Follow {
    fn default() -> Self {
        Self {
            idle_timeout: Duration::from_secs(1),
            roll_every: Duration::from_secs(10),
            is_stopped: Arc::default(),
        }
    }
}

impl Follow {
    /// How long after its last record a partition with nothing to read is waited for. By default
    /// one second.
    pub fn idle_timeout(self, idle_timeout: Duration) -> Self {
        Self { idle_timeout, ..self }
    }

    /// How often the parts of file outputs are finished. By default every 10 seconds.
    pub fn roll_every(self, roll_every: Duration) -> Self {
        Self { roll_every, ..self }
    }

    /// Ends the run soon, from any thread, with its outputs complete and its windows left open.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl Run {
    /// Sets the options that `--follow` implies.
    pub(super) fn prepare_to_follow(&mut self) -> Result<()> {
        let Some(follow) = &self.follow else { return Ok(()) };
        if self.options.emit == Some(Contents::Table) {
            return Err(Error::Invalid(
                "--follow gives every update, since a table never has final contents; leave out \
                 --emit table, or write EMIT FINAL"
                    .into(),
            ));
        }
        (self.bindings.follow, self.at_end) = (Some(follow.idle_timeout), AtEnd::Hold);
        if self.follows_into_files() {
            self.options.emit = Some(Contents::Changes);
        }
        self.outputs.iter_mut().for_each(|output| output.rolls = true);
        Ok(())
    }

    /// Topics are written the same way with and without `--follow`, but other outputs are not.
    pub(super) fn follows_into_files(&self) -> bool {
        self.follow.is_some() && self.options.as_records.len() < self.outputs.len()
    }
}

pub(super) struct Follower {
    follow: Follow,
    /// Of handing results over.
    schedule: Schedule,
    /// Whether there has been input since then.
    has_news: bool,
    rolled: Instant,
}

impl Follower {
    pub fn of(run: &Run, plan: &Plan) -> Result<Option<Self>> {
        let Some(follow) = run.follow.clone() else { return Ok(None) };
        let topics = plan.sources.iter().map(|source| run.bindings.topic(source));
        if topics.collect::<Result<Vec<_>>>()?.iter().all(Option::is_none) {
            return Err(Error::Invalid(
                "--follow needs a topic to follow; bind one with --input NAME=kafka://HOST:PORT/TOPIC \
                 or --bootstrap-servers"
                    .into(),
            ));
        }
        Ok(Some(Self {
            follow,
            schedule: Schedule::prompt(),
            has_news: true,
            rolled: Instant::now(),
        }))
    }

    pub fn is_stopped(&self) -> bool {
        self.follow.is_stopped.load(Ordering::Relaxed)
    }

    /// Comes after each step, even one with no rows.
    pub fn attend(
        &mut self,
        has_rows: bool,
        pipeline: &mut Pipeline,
        state: Option<&mut State>,
    ) -> Result<()> {
        self.has_news |= has_rows;
        let is_roll_due = self.rolled.elapsed() >= self.follow.roll_every;
        let rolls = is_roll_due && pipeline.outputs.has_open_parts();
        if !(rolls || self.has_news && self.schedule.is_due()) {
            return Ok(());
        }
        let started = Instant::now();
        pipeline.catch_up()?;
        pipeline.outputs.flush()?;
        if rolls {
            pipeline.outputs.close_parts()?;
            self.rolled = started;
        }
        match state {
            Some(state) if rolls || state.holds_back_results() => state.checkpoint(pipeline)?,
            Some(_) => {}
            None => pipeline.outputs.release_parts()?,
        }
        self.schedule.taken(started);
        self.has_news = false;
        Ok(())
    }
}
