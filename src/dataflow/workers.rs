//! The threads of a run, shared by decoding, operators and encoding.
//!
//! The thread that drives the run counts as one of them: while it waits for a result it runs
//! queued jobs. So `--threads N` keeps N cores busy, and with one thread none is started.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use hashbrown::hash_map::{Entry, HashMap};
use itertools::Itertools;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A handle on the pool. Its threads end when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Pool>);

/// State whose jobs run one at a time, in the order given, on whichever thread is free.
pub(crate) struct Lane<S> {
    workers: Workers,
    id: LaneId,
    state: Arc<Mutex<S>>,
}

/// The result of a job that may not have run yet.
#[must_use = "with one thread, a job runs only when it is waited for"]
pub(crate) struct Promise<T> {
    workers: Workers,
    lane: LaneId,
    result: Arc<Mutex<Option<thread::Result<T>>>>,
}

#[derive(Clone, Copy, PartialEq)]
struct LaneId {
    number: u64,
    is_urgent: bool,
}

struct Pool {
    threads: usize,
    lanes: AtomicU64,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    /// For the pool's threads, of which each job that becomes ready wakes one.
    has_job: Condvar,
    /// For the threads that wait for a result.
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The first job of each lane that has none running.
    ready: Vec<Job>,
    /// By the number of each lane that has a job ready or running, the jobs behind that one.
    behind: HashMap<u64, VecDeque<Job>>,
    submitted: u64,
    started_threads: usize,
    closed: bool,
}

struct Job {
    lane: LaneId,
    /// In order of submission.
    number: u64,
    run: Box<dyn FnOnce() + Send>,
}

impl Workers {
    pub fn new(threads: usize) -> Self {
        let shared = Arc::default();
        Self(Arc::new(Pool { threads: threads.max(1), lanes: AtomicU64::new(0), shared }))
    }

    pub fn threads(&self) -> usize {
        self.0.threads
    }

    pub fn lane<S: Send + 'static>(&self, state: S) -> Lane<S> {
        let id = LaneId { number: self.0.lanes.fetch_add(1, Ordering::Relaxed), is_urgent: false };
        Lane { workers: self.clone(), id, state: Arc::new(Mutex::new(state)) }
    }

    /// A lane that lasts the whole run, and so must never stand idle. The pool's threads take its
    /// jobs first, and the driver last, so that its state stays in one core's cache.
    pub fn urgent_lane<S: Send + 'static>(&self, state: S) -> Lane<S> {
        let lane = self.lane(state);
        Lane { id: LaneId { is_urgent: true, ..lane.id }, ..lane }
    }

    /// Queues a job that depends on no other. A job must never wait for a [`Promise`].
    pub fn spawn<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Promise<T> {
        self.lane(()).submit(|()| job())
    }
}

impl<S: Send + 'static> Lane<S> {
    /// Queues a job behind this lane's earlier ones. A job must never wait for a [`Promise`].
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut S) -> T + Send + 'static,
    ) -> Promise<T> {
        let result = Arc::new(Mutex::new(None));
        let (state, slot) = (self.state.clone(), result.clone());
        let run = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| job(&mut state.lock())));
            drop(state);
            *slot.lock() = Some(outcome);
        };
        let pool = &self.workers.0;
        let mut queue = pool.shared.queue.lock();
        queue.submitted += 1;
        let job = Job { lane: self.id, number: queue.submitted, run: Box::new(run) };
        match queue.behind.entry(self.id.number) {
            Entry::Occupied(mut jobs) => jobs.get_mut().push_back(job),
            Entry::Vacant(jobs) => {
                jobs.insert(VecDeque::new());
                pool.shared.offer(&mut queue, job);
            }
        }
        if queue.started_threads + 1 < pool.threads {
            queue.started_threads += 1;
            let shared = pool.shared.clone();
            // If the system has no thread to give, the waiting thread does the work.
            thread::Builder::new().name("rowtime".into()).spawn(move || shared.work()).ok();
        }
        Promise { workers: self.workers.clone(), lane: self.id, result }
    }

    /// The state, once the last job's result has been waited for.
    pub fn into_state(self) -> S {
        Arc::into_inner(self.state).expect("no job is left").into_inner()
    }

    /// The state itself, for use between jobs.
    pub fn state(&self) -> MutexGuard<'_, S> {
        self.state.lock()
    }
}

