//! NOT, IS NULL, LIKE, and IN with a list of constants. Their result is never NULL.

use std::hash::Hash;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::DataType::{self, Boolean, Utf8};
use arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use datafusion_common::{Result, ScalarValue};
use foldhash::HashSet;
use regex::Regex;

use crate::kernel::overload::exact;
use crate::kernel::{Batch, Identities, Miss};
use crate::{Call, Outcome};

/// What a wildcard matches. ksqlDB's `LikeEvaluator` uses Java's `.`, which stops at a line break.
const ANY_CHARACTER: &str = r"[^\n\r\x{85}\x{2028}\x{2029}]";

/// NOT, under which NULL acts as false.
pub fn not() -> Call {
    exact(vec![Boolean], Boolean, |batch| {
        let values = batch.expanded(0)?.as_boolean().values().clone();
        Ok(booleans(!&where_present(batch, values)?))
    })
}

/// IS NULL, for a value of any type.
pub fn is_null(of: &DataType) -> Call {
    exact(vec![of.clone()], Boolean, |batch| {
        Ok(booleans(!&where_present(batch, BooleanBuffer::new_set(batch.rows))?))
    })
}

/// `text LIKE pattern`. There is no escape character unless one is given.
pub fn like(escape: Option<char>) -> Call {
    exact(vec![Utf8; 2], Boolean, move |batch| {
        let texts = batch.strings(0)?;
        let patterns = batch.compiled(1, |pattern| like_regex(pattern, escape))?;
        batch.map_booleans(|row| match (texts.get(row), patterns.at(row)) {
            (None, _) | (_, Err(Miss::Null)) => Ok(false),
            (Some(text), pattern) => Ok(pattern?.is_match(text)),
        })
    })
}

fn like_regex(pattern: &str, escape: Option<char>) -> Result<Regex, String> {
    let (mut regex, mut characters) = (String::from(r"\A"), pattern.chars());
    while let Some(character) = characters.next() {
        let literal = match character {
            _ if Some(character) == escape => characters
                .next()
                .ok_or_else(|| format!("the pattern '{pattern}' ends with its escape character"))?,
            '%' | '_' => {
                regex.extend([ANY_CHARACTER, if character == '%' { "*" } else { "" }]);
                continue;
            }
            _ => character,
        };
        regex.push_str(&regex::escape(literal.encode_utf8(&mut [0; 4])));
    }
    Regex::new(&(regex + r"\z")).map_err(|_| "the LIKE pattern is too long".into())
}

/// Whether a value equals any of `members`, found by hashing. They must be of the type `of`, and
/// there must be at least one.
pub fn in_set(of: &DataType, members: &[&ScalarValue]) -> Result<Call> {
    let members = members.iter().map(|member| member.to_array()).collect::<Result<Vec<_>>>()?;
    let members = arrow::compute::concat(&members.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let contains: Membership = match of {
        DataType::Int32 => numbers::<Int32Type, _>(&members, Some),
        DataType::Int64 => numbers::<Int64Type, _>(&members, Some),
        // NaN equals nothing, and adding zero turns -0.0 into 0.0.
        DataType::Float64 => numbers::<Float64Type, _>(&members, |value| {
            (!value.is_nan()).then_some((value + 0.0).to_bits())
        }),
        _ => {
            let identities = Identities::try_new(&members)?;
            let set: HashSet<Box<[u8]>> =
                (0..members.len()).map(|index| identities.get(index).into()).collect();
            Box::new(move |values| {
                let of = Identities::try_new(values)?;
                Ok(BooleanBuffer::collect_bool(values.len(), |row| set.contains(of.get(row))))
            })
        }
    };
    Ok(exact(vec![of.clone()], Boolean, move |batch| {
        Ok(booleans(where_present(batch, contains(&batch.expanded(0)?)?)?))
    }))
}

type Membership = Box<dyn Fn(&ArrayRef) -> Result<BooleanBuffer> + Send + Sync>;

fn numbers<T: ArrowPrimitiveType, K: Hash + Eq + Send + Sync + 'static>(
    members: &ArrayRef,
    key: impl Fn(T::Native) -> Option<K> + Send + Sync + 'static,
) -> Membership {
    let set: HashSet<K> = members.as_primitive::<T>().iter().flatten().filter_map(&key).collect();
    Box::new(move |values| {
        let values = values.as_primitive::<T>().values();
        let contains = |row: usize| key(values[row]).is_some_and(|key| set.contains(&key));
        Ok(BooleanBuffer::collect_bool(values.len(), contains))
    })
}

/// `bits`, cleared where the first argument is NULL.
fn where_present(batch: &Batch, bits: BooleanBuffer) -> Result<BooleanBuffer> {
    Ok(batch.nulls(0)?.map(|nulls| &bits & nulls.inner()).unwrap_or(bits))
}

fn booleans(values: BooleanBuffer) -> Outcome {
    (Arc::new(BooleanArray::new(values, None)) as ArrayRef).into()
}
