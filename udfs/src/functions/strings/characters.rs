//! Functions that make, count or change single characters.

use std::sync::Arc;

use arrow::array::{Array, StringArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, Binary, Int32, Utf8};
use arrow::datatypes::Int32Type;
use datafusion_common::Result;
use datafusion_common::cast::as_string_array;

use crate::java::utf16_len;
use crate::kernel::overload::{fixed, rewrite};
use crate::kernel::{Batch, Miss, Row};
use crate::{Call, Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "CHR",
        family: Family::Strings,
        syntax: "CHR(code_point INT)\n\
            CHR(escapes STRING)",
        description: "The character with a Unicode code point, or the text that `\\uXXXX` \
            escapes spell. Anything else gives NULL.",
        example: "CHR(233) => é",
        overload: |given| {
            fixed(given, &[Int32], Utf8, from_code_point).or_else(|| rewrite(given, unescape))
        },
    },
    Function {
        name: "INITCAP",
        family: Family::Strings,
        syntax: "INITCAP(STRING)",
        description: "The text in lower case, with a capital at its start and after white space.",
        example: "INITCAP('new YORK-bound') => New York-bound",
        overload: |given| rewrite(given, capitalize),
    },
    Function {
        name: "LCASE",
        family: Family::Strings,
        syntax: "LCASE(STRING)",
        description: "The text in lower case.",
        example: "LCASE('ÉTÉ') => été",
        overload: |given| change_case(given, <[u8]>::to_ascii_lowercase, str::to_lowercase),
    },
    Function {
        name: "LEN",
        family: Family::Strings,
        syntax: "LEN(STRING)\n\
            LEN(BYTES)",
        description: "The number of UTF-16 code units, in which an emoji counts as two, or of \
            bytes.",
        example: "LEN('naïve') => 5",
        overload: |given| {
            fixed(given, &[Utf8], Int32, text_length)
                .or_else(|| fixed(given, &[Binary], Int32, byte_length))
        },
    },
    Function {
        name: "TRIM",
        family: Family::Strings,
        syntax: "TRIM(STRING)",
        description: "The text without the spaces and control characters (up to U+0020) at \
            either end.",
        example: "TRIM('  a b ') => a b",
        overload: |given| rewrite(given, trim),
    },
    Function {
        name: "UCASE",
        family: Family::Strings,
        syntax: "UCASE(STRING)",
        description: "The text in upper case.",
        example: "UCASE('straße') => STRASSE",
        overload: |given| change_case(given, <[u8]>::to_ascii_uppercase, str::to_uppercase),
    },
];

fn from_code_point(batch: &Batch) -> Result<Outcome> {
    let codes = batch.numbers::<Int32Type>(0)?;
    batch.map_strings(|row, out| {
        let code = u32::try_from(codes.at(row)?).ok().filter(|code| *code <= char::MAX.into());
        // Java writes a lone surrogate as a question mark.
        out.push(char::from_u32(code.ok_or(Miss::Null)?).unwrap_or('?'));
        Ok(())
    })
}

fn unescape(text: &str, out: &mut String) -> Row<()> {
    let escapes = text.strip_prefix(r"\u").filter(|rest| rest.len() >= 4).ok_or(Miss::Null)?;
    let mut units = Vec::new();
    for escape in escapes.split(r"\u") {
        let unit = escape.get(..4).and_then(|digits| u16::from_str_radix(digits, 16).ok());
        units.push(
            unit.ok_or_else(|| format!(r"'{text}' has a \u without four hexadecimal digits"))?,
        );
        units.extend(escape[4..].encode_utf16());
    }
    out.extend(char::decode_utf16(units).map(|decoded| decoded.unwrap_or('?')));
    Ok(())
}

fn capitalize(text: &str, out: &mut String) -> Row<()> {
    for word in text.split_inclusive(|character| matches!(character, ' ' | '\t'..='\r')) {
        let start = out.len();
        if word.is_ascii() {
            out.push_str(word);
            out[start..].make_ascii_lowercase();
            out[start..=start].make_ascii_uppercase();
        } else {
            let lower = word.to_lowercase();
            let mut characters = lower.chars();
            out.extend(characters.next().into_iter().flat_map(char::to_uppercase));
            out.push_str(characters.as_str());
        }
    }
    Ok(())
}

fn trim(text: &str, out: &mut String) -> Row<()> {
    out.push_str(text.trim_matches(|character| character <= ' '));
    Ok(())
}

fn change_case(
    given: &[DataType],
    ascii: fn(&[u8]) -> Vec<u8>,
    unicode: fn(&str) -> String,
) -> Option<Call> {
    fixed(given, &[Utf8], Utf8, move |batch| {
        let texts = batch.expanded(0)?;
        let texts = as_string_array(&texts)?;
        if !texts.is_ascii() {
            return batch.map_strings(|row, out| {
                let text = texts.is_valid(row).then(|| texts.value(row)).ok_or(Miss::Null)?;
                out.push_str(&unicode(text));
                Ok(())
            });
        }
        // ASCII keeps its length, so the whole buffer changes at once.
        let offsets = texts.offsets();
        let in_use = &texts.value_data()[offsets[0] as usize..offsets[texts.len()] as usize];
        let offsets = OffsetBuffer::from_lengths(offsets.lengths());
        let values = StringArray::try_new(offsets, ascii(in_use).into(), texts.nulls().cloned())?;
        Ok(Outcome { values: Arc::new(values), failures: Vec::new() })
    })
}

fn text_length(batch: &Batch) -> Result<Outcome> {
    let texts = batch.strings(0)?;
    if texts.array.is_ascii() {
        return byte_length(batch);
    }
    batch.map_numbers::<Int32Type>(|row| Ok(utf16_len(texts.at(row)?) as i32))
}

fn byte_length(batch: &Batch) -> Result<Outcome> {
    Ok(arrow::compute::kernels::length::length(&batch.expanded(0)?)?.into())
}
