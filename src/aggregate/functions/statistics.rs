//! STDDEV_SAMPLE, VAR_SAMP and CORRELATION.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::aggregate::definition::{Argument, Bound, Definition, Refusal};
use crate::aggregate::encoding::numbers;
use crate::aggregate::fold::Fold;
use crate::error::Result;

pub(super) const FUNCTIONS: &[Definition] = &[
    Definition {
        name: "STDDEV_SAMPLE",
        syntax: "STDDEV_SAMPLE(number)",
        description: "The sample standard deviation of the values that are not NULL, or 0.0 if \
            there are fewer than two. STDDEV_SAMP is refused, because in ksqlDB it returns the \
            variance.",
        example: "STDDEV_SAMPLE(x) over 1, 3, 5 => 2.0",
        overload: |arguments, _| over_doubles(Spread { root: true }, arguments, 1),
    },
    Definition {
        name: "VAR_SAMP",
        syntax: "VAR_SAMP(number)",
        description: "The sample variance of the values that are not NULL, or 0.0 if there are \
            fewer than two. This is what ksqlDB calls STDDEV_SAMP.",
        example: "VAR_SAMP(x) over 1, 3, 5 => 4.0",
        overload: |arguments, _| over_doubles(Spread { root: false }, arguments, 1),
    },
    Definition {
        name: "CORRELATION",
        syntax: "CORRELATION(number, number)",
        description: "Pearson's correlation coefficient of the pairs without a NULL. It is NaN \
            if there are fewer than two, or if either side never varies.",
        example: "CORRELATION(x, -2 * x) over 1, 3, 5 => -1.0",
        overload: |arguments, _| over_doubles(Correlation, arguments, 2),
    },
];

fn over_doubles(fold: impl Fold, arguments: &[Argument], arity: usize) -> Result<Bound, Refusal> {
    if arguments.len() != arity || !arguments.iter().all(|a| a.column_type().is_numeric()) {
        return Err(Refusal::NoOverload);
    }
    Ok(Bound::new(fold, vec![DataType::Float64; arity]))
}

/// Welford's method, which stays accurate when values are far from zero.
#[derive(Debug, Clone)]
struct Spread {
    root: bool,
}

#[derive(Default, Clone, Copy, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    /// The sum of squared distances from the mean.
    squares: f64,
}

impl Moments {
    /// Takes in `other`. One with a negative count is taken out.
    fn combine(&mut self, other: Self) {
        let count = self.count + other.count;
        if count == 0.0 {
            *self = Self::default();
        } else if self.count == 0.0 {
            *self = other;
        } else {
            let distance = other.mean - self.mean;
            let shift = distance * other.count / count;
            let squares = self.squares + other.squares + distance * shift * self.count;
            // Undoing can leave a rounding error where nothing should be.
            let squares = if count == 1.0 || squares < 0.0 { 0.0 } else { squares };
            *self = Self { count, mean: self.mean + shift, squares };
        }
    }
}

impl Fold for Spread {
    type Input = ScalarBuffer<f64>;
    type State = Moments;
    type Value = f64;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        DataType::Float64
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        Ok(numbers(&arguments[0]))
    }

    fn add(&mut self, moments: &mut Moments, input: &Self::Input, row: usize) {
        moments.combine(Moments { count: 1.0, mean: input[row], squares: 0.0 });
    }

    fn undo(&self, moments: &mut Moments, input: &Self::Input, row: usize) {
        moments.combine(Moments { count: -1.0, mean: input[row], squares: 0.0 });
    }

    fn merge(&self, into: &mut Moments, from: &Moments) {
        into.combine(*from);
    }

    fn value(&self, &Moments { count, squares, .. }: &Moments) -> f64 {
        let variance = if count < 2.0 { 0.0 } else { squares / (count - 1.0) };
        if self.root { variance.sqrt() } else { variance }
    }

    fn array(&self, values: Vec<f64>) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(values)))
    }
}

/// From plain sums, as ksqlDB's `CorrelationUdaf` is.
#[derive(Debug, Clone)]
struct Correlation;

/// The sums of 1, x, y, x², y² and xy.
type Sums = [f64; 6];

fn terms([x, y]: &[ScalarBuffer<f64>; 2], row: usize) -> Sums {
    let (x, y) = (x[row], y[row]);
    [1.0, x, y, x * x, y * y, x * y]
}

impl Fold for Correlation {
    type Input = [ScalarBuffer<f64>; 2];
    type State = Sums;
    type Value = f64;

    const CAN_UNDO: bool = true;

    fn return_type(&self) -> DataType {
        DataType::Float64
    }

    fn read(&self, arguments: &[ArrayRef]) -> Result<Self::Input> {
        Ok([numbers(&arguments[0]), numbers(&arguments[1])])
    }

    fn add(&mut self, sums: &mut Sums, input: &Self::Input, row: usize) {
        self.merge(sums, &terms(input, row));
    }

    fn undo(&self, sums: &mut Sums, input: &Self::Input, row: usize) {
        self.merge(sums, &terms(input, row).map(|term| -term));
    }

    fn merge(&self, into: &mut Sums, from: &Sums) {
        into.iter_mut().zip(from).for_each(|(sum, term)| *sum += term);
    }

    fn value(&self, &[n, x, y, xx, yy, xy]: &Sums) -> f64 {
        let spread = ((n * xx - x * x) * (n * yy - y * y)).sqrt();
        if n < 2.0 || spread == 0.0 { f64::NAN } else { (n * xy - x * y) / spread }
    }

    fn array(&self, values: Vec<f64>) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(values)))
    }
}
