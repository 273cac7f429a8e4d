//! Running totals that are wider than what they add up.
//!
//! No addition can overflow, so none is checked. A total is checked when it is emitted, and the
//! order of additions and merges cannot decide whether it fits.

use std::ops::{AddAssign, SubAssign};

use arrow::datatypes::{ArrowNativeType, i256};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// A number that SUM adds up.
pub(super) trait Addend: ArrowNativeType {
    type Total: Default + Copy + Send + AddAssign + SubAssign + Serialize + DeserializeOwned;

    /// Whether the order of additions never shows in a total.
    const EXACT: bool = true;

    fn widen(self) -> Self::Total;

    /// `total`, if it fits. Only decimals look at `largest`.
    fn narrow(total: Self::Total, largest: i256) -> Option<Self>;
}

/// A number that AVG adds up.
pub(super) trait Averaged: Addend {
    fn to_double(total: Self::Total) -> f64;
}

impl Addend for i32 {
    type Total = i64;

    fn widen(self) -> i64 {
        self.into()
    }

    fn narrow(total: i64, _: i256) -> Option<i32> {
        total.try_into().ok()
    }
}

impl Averaged for i32 {
    fn to_double(total: i64) -> f64 {
        total as f64
    }
}

impl Addend for i64 {
    type Total = BigintTotal;

    fn widen(self) -> BigintTotal {
        BigintTotal { wrapped: self, wraps: 0 }
    }

    fn narrow(total: BigintTotal, _: i256) -> Option<i64> {
        (total.wraps == 0).then_some(total.wrapped)
    }
}

impl Averaged for i64 {
    fn to_double(BigintTotal { wrapped, wraps }: BigintTotal) -> f64 {
        match wraps {
            0 => wrapped as f64,
            _ => ((i128::from(wraps) << 64) + i128::from(wrapped)) as f64,
        }
    }
}

/// `wrapped + wraps × 2⁶⁴`. Unlike an `i128`, nearly every addition writes one word.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct BigintTotal {
    wrapped: i64,
    wraps: i64,
}

impl AddAssign for BigintTotal {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        let overflowed;
        (self.wrapped, overflowed) = self.wrapped.overflowing_add(other.wrapped);
        if overflowed || other.wraps != 0 {
            self.wraps += other.wraps + i64::from(overflowed) * other.wrapped.signum();
        }
    }
}

impl SubAssign for BigintTotal {
    fn sub_assign(&mut self, other: Self) {
        let overflowed;
        (self.wrapped, overflowed) = self.wrapped.overflowing_sub(other.wrapped);
        self.wraps -= other.wraps + i64::from(overflowed) * other.wrapped.signum();
    }
}

impl Addend for f64 {
    type Total = f64;

    const EXACT: bool = false;

    fn widen(self) -> f64 {
        self
    }

    fn narrow(total: f64, _: i256) -> Option<f64> {
        Some(total)
    }
}

impl Averaged for f64 {
    fn to_double(total: f64) -> f64 {
        total
    }
}

impl Addend for i128 {
    type Total = DecimalTotal;

    fn widen(self) -> DecimalTotal {
        i256::from_i128(self).widen()
    }

    fn narrow(total: DecimalTotal, largest: i256) -> Option<i128> {
        i256::narrow(total, largest)?.to_i128()
    }
}

impl Addend for i256 {
    type Total = DecimalTotal;

    fn widen(self) -> DecimalTotal {
        let (low, high) = self.to_parts();
        DecimalTotal { low, middle: high.cast_unsigned(), high: -i64::from(high < 0) }
    }

    fn narrow(total: DecimalTotal, largest: i256) -> Option<i256> {
        let value = i256::from_parts(total.low, total.middle.cast_signed());
        (value.widen() == total && (-largest..=largest).contains(&value)).then_some(value)
    }
}

/// A 320-bit integer in two's complement. Six values of 76 digits can overflow 256 bits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct DecimalTotal {
    low: u128,
    middle: u128,
    high: i64,
}

impl AddAssign for DecimalTotal {
    fn add_assign(&mut self, other: Self) {
        let (low, carry) = self.low.overflowing_add(other.low);
        let (middle, carry) = self.middle.carrying_add(other.middle, carry);
        *self = Self { low, middle, high: self.high + other.high + i64::from(carry) };
    }
}

impl SubAssign for DecimalTotal {
    fn sub_assign(&mut self, other: Self) {
        let (low, borrow) = self.low.overflowing_sub(other.low);
        let (middle, borrow) = self.middle.borrowing_sub(other.middle, borrow);
        *self = Self { low, middle, high: self.high - other.high - i64::from(borrow) };
    }
}
