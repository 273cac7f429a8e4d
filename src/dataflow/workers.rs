//! The threads of a run, shared by decoding, operators and encoding.
//!
//! The thread that drives the run counts as one of them: while it waits for a result it runs
//! queued jobs. So `--threads N` keeps N cores busy, and with one thread none is started.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use parking_lot::{Condvar, Mutex, MutexGuard};

/// A handle on the pool. Its threads end when the last handle is dropped.
#[derive(Clone)]
pub(crate) struct Workers(Arc<Pool>);

/// State whose jobs run one at a time, in the order given, on whichever thread is free.
pub(crate) struct Lane<S> {
    workers: Workers,
    id: u64,
    state: Arc<Mutex<S>>,
}

/// The result of a job that may not have run yet.
#[must_use = "with one thread, a job runs only when it is waited for"]
pub(crate) struct Promise<T> {
    workers: Workers,
    lane: u64,
    result: Arc<Mutex<Option<thread::Result<T>>>>,
}

struct Pool {
    threads: usize,
    lanes: AtomicU64,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    jobs: VecDeque<(u64, Box<dyn FnOnce() + Send>)>,
    busy_lanes: Vec<u64>,
    started_threads: usize,
    closed: bool,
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
        let id = self.0.lanes.fetch_add(1, Ordering::Relaxed);
        Lane { workers: self.clone(), id, state: Arc::new(Mutex::new(state)) }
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
        queue.jobs.push_back((self.id, Box::new(run)));
        if queue.started_threads + 1 < pool.threads {
            queue.started_threads += 1;
            let shared = pool.shared.clone();
            // If the system has no thread to give, the waiting thread does the work.
            thread::Builder::new().name("rowtime".into()).spawn(move || shared.work()).ok();
        }
        pool.shared.changed.notify_one();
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
            shared.run_one(&mut queue, Some(self.lane));
        }
    }
}

impl Shared {
    fn work(&self) {
        let mut queue = self.queue.lock();
        while !queue.closed {
            self.run_one(&mut queue, None);
        }
    }

    /// Runs the oldest job whose lane is free, or else sleeps until something changes.
    fn run_one(&self, queue: &mut MutexGuard<'_, Queue>, preferred: Option<u64>) {
        let free = |lane: &u64| !queue.busy_lanes.contains(lane);
        let next = preferred
            .filter(free)
            .and_then(|preferred| queue.jobs.iter().position(|(lane, _)| *lane == preferred))
            .or_else(|| queue.jobs.iter().position(|(lane, _)| free(lane)));
        let Some((lane, job)) = next.and_then(|index| queue.jobs.remove(index)) else {
            return self.changed.wait(queue);
        };
        queue.busy_lanes.push(lane);
        MutexGuard::unlocked(queue, job);
        queue.busy_lanes.retain(|busy| *busy != lane);
        self.changed.notify_all();
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let mut queue = self.shared.queue.lock();
        queue.closed = true;
        let abandoned = std::mem::take(&mut queue.jobs);
        drop(queue);
        drop(abandoned);
        self.shared.changed.notify_all();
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
