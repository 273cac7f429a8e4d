//! Functions that count: ELT, FIELD and GENERATE_SERIES.

use std::sync::Arc;

use arrow::array::{ArrowPrimitiveType, PrimitiveArray};
use arrow::datatypes::DataType::{self, Int32, Utf8};
use arrow::datatypes::{ArrowNativeTypeOp, Int32Type, Int64Type};
use datafusion_common::Result;

use crate::functions::MAX_GENERATED;
use crate::kernel::Batch;
use crate::kernel::overload::{fixed, variadic};
use crate::types::array;
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "ELT",
        family: Family::Collections,
        syntax: "ELT(n INT, STRING, ...)",
        description: "The nth of the strings, counting from 1; NULL if there is none.",
        example: "ELT(2, 'low', 'high') => high",
        overload: |given| {
            let strings = vec![Utf8; given.len().checked_sub(1)?];
            fixed(given, &[vec![Int32], strings].concat(), Utf8, elt)
        },
    },
    Function {
        name: "FIELD",
        family: Family::Collections,
        syntax: "FIELD(wanted STRING, STRING, ...)",
        description: "The position of `wanted` among the other strings, counting from 1; 0 if it \
            is NULL or not there.",
        example: "FIELD('high', 'low', 'high') => 2",
        overload: |given| variadic(given, 1, Utf8, Int32, field),
    },
    Function {
        name: "GENERATE_SERIES",
        family: Family::Collections,
        syntax: "GENERATE_SERIES(start INT, end INT [, step INT])\n\
            GENERATE_SERIES(start BIGINT, end BIGINT [, step BIGINT])",
        description: "An array of the numbers from `start` to `end`, including both. The step is \
            1 or -1 unless given. It fails if the step is 0 or leads away from `end`, \
            or for more than 1,000,000 elements.",
        example: "GENERATE_SERIES(1, 10, 4) => [1, 5, 9]",
        overload: |given| series::<Int32Type>(given).or_else(|| series::<Int64Type>(given)),
    },
];

fn elt(batch: &Batch) -> Result<Outcome> {
    let positions = batch.numbers::<Int32Type>(0)?;
    batch.map_choices(1, |row| usize::try_from(positions.get(row)?).ok()?.checked_sub(1))
}

fn field(batch: &Batch) -> Result<Outcome> {
    let wanted = batch.strings(0)?;
    let candidates =
        (1..batch.arguments.len()).map(|index| batch.strings(index)).collect::<Result<Vec<_>>>()?;
    batch.map_numbers::<Int32Type>(|row| {
        let find =
            |wanted| candidates.iter().position(|candidate| candidate.get(row) == Some(wanted));
        Ok(wanted.get(row).and_then(find).map_or(0, |index| index as i32 + 1))
    })
}

fn series<T: ArrowPrimitiveType<Native: Into<i128>>>(given: &[DataType]) -> Option<Call> {
    let parameters = vec![T::DATA_TYPE; given.len().clamp(2, 3)];
    fixed(given, &parameters, array(T::DATA_TYPE), |batch| {
        let (starts, ends) = (batch.numbers::<T>(0)?, batch.numbers::<T>(1)?);
        let steps = (batch.arguments.len() == 3).then(|| batch.numbers::<T>(2)).transpose()?;
        let (values, runs) = batch.runs(|row, values: &mut Vec<T::Native>| {
            let (start, end) = (starts.at(row)?, ends.at(row)?);
            let step = match &steps {
                Some(steps) => steps.at(row)?,
                None if start <= end => T::Native::ONE,
                None => T::Native::ONE.neg_wrapping(),
            };
            let length = series_length(end.into() - start.into(), step.into())?;
            values.extend(
                std::iter::successors(Some(start), |value| Some(value.add_wrapping(step)))
                    .take(length),
            );
            Ok(())
        })?;
        runs.nest(vec![Arc::new(PrimitiveArray::<T>::new(values.into(), None))])
    })
}

fn series_length(distance: i128, step: i128) -> Result<usize, String> {
    if step == 0 || distance.signum() == -step.signum() {
        return Err(format!("a step of {step} never reaches the end of the series"));
    }
    let length = distance / step + 1;
    let allowed = usize::try_from(length).ok().filter(|length| *length <= MAX_GENERATED);
    allowed.ok_or_else(|| {
        format!("a series of {length} elements exceeds the limit of {MAX_GENERATED}")
    })
}
