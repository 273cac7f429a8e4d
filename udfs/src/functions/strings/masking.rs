//! MASK and its variants.

use std::ops::Range;
use std::sync::LazyLock;

use arrow::datatypes::DataType::{self, Int32, Utf8};
use arrow::datatypes::Int32Type;
use datafusion_common::Result;
use regex::Regex;

use crate::java::utf16_len;
use crate::kernel::Batch;
use crate::kernel::overload::{Body, with_defaults};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "MASK",
        family: Family::Strings,
        syntax: "MASK(STRING [, upper STRING, lower STRING, digit STRING, other STRING])",
        description: "The text with capitals replaced by `X`, small letters by `x`, digits by \
            `n` and all else by `-`. The four further arguments give other \
            replacements; NULL leaves that kind unmasked.",
        example: "MASK('Ab-12') => Xx-nn",
        overload: |given| overload(given, &[Utf8], |batch| mask(batch, None)),
    },
    Function {
        name: "MASK_KEEP_LEFT",
        family: Family::Strings,
        syntax: "MASK_KEEP_LEFT(STRING, count INT [, upper STRING, lower STRING, digit STRING, other STRING])",
        description: "Like `MASK`, but leaves the first `count` characters.",
        example: "MASK_KEEP_LEFT('Ab-12', 2) => Ab-nn",
        overload: |given| partly(given, Part::AfterFirst),
    },
    Function {
        name: "MASK_KEEP_RIGHT",
        family: Family::Strings,
        syntax: "MASK_KEEP_RIGHT(STRING, count INT [, upper STRING, lower STRING, digit STRING, other STRING])",
        description: "Like `MASK`, but leaves the last `count` characters.",
        example: "MASK_KEEP_RIGHT('Ab-12', 2) => Xx-12",
        overload: |given| partly(given, Part::BeforeLast),
    },
    Function {
        name: "MASK_LEFT",
        family: Family::Strings,
        syntax: "MASK_LEFT(STRING, count INT [, upper STRING, lower STRING, digit STRING, other STRING])",
        description: "Like `MASK`, for the first `count` characters only.",
        example: "MASK_LEFT('Ab-12', 1) => Xb-12",
        overload: |given| partly(given, Part::First),
    },
    Function {
        name: "MASK_RIGHT",
        family: Family::Strings,
        syntax: "MASK_RIGHT(STRING, count INT [, upper STRING, lower STRING, digit STRING, other STRING])",
        description: "Like `MASK`, for the last `count` characters only.",
        example: "MASK_RIGHT('Ab-12', 1) => Ab-1n",
        overload: |given| partly(given, Part::Last),
    },
];

/// The characters to mask, relative to a count.
#[derive(Clone, Copy)]
enum Part {
    First,
    Last,
    AfterFirst,
    BeforeLast,
}

impl Part {
    fn range(self, length: usize, count: usize) -> Range<usize> {
        match self {
            Self::First => 0..count,
            Self::Last => length.saturating_sub(count)..length,
            Self::AfterFirst => count..length,
            Self::BeforeLast => 0..length.saturating_sub(count),
        }
    }
}

fn partly(given: &[DataType], part: Part) -> Option<Call> {
    overload(given, &[Utf8, Int32], move |batch| mask(batch, Some(part)))
}

/// The replacements are given all together or not at all.
fn overload(given: &[DataType], required: &[DataType], body: impl Body) -> Option<Call> {
    let defaults = ["X", "x", "n", "-"].map(Into::into);
    let is_complete = [required.len(), required.len() + defaults.len()].contains(&given.len());
    with_defaults(given, required, &defaults, Utf8, body).filter(|_| is_complete)
}

fn mask(batch: &Batch, part: Option<Part>) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    let counts = part.map(|_| batch.numbers::<Int32Type>(1)).transpose()?;
    let first_mask = if part.is_some() { 2 } else { 1 };
    let masks = (first_mask..first_mask + 4)
        .map(|index| batch.strings(index))
        .collect::<Result<Vec<_>>>()?;
    batch.map_strings(|row, out| {
        let text = texts.at(row)?;
        let masked = match part.zip(counts.as_ref()) {
            Some((part, counts)) => {
                let count = usize::try_from(counts.at(row)?)
                    .map_err(|_| "the count to mask or keep is negative")?;
                part.range(utf16_len(text), count)
            }
            None => 0..usize::MAX,
        };
        let mut replacements = [None; 4];
        for (replacement, mask) in replacements.iter_mut().zip(&masks) {
            *replacement = mask
                .get(row)
                .map(|mask| mask.chars().next().ok_or("a mask is empty"))
                .transpose()?;
        }
        let mut position = 0;
        for character in text.chars() {
            let replacement =
                masked.contains(&position).then(|| replacements[kind(character)]).flatten();
            out.push(replacement.unwrap_or(character));
            position += character.len_utf16();
        }
        Ok(())
    })
}

/// Which of the four replacements a character takes.
fn kind(character: char) -> usize {
    // The standard library's tests are wider than Unicode's categories: `½` is numeric.
    static CATEGORIES: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [r"\p{Lu}", r"\p{Ll}", r"\p{Nd}"].map(|class| Regex::new(class).expect("a valid class"))
    });
    match character {
        'A'..='Z' => 0,
        'a'..='z' => 1,
        '0'..='9' => 2,
        '\0'..='\x7f' => 3,
        _ => CATEGORIES
            .iter()
            .position(|class| class.is_match(character.encode_utf8(&mut [0; 4])))
            .unwrap_or(3),
    }
}
