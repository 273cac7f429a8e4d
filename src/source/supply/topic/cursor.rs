//! One partition's rows in the order of their offsets: its archive's, if any, and then its own.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Shared;
use super::decode::Chunk;
use crate::dataflow::{Lane, Promise};
use crate::error::{Error, Result};
use crate::kafka::Queue;
use crate::source::Rows;
use crate::source::bookmark::Held;
use crate::source::order::{Feed, Pace};
use crate::source::supply::files::Seams;
use crate::source::tally::Tally;

/// The most records in one job. Every partition holds up to two jobs' rows.
const CHUNK_RECORDS: usize = 4096;

/// How long a job waits for records that the run cannot go on without.
const WAIT: Duration = Duration::from_millis(20);

pub(super) type Archive = (Box<dyn Feed>, Seams);

pub(super) struct Cursor {
    shared: Arc<Shared>,
    partition: i32,
    /// The offsets that the partition held at the start.
    held: Range<i64>,
    stage: Stage,
    pace: Pace,
    /// When it last had records, or else was started.
    heard: Instant,
}

/// `Archived → Due → Fetching → Ended`
enum Stage {
    Archived(Archive),
    /// The offsets that are to be passed over. Reading starts at their end.
    Due(Range<i64>),
    Fetching(Lane<Fetcher>, Option<Promise<Result<Fetched>>>),
    Ended,
}

struct Fetcher {
    shared: Arc<Shared>,
    queue: Queue,
    partition: i32,
    next: i64,
    /// Records before this are the archive's, which took their offsets to be consecutive.
    first_wanted: i64,
    /// Whether the broker had nothing after the records that have been taken.
    is_caught_up: bool,
}

struct Fetched {
    chunk: Option<Chunk>,
    next: i64,
    is_caught_up: bool,
}

impl Cursor {
    /// Begins at its mark, or else with `archive`, or else at `start`.
    pub fn new(
        shared: Arc<Shared>,
        partition: i32,
        held: Range<i64>,
        start: i64,
        archive: Option<Archive>,
    ) -> Self {
        let stage = match (shared.marks.lock().offsets.get(&partition), archive) {
            (Some(&next), _) => Stage::Due(next..next),
            (None, Some(archive)) => Stage::Archived(archive),
            (None, None) => Stage::Due(start..start),
        };
        Self { shared, partition, held, stage, pace: Pace::Flowing, heard: Instant::now() }
    }

    /// The offset at which reading ends.
    fn end(&self) -> i64 {
        if self.shared.follow.is_some() { i64::MAX } else { self.held.end }
    }

    /// What to pass over, given the offsets at the archive's end that are only counted.
    fn join(&self, counted: Range<i64>) -> Result<Range<i64>> {
        let (address, partition, next) = (&self.shared.address, self.partition, counted.end);
        if next < self.held.start {
            return Err(Error::Failed(format!(
                "offsets {next} to {} of partition {partition} are neither in the archive nor any \
                 longer in {address}",
                self.held.start - 1
            )));
        } else if next > self.held.end {
            return Err(Error::Failed(format!(
                "the archive reaches offset {} of partition {partition}, which {address} has not; \
                 is it that topic's archive?",
                next - 1
            )));
        }
        Ok(counted.start.max(self.held.start)..next)
    }

    fn start(&mut self, passed: Range<i64>) -> Result<()> {
        self.heard = Instant::now();
        if passed.is_empty() {
            self.shared.marks.lock().offsets.insert(self.partition, passed.end);
        }
        if passed.end >= self.end() {
            self.stage = Stage::Ended;
            return Ok(());
        }
        let (shared, partition) = (self.shared.clone(), self.partition);
        let queue = shared.consumer.start(partition, passed.start)?;
        let (next, first_wanted) = (passed.start, passed.end);
        let fetcher = Fetcher { shared, queue, partition, next, first_wanted, is_caught_up: false };
        self.stage = Stage::Fetching(self.shared.workers.lane(fetcher), None);
        Ok(())
    }