impl<T> Promise<T> {
    pub fn is_ready(&self) -> bool {
        self.result.lock().is_some()
    }

    /// The job's result. Until it is there, this thread runs jobs, this one's lane first.
    pub fn wait(self) -> T {
        let shared = &self.workers.0.shared;
        let mut queue = shared.queue.lock();
        loop {
            if let Some(result) = self.result.lock().take() {
                return result.unwrap_or_else(|panic| resume_unwind(panic));
            }
            if shared.run_one(&mut queue, |lane| (lane != self.lane, lane.is_urgent)).is_none() {
                shared.changed.wait(&mut queue);
            }
        }
    }
}

/// The result of the oldest of `jobs`, if that is ready or there are more than `most`.
pub(crate) fn take_due<T>(jobs: &mut VecDeque<Promise<T>>, most: usize) -> Option<T> {
    let must_wait = jobs.len() > most;
    jobs.pop_front_if(|job| must_wait || job.is_ready()).map(Promise::wait)
}

impl Shared {
    fn work(&self) {
        let (mut queue, mut last) = (self.queue.lock(), None);
        while !queue.closed {
            let rank = |lane: LaneId| (!lane.is_urgent, lane.is_urgent && Some(lane) != last);
            match self.run_one(&mut queue, rank) {
                Some(lane) if lane.is_urgent => last = Some(lane),
                Some(_) => {}
                None => self.has_job.wait(&mut queue),
            }
        }
    }

    fn offer(&self, queue: &mut Queue, job: Job) {
        queue.ready.push(job);
        if !self.has_job.notify_one() {
            self.changed.notify_one();
        }
    }

    /// Runs the oldest ready job of the lowest `rank`, if there is one, and gives its lane.
    fn run_one(
        &self,
        queue: &mut MutexGuard<'_, Queue>,
        rank: impl Fn(LaneId) -> (bool, bool),
    ) -> Option<LaneId> {
        let next = queue.ready.iter().position_min_by_key(|job| (rank(job.lane), job.number))?;
        let Job { lane, run, .. } = queue.ready.swap_remove(next);
        MutexGuard::unlocked(queue, run);
        match queue.behind.get_mut(&lane.number).and_then(VecDeque::pop_front) {
            Some(job) => self.offer(queue, job),
            None => drop(queue.behind.remove(&lane.number)),
        }
        self.changed.notify_all();
        Some(lane)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        queue.closed = true;
        let abandoned = (std::mem::take(&mut queue.ready), std::mem::take(&mut queue.behind));
        drop(queue);
        drop(abandoned);
        self.shared.has_job.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lane_runs_its_jobs_in_order_at_any_thread_count() {
        for threads in [1, 2, 5] {
            let workers = Workers::new(threads);
            let lanes: Vec<_> = (0..3).map(|_| workers.lane(Vec::new())).collect();
            let promises: Vec<_> =
                (0..300).map(|n| lanes[n % 3].submit(move |seen| seen.push(n))).collect();
            promises.into_iter().rev().for_each(Promise::wait);
            for (first, lane) in lanes.iter().enumerate() {
                assert_eq!(*lane.state(), (first..300).step_by(3).collect::<Vec<_>>());
            }
        }
    }

    #[test]
    #[should_panic(expected = "from the job")]
    fn a_panic_reaches_the_waiting_thread() {
        Workers::new(2).spawn(|| panic!("from the job")).wait()
    }
}
