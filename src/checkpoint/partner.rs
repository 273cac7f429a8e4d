//! Outputs that are kept elsewhere, and come into force by a transaction of their own.
//!
//! A checkpoint is written in full, then the partner commits, and then the checkpoint replaces the
//! last. So a run that dies may leave a whole checkpoint that is not in force. The transactions are
//! numbered, and the partner knows its last number: that tells whether the checkpoint counts.

use std::time::Instant;

use crate::error::Result;

pub(crate) trait Partner: Send + Sync {
    /// Ends any transaction that an earlier run with this `id` left open, and gives the number of
    /// the last one that was committed, unless there is none or it has been forgotten.
    fn recover(&self, id: &str) -> Result<Option<u64>>;

    /// When the open transaction began, if anything has been written since the last.
    fn open_since(&self) -> Option<Instant>;

    /// If this fails, the transaction may have been committed nonetheless.
    fn commit(&self, number: u64) -> Result<()>;
}

/// Whether the checkpoint that was not in force is to be put in force, given how many transactions
/// the one in force counts, how many that one does, and what the partner says.
pub(super) fn promotes(
    in_force: u64,
    next: Option<u64>,
    committed: Option<u64>,
) -> Result<bool, &'static str> {
    let in_doubt = next.filter(|&next| next > in_force);
    match committed {
        Some(committed) if Some(committed) == in_doubt => Ok(true),
        Some(committed) if committed > in_force => {
            Err("its output topics hold later results than it knows of, as if it were an old copy")
        }
        None if in_doubt.is_some() && in_force > 0 => {
            Err("the last run died as it committed, and Kafka has since forgotten whether it did")
        }
        _ => Ok(false),
    }
}

#[cfg(test)]
mod tests {
    use super::promotes;

    #[test]
    fn checkpoint_in_doubt_counts_exactly_if_its_transaction_does() {
        assert_eq!(promotes(4, Some(5), Some(5)), Ok(true));
        assert_eq!(promotes(4, Some(5), Some(4)), Ok(false));
        assert_eq!(promotes(0, Some(1), Some(1)), Ok(true));
        assert_eq!(promotes(0, Some(1), None), Ok(false));
    }

    #[test]
    fn forgotten_number_matters_only_to_a_checkpoint_in_doubt() {
        assert_eq!(promotes(4, None, None), Ok(false));
        assert_eq!(promotes(4, Some(4), None), Ok(false));
        assert!(promotes(4, Some(5), None).is_err());
    }

    #[test]
    fn state_that_is_behind_its_topics_is_refused() {
        assert!(promotes(4, None, Some(5)).is_err());
        assert!(promotes(4, Some(5), Some(6)).is_err());
    }
}
