//! On a team, a stretch is restamped only once the stream time of those before it is known.

use super::Restamping;
use crate::dataflow::team::{Parcel, Spool, Team};
use crate::dataflow::{AtEnd, Batch, Core};
use crate::error::Result;

pub(super) struct SharedRestamping {
    core: Restamping,
    team: Team,
    waiting: Spool,
    is_behind: bool,
    /// The latest time among this member's rows, and among the team's in earlier rounds.
    latest: i64,
    settled: i64,
}

impl SharedRestamping {
    pub fn new(core: Restamping, team: &Team) -> Self {
        let (team, waiting) = (team.clone(), Spool::default());
        Self { core, team, waiting, is_behind: false, latest: 0, settled: 0 }
    }
}

impl Core for SharedRestamping {
    fn push(&mut self, inputs: Vec<Option<Batch>>) -> Result<()> {
        let batches: Vec<_> = inputs.into_iter().flatten().collect();
        self.latest = batches.iter().flat_map(|it| &it.times).fold(self.latest, |a, &b| a.max(b));
        self.is_behind = true;
        self.waiting.push(Parcel::new(&(), batches)?)
    }

    fn finish(&mut self, _: AtEnd) -> Result<()> {
        self.catch_up()
    }

    fn pull(&mut self) -> Result<Option<Batch>> {
        let Some(next) = (!self.is_behind).then(|| self.waiting.pop()).flatten() else {
            return Ok(None);
        };
        self.core.input = Some(next.open()?.pop()?);
        self.core.pull()
    }

    fn is_behind(&self) -> bool {
        self.is_behind
    }

    fn catch_up(&mut self) -> Result<()> {
        let latest = self.team.confer(&self.latest)?;
        let before = |member: usize| latest[..member].iter().fold(self.settled, |a, &b| a.max(b));
        (self.core.stream_time, self.settled) = (before(self.team.member), before(self.team.size));
        self.is_behind = false;
        Ok(())
    }
}
