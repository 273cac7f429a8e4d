//! What has arrived from each member.
//!
//! Delivery never waits, so two members that send to each other cannot block each other. No member
//! gets further than a round ahead, which bounds what is here.

use parking_lot::{Condvar, Mutex};

use super::{Mail, Spool};
use crate::error::{Error, Result};

pub(crate) struct Mailbox {
    contents: Mutex<Contents>,
    changed: Condvar,
}

struct Contents {
    by_sender: Vec<Spool>,
    is_closed: bool,
    /// Why, until somebody has been told.
    cause: Option<Error>,
}

impl Mailbox {
    pub fn new(senders: usize) -> Self {
        let by_sender = (0..senders).map(|_| Spool::one_of(senders)).collect();
        let contents = Contents { by_sender, is_closed: false, cause: None };
        Self { contents: Mutex::new(contents), changed: Condvar::new() }
    }

    pub fn senders(&self) -> usize {
        self.contents.lock().by_sender.len()
    }

    pub fn deliver(&self, from: usize, mail: Mail) -> Result<()> {
        self.contents.lock().by_sender[from].push(mail)?;
        self.changed.notify_one();
        Ok(())
    }

    /// Fails every wait from now on. Only the first cause is kept.
    pub fn close(&self, cause: Error) {
        let mut contents = self.contents.lock();
        if !std::mem::replace(&mut contents.is_closed, true) {
            contents.cause = Some(cause);
        }
        self.changed.notify_one();
    }

    pub(super) fn wait(&self, from: usize) -> Result<Mail> {
        let mut contents = self.contents.lock();
        loop {
            if contents.is_closed {
                return Err(contents.cause.take().unwrap_or(Error::Cancelled));
            }
            if let Some(mail) = contents.by_sender[from].pop() {
                return Ok(mail);
            }
            self.changed.wait(&mut contents);
        }
    }
}
