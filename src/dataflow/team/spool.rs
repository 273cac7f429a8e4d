//! Parcels that wait their turn, on disk if they are many.

use std::collections::VecDeque;

use arrow::buffer::Buffer;

use super::Parcel;
use crate::dataflow::{Extent, SpillFile};
use crate::error::Result;

/// More than a stretch takes, unless rows multiply or the end of input releases all the state.
const MEMORY_BYTES: usize = 256 << 20;

/// A parcel in whichever form it was last needed.
#[derive(Clone)]
pub(crate) enum Mail {
    Open(Parcel),
    Packed(Buffer),
    OnDisk(Extent),
}

impl From<Parcel> for Mail {
    fn from(parcel: Parcel) -> Self {
        Self::Open(parcel)
    }
}

impl Mail {
    pub fn open(self) -> Result<Parcel> {
        match self {
            Self::Open(parcel) => Ok(parcel),
            other => Parcel::unpack(&other.packed()?),
        }
    }

    pub(super) fn packed(self) -> Result<Buffer> {
        match self {
            Self::Open(parcel) => parcel.pack(),
            Self::Packed(packed) => Ok(packed),
            Self::OnDisk(extent) => extent.read().map(Buffer::from_vec),
        }
    }

    fn bytes(&self) -> usize {
        match self {
            Self::Open(parcel) => parcel.bytes(),
            Self::Packed(packed) => packed.len(),
            Self::OnDisk(_) => 0,
        }
    }
}

/// First in, first out.
pub(crate) struct Spool {
    /// Each with the memory that it takes.
    waiting: VecDeque<(Mail, usize)>,
    bytes: usize,
    budget: usize,
    file: SpillFile,
}

impl Default for Spool {
    fn default() -> Self {
        Self::one_of(1)
    }
}

impl Spool {
    /// One of `count` that fill side by side, each with a part of a stretch.
    pub fn one_of(count: usize) -> Self {
        let budget = MEMORY_BYTES / count.div_ceil(2).clamp(1, 8);
        Self { waiting: VecDeque::new(), bytes: 0, budget, file: SpillFile::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn push(&mut self, mail: impl Into<Mail>) -> Result<()> {
        let mut mail = mail.into();
        if self.bytes >= self.budget {
            mail = Mail::OnDisk(self.file.write(&mail.packed()?)?);
        }
        let bytes = mail.bytes();
        self.bytes += bytes;
        self.waiting.push_back((mail, bytes));
        Ok(())
    }

    pub fn pop(&mut self) -> Option<Mail> {
        let (mail, bytes) = self.waiting.pop_front()?;
        self.bytes -= bytes;
        if self.waiting.is_empty() {
            self.file = SpillFile::default();
        }
        Some(mail)
    }

    /// Opens each in turn, and leaves it there.
    pub fn iter(&self) -> impl Iterator<Item = Result<Parcel>> {
        self.waiting.iter().map(|(mail, _)| mail.clone().open())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parcels_keep_their_order_between_memory_and_disk() {
        let mut spool = Spool { budget: 3, ..Spool::default() };
        let push = |spool: &mut Spool, n: u8| spool.push(Parcel::new(&n, Vec::new()).unwrap());
        (0..6).try_for_each(|n| push(&mut spool, n)).unwrap();
        assert!(matches!(spool.waiting[5].0, Mail::OnDisk(_)));
        spool.pop();
        push(&mut spool, 6).unwrap();
        assert!(matches!(spool.waiting[5].0, Mail::Open(_)));
        let notes = std::iter::from_fn(|| spool.pop()).map(|mail| mail.open()?.note::<u8>());
        assert_eq!(notes.collect::<Result<Vec<_>>>().unwrap(), [1, 2, 3, 4, 5, 6]);
    }
}
