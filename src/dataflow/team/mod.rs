//! The machines that share a run, as one of them sees the others.
//!
//! Every member runs the whole plan, in **rounds**. A round is a part of the arrival order, cut into
//! one **stretch** for each member: member 0 has the first. All members make the same exchanges in
//! the same order, so a parcel needs no address beyond its member.

mod mailbox;
mod parcel;
mod spool;

use std::sync::Arc;

use arrow::buffer::Buffer;
use datafusion::physical_plan::metrics::Count;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub(crate) use mailbox::Mailbox;
pub(crate) use parcel::Parcel;
pub(crate) use spool::{Mail, Spool};

use crate::error::{Error, Result};

/// Carries packed parcels to a member, or to the coordinator, whose number follows the last
/// member's. It may wait for room, and keeps their order.
pub(crate) type Post = dyn Fn(usize, Buffer) -> Result<()> + Send + Sync;

/// Clones share the mailbox and the counts.
#[derive(Clone)]
pub(crate) struct Team {
    pub member: usize,
    pub size: usize,
    /// The rows that this member's shards have taken.
    pub applied_rows: Count,
    pub sent_bytes: Count,
    mailbox: Arc<Mailbox>,
    post: Arc<Post>,
}

impl Team {
    pub fn new(member: usize, mailbox: Arc<Mailbox>, post: Arc<Post>) -> Self {
        let (applied_rows, sent_bytes) = Default::default();
        Self { member, size: mailbox.senders(), applied_rows, sent_bytes, mailbox, post }
    }

    /// A team with nobody to send to, for asking operators how they would run.
    pub fn alone() -> Self {
        Self::new(0, Arc::new(Mailbox::new(1)), Arc::new(|_, _| Err(Error::Cancelled)))
    }

    pub fn coordinator(&self) -> usize {
        self.size
    }

    /// The costly half of [`Self::send`], which any thread may do ahead.
    pub fn seal(&self, to: usize, parcel: Parcel) -> Result<Mail> {
        Ok(if to == self.member { Mail::Open(parcel) } else { Mail::Packed(parcel.pack()?) })
    }

    pub fn send(&self, to: usize, mail: impl Into<Mail>) -> Result<()> {
        if to == self.member {
            return self.mailbox.deliver(to, mail.into());
        }
        let packed = mail.into().packed()?;
        self.sent_bytes.add(packed.len());
        (self.post)(to, packed)
    }

    /// Waits for the next parcel from a member.
    pub fn receive(&self, from: usize) -> Result<Parcel> {
        self.mailbox.wait(from)?.open()
    }

    /// Tells every member `note`, and gives what each has told, in their order.
    pub fn confer<T: Serialize + DeserializeOwned>(&self, note: &T) -> Result<Vec<T>> {
        let parcel = Parcel::new(note, Vec::new())?;
        (0..self.size).try_for_each(|to| self.send(to, parcel.clone()))?;
        (0..self.size).map(|from| self.receive(from)?.note()).collect()
    }
}