    /// `None` if there are no rows yet.
    fn admit(&mut self, fetched: Fetched, tally: &mut Tally) -> Result<Option<Rows>> {
        let Fetched { chunk, next, is_caught_up } = fetched;
        let end = self.end();
        // After the last record, transaction markers or compaction may leave offsets with none.
        let has_ended = next >= end || is_caught_up && self.shared.follow.is_none();
        match &mut self.stage {
            Stage::Fetching(lane, _) if has_ended => {
                lane.state().queue.pause()?;
                self.stage = Stage::Ended;
            }
            Stage::Fetching(lane, ahead) if chunk.is_some() => {
                *ahead = Some(lane.submit(move |fetcher| fetcher.fetch(end, Duration::ZERO)));
            }
            _ => {}
        }
        let mut marks = self.shared.marks.lock();
        if chunk.is_some() || has_ended {
            marks.offsets.insert(self.partition, if has_ended { end } else { next });
        }
        let Some(Chunk { conformed, headers }) = chunk else {
            let is_idle = |timeout| is_caught_up && self.heard.elapsed() >= timeout;
            self.pace = match self.shared.follow {
                Some(timeout) if is_idle(timeout) => Pace::Idle,
                Some(_) => Pace::Awaited,
                None => Pace::Flowing,
            };
            return Ok(None);
        };
        marks.waiting.extend(headers);
        (self.pace, self.heard) = (Pace::Flowing, Instant::now());
        Ok(Some(tally.admit(conformed)))
    }
}

impl Feed for Cursor {
    fn next(&mut self, tally: &mut Tally) -> Result<Option<Rows>> {
        let (asked, end, follows) = (Instant::now(), self.end(), self.shared.follow.is_some());
        loop {
            match &mut self.stage {
                Stage::Archived((feed, seams)) => {
                    if let Some(rows) = feed.next(tally)? {
                        return Ok(Some(rows));
                    }
                    let counted = seams.of(self.partition.into(), &tally.bookmark)?;
                    self.stage =
                        Stage::Due(self.join(counted.unwrap_or(self.held.start..self.held.start))?);
                }
                Stage::Due(passed) => {
                    let passed = passed.clone();
                    self.start(passed)?;
                }
                Stage::Fetching(lane, ahead) => {
                    // That a job found nothing some time ago does not make the partition idle.
                    let is_fresh = ahead.is_none();
                    let wait = if follows { Duration::ZERO } else { WAIT };
                    let fetched = match ahead.take() {
                        Some(job) => job.wait()?,
                        None => lane.state().fetch(end, wait)?,
                    };
                    match self.admit(fetched, tally)? {
                        Some(rows) => return Ok(Some(rows)),
                        None if follows && is_fresh => return Ok(Some(Rows::none())),
                        None => self.shared.consumer.check_progress(asked)?,
                    }
                }
                Stage::Ended => return Ok(None),
            }
        }
    }

    fn pace(&self) -> Pace {
        self.pace
    }

    /// If starting fails, it fails again when the rows are asked for.
    fn prefetch(&mut self) {
        match &mut self.stage {
            Stage::Archived((feed, _)) => feed.prefetch(),
            Stage::Due(passed) => {
                let passed = passed.clone();
                self.start(passed).ok();
            }
            Stage::Fetching(..) | Stage::Ended => {}
        }
    }

    fn held(&self, into: &mut Held) {
        if let Stage::Archived((feed, _)) = &self.stage {
            feed.held(into);
        }
    }
}

impl Fetcher {
    /// Decodes the records before `end` that the client has.
    fn fetch(&mut self, end: i64, wait: Duration) -> Result<Fetched> {
        let (mut messages, is_at_end) = self.queue.take(CHUNK_RECORDS, wait)?;
        self.is_caught_up = is_at_end || self.is_caught_up && messages.is_empty();
        let archived = (self.first_wanted - self.next).clamp(0, messages.len() as i64) as usize;
        let has_gap =
            messages[..archived].iter().zip(self.next..).any(|(it, at)| it.offset() != at);
        if has_gap {
            return Err(Error::Failed(format!(
                "cannot tell where the archive of {} ends: its files hold no offsets, and those of \
                 partition {} have gaps, as compaction and transactions leave. Archive the offsets too",
                self.shared.address, self.partition
            )));
        }
        self.next = messages.last().map_or(self.next, |last| last.offset() + 1);
        messages.truncate(messages.partition_point(|message| message.offset() < end));
        let wanted = messages.get(archived..).filter(|wanted| !wanted.is_empty());
        let chunk = wanted.map(|wanted| self.shared.decoding.decode(self.partition, wanted));
        Ok(Fetched { chunk: chunk.transpose()?, next: self.next, is_caught_up: self.is_caught_up })
    }
}
