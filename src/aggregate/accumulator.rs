//! How operators drive an aggregate function.

use arrow::array::ArrayRef;

use crate::error::Result;

/// In place of a slot: the row belongs to no group.
pub(crate) const NO_SLOT: u32 = u32::MAX;

/// One step in [`Accumulator::perform`].
#[derive(Debug, Clone, Copy)]
pub(crate) enum Action {
    Add {
        slot: u32,
        row: u32,
    },
    /// Takes back a row with the same values that was added earlier.
    Undo {
        slot: u32,
        row: u32,
    },
    /// Folds `from`, the later session, into `into`. `from` stays as it is.
    Merge {
        into: u32,
        from: u32,
    },
    Clear(u32),
    /// Appends the slot's value to the result.
    Emit(u32),
    /// Appends NULL to the result, for a tombstone.
    EmitNull,
}

/// One function's state for all groups. STRING arguments may be dictionaries.
pub(crate) trait Accumulator: Send {
    /// Grows to `slots` slots. The new ones are empty.
    fn resize(&mut self, slots: usize);

    /// Adds row `i` to `slots[i]`, unless that is [`NO_SLOT`].
    fn add(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<()>;

    /// Adds row `i` to `slots[i]`, and gives that slot's value after each row.
    fn add_and_emit(&mut self, slots: &[u32], arguments: &[ArrayRef]) -> Result<ArrayRef>;

    /// Gives the values of `slots`, and empties them.
    fn drain(&mut self, slots: &[u32]) -> Result<ArrayRef>;

    /// Performs `actions` in order, and gives what they emit. If none of them adds or undoes a
    /// row, `arguments` may be empty.
    fn perform(&mut self, actions: &[Action], arguments: &[ArrayRef]) -> Result<ArrayRef>;

    /// The heap memory in use, in constant time.
    fn bytes(&self) -> usize;

    /// For [`Self::restore`]: all slots, or else those given, numbered afresh from 0.
    fn save(&self, slots: Option<&[u32]>) -> Result<Vec<u8>>;

    fn restore(&mut self, saved: &[u8]) -> Result<()>;
}
