//! Functions of positions: SUBSTRING, INSTR and padding.

use std::ops::Range;

use arrow::datatypes::DataType::{self, Binary, Int32, Utf8};
use arrow::datatypes::Int32Type;
use datafusion_common::Result;

use crate::functions::MAX_GENERATED;
use crate::java::{push_utf16_range, utf16_len};
use crate::kernel::overload::{fixed, string_or_bytes, with_defaults};
use crate::kernel::{Batch, Miss, Row};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "INSTR",
        family: Family::Strings,
        syntax: "INSTR(STRING, wanted STRING [, position INT [, occurrence INT]])",
        description: "Where `wanted` starts, counting from 1; 0 if it is not there or either \
            string is NULL. The search starts at `position` or, if that is negative, \
            runs backwards from that far before the end.",
        example: "INSTR('banana', 'an', 1, 2) => 4",
        overload: |given| with_defaults(given, &[Utf8, Utf8], &[1.into(), 1.into()], Int32, instr),
    },
    Function {
        name: "LPAD",
        family: Family::Strings,
        syntax: "LPAD(STRING, length INT, padding STRING)\n\
            LPAD(BYTES, length INT, padding BYTES)",
        description: "The value with padding repeated on its left up to `length`, or cut to that \
            length. NULL for a negative length or empty padding. A length over \
            1,000,000 fails.",
        example: "LPAD('7', 3, '0') => 007",
        overload: |given| pad(given, Side::Left),
    },
    Function {
        name: "RPAD",
        family: Family::Strings,
        syntax: "RPAD(STRING, length INT, padding STRING)\n\
            RPAD(BYTES, length INT, padding BYTES)",
        description: "Like `LPAD`, with the padding on the right.",
        example: "RPAD('ab', 5, '.-') => ab.-.",
        overload: |given| pad(given, Side::Right),
    },
    Function {
        name: "SUBSTRING",
        family: Family::Strings,
        syntax: "SUBSTRING(STRING, position INT [, length INT])\n\
            SUBSTRING(BYTES, position INT [, length INT])",
        description: "The part that starts at `position`, counting from 1 or, if negative, from \
            the end. Position 0 acts as 1, and both bounds are kept within the value.",
        example: "SUBSTRING('stream', 2, 3) => tre",
        overload: |given| {
            string_or_bytes(|of| {
                with_defaults(given, &[of.clone(), Int32], &[i32::MAX.into()], of, substring)
            })
        },
    },
];

fn substring(batch: &Batch) -> Result<Outcome> {
    let (positions, lengths) = (batch.numbers::<Int32Type>(1)?, batch.numbers::<Int32Type>(2)?);
    let range = |row, size| Ok::<_, Miss>(clamped(size, positions.at(row)?, lengths.at(row)?));
    if units_are_bytes(batch, &[0])? {
        let values = batch.bytes(0)?;
        return batch.map_bytes(|row, out| {
            let value = values.at(row)?;
            out.extend_from_slice(&value[range(row, value.len())?]);
            Ok(())
        });
    }
    let texts = batch.strings(0)?;
    batch.map_strings(|row, out| {
        let text = texts.at(row)?;
        push_utf16_range(text, range(row, utf16_len(text))?, out);
        Ok(())
    })
}

/// Whether these arguments are BYTES, or text that is all ASCII.
fn units_are_bytes(batch: &Batch, arguments: &[usize]) -> Result<bool> {
    arguments.iter().try_fold(true, |all, index| {
        Ok(all && (*batch.return_type == Binary || batch.strings(*index)?.array.is_ascii()))
    })
}

fn clamped(size: usize, position: i32, length: i32) -> Range<usize> {
    let distance = position.unsigned_abs() as usize;
    let start = if position < 0 {
        size.saturating_sub(distance)
    } else {
        distance.saturating_sub(1).min(size)
    };
    start..size.min(start + length.max(0) as usize)
}

#[derive(Clone, Copy)]
enum Side {
    Left,
    Right,
}

