//! Numbers as integers that sort as they do in Java, and are equal only if they are.

use std::ops::BitXor;

use arrow::datatypes::ArrowNativeType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::encoding::one_nan;

/// A number that sorts as an integer, its rank, does.
pub(super) trait Ranked: ArrowNativeType {
    type Rank: ArrowNativeType
        + Ord
        + BitXor<Output = Self::Rank>
        + From<i8>
        + Serialize
        + DeserializeOwned;

    fn rank(self) -> Self::Rank;

    fn from_rank(rank: Self::Rank) -> Self;
}

macro_rules! ranked_as_themselves {
    ($($integer:ty),*) => {$(
        impl Ranked for $integer {
            type Rank = Self;

            fn rank(self) -> Self {
                self
            }

            fn from_rank(rank: Self) -> Self {
                rank
            }
        }
    )*};
}

ranked_as_themselves!(i32, i64, i128);

impl Ranked for f64 {
    type Rank = i64;

    #[inline]
    fn rank(self) -> i64 {
        reverse_negatives(one_nan(self).to_bits().cast_signed())
    }

    fn from_rank(rank: i64) -> f64 {
        f64::from_bits(reverse_negatives(rank).cast_unsigned())
    }
}

fn reverse_negatives(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}
