//! Puts drafts on disk as they grow, so that a checkpoint has little left to wait for.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

/// A local disk takes a few milliseconds over this much.
const BYTES_BETWEEN_SYNCS: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Writeback {
    bytes: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Writeback {
    /// Now and then starts to sync `file`, on a thread of its own.
    pub fn wrote(&mut self, bytes: usize, file: &Arc<File>) -> io::Result<()> {
        self.bytes += bytes;
        if self.bytes >= BYTES_BETWEEN_SYNCS && self.syncing.iter().all(JoinHandle::is_finished) {
            self.wait()?;
            let (file, thread) = (file.clone(), thread::Builder::new().name("writeback".into()));
            (self.bytes, self.syncing) = (0, Some(thread.spawn(move || file.sync_data())?));
        }
        Ok(())
    }

    /// A checkpoint must call this, since the system reports a failed write to one sync only.
    pub fn wait(&mut self) -> io::Result<()> {
        let Some(syncing) = self.syncing.take() else { return Ok(()) };
        syncing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