impl Side {
    /// Appends `value`, padded or cut to `length` units.
    fn pad<T: Copy>(self, value: &[T], length: i32, padding: &[T], out: &mut Vec<T>) -> Row<()> {
        let length =
            usize::try_from(length).ok().filter(|_| !padding.is_empty()).ok_or(Miss::Null)?;
        if length > MAX_GENERATED {
            return Err(format!("padding to {length} exceeds the limit of {MAX_GENERATED}").into());
        }
        let value = &value[..value.len().min(length)];
        let (before, after) = match self {
            Self::Left => (&[][..], value),
            Self::Right => (value, &[][..]),
        };
        out.extend_from_slice(before);
        out.extend(padding.iter().cycle().take(length - value.len()));
        out.extend_from_slice(after);
        Ok(())
    }
}

fn pad(given: &[DataType], side: Side) -> Option<Call> {
    string_or_bytes(|of| {
        fixed(given, &[of.clone(), Int32, of.clone()], of, move |batch| padded(batch, side))
    })
}

fn padded(batch: &Batch, side: Side) -> Result<Outcome> {
    let lengths = batch.numbers::<Int32Type>(1)?;
    if units_are_bytes(batch, &[0, 2])? {
        let (values, paddings) = (batch.bytes(0)?, batch.bytes(2)?);
        return batch.map_bytes(|row, out| {
            side.pad(values.at(row)?, lengths.at(row)?, paddings.at(row)?, out)
        });
    }
    let (texts, paddings) = (batch.strings(0)?, batch.strings(2)?);
    let (mut text, mut padding, mut result) = (Vec::new(), Vec::new(), Vec::new());
    batch.map_strings(|row, out| {
        let (text, padding) =
            (units(texts.at(row)?, &mut text), units(paddings.at(row)?, &mut padding));
        side.pad(text, lengths.at(row)?, padding, &mut result)?;
        out.extend(char::decode_utf16(result.drain(..)).map(|decoded| decoded.unwrap_or('?')));
        Ok(())
    })
}

fn units<'b>(text: &str, buffer: &'b mut Vec<u16>) -> &'b [u16] {
    buffer.clear();
    buffer.extend(text.encode_utf16());
    buffer
}

fn instr(batch: &Batch) -> Result<Outcome> {
    let (texts, wanted) = (batch.strings(0)?, batch.strings(1)?);
    let (positions, occurrences) = (batch.numbers::<Int32Type>(2)?, batch.numbers::<Int32Type>(3)?);
    batch.map_numbers::<Int32Type>(|row| {
        let (position, occurrence) = (positions.at(row)?, occurrences.at(row)?);
        let found = texts.get(row).zip(wanted.get(row)).and_then(|(text, wanted)| {
            let start =
                find(text, wanted, position, usize::try_from(occurrence).ok()?.checked_sub(1)?)?;
            Some(utf16_len(&text[..start]) as i32 + 1)
        });
        Ok(found.unwrap_or(0))
    })
}

/// The byte at which an occurrence starts, after `skipped` others. Occurrences may overlap.
fn find(text: &str, wanted: &str, position: i32, skipped: usize) -> Option<usize> {
    let passed = (position.unsigned_abs() as usize).checked_sub(1)?;
    if position > 0 {
        let after = |from: usize| Some(from + text.get(from..)?.find(wanted)?);
        let next = |found: &usize| after(found + text[*found..].chars().next()?.len_utf8());
        std::iter::successors(after(byte_length(text.chars(), passed)?), next).nth(skipped)
    } else {
        let before = |end: usize| text[..end].rfind(wanted);
        let next =
            |found: &usize| before(text[..found + wanted.len()].char_indices().next_back()?.0);
        std::iter::successors(before(text.len() - byte_length(text.chars().rev(), passed)?), next)
            .nth(skipped)
    }
}

/// The bytes of the first characters that make up at least `units` code units.
fn byte_length(mut characters: impl Iterator<Item = char>, units: usize) -> Option<usize> {
    let (mut bytes, mut counted) = (0, 0);
    while counted < units {
        let character = characters.next()?;
        bytes += character.len_utf8();
        counted += character.len_utf16();
    }
    Some(bytes)
}
