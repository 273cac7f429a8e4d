//! Bytes written as text, and read back.

use arrow::datatypes::DataType::{Binary, Utf8};
use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use datafusion_common::Result;

use crate::kernel::overload::fixed;
use crate::kernel::{Batch, Row};
use crate::{Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "ENCODE",
        family: Family::Bytes,
        syntax: "ENCODE(STRING, from STRING, to STRING)",
        description: "Text in one encoding, rewritten in another. The encodings are those of \
            `TO_BYTES`. Hexadecimal input may be written `0x1f` or `X'1f'`, and is \
            output in lower case.",
        example: "ENCODE('hi', 'utf8', 'hex') => 6869",
        overload: |given| fixed(given, &[Utf8, Utf8, Utf8], Utf8, recode),
    },
    Function {
        name: "FROM_BYTES",
        family: Family::Bytes,
        syntax: "FROM_BYTES(BYTES, encoding STRING)",
        description: "Bytes as text in `'hex'` (upper case), `'utf8'`, `'ascii'` or `'base64'`. \
            Bytes that are not valid in the encoding become U+FFFD.",
        example: "FROM_BYTES(TO_BYTES('ok', 'utf8'), 'hex') => 6F6B",
        overload: |given| fixed(given, &[Binary, Utf8], Utf8, from_bytes),
    },
    Function {
        name: "TO_BYTES",
        family: Family::Bytes,
        syntax: "TO_BYTES(STRING, encoding STRING)",
        description: "The bytes that text in `'hex'`, `'utf8'`, `'ascii'` or `'base64'` stands \
            for. In ASCII, other characters become `?`.",
        example: "LEN(TO_BYTES('c3a9', 'hex')) => 2",
        overload: |given| fixed(given, &[Utf8, Utf8], Binary, to_bytes),
    },
];

/// Like Java's decoders, this one needs no padding and ignores spare bits.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

const ENCODINGS: &[(&str, Encoding)] = &[
    ("hex", Encoding::Hex),
    ("utf8", Encoding::Utf8),
    ("ascii", Encoding::Ascii),
    ("base64", Encoding::Base64),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Encoding {
    Hex,
    Utf8,
    Ascii,
    Base64,
}

impl Encoding {
    fn decode(self, text: &str, out: &mut Vec<u8>) -> Row<()> {
        let start = out.len();
        match self {
            Self::Utf8 => out.extend_from_slice(text.as_bytes()),
            Self::Ascii => out.extend(
                text.chars()
                    .map(|character| if character.is_ascii() { character as u8 } else { b'?' }),
            ),
            Self::Hex => {
                out.resize(start + text.len() / 2, 0);
                hex::decode_to_slice(text, &mut out[start..])
                    .map_err(|_| format!("'{text}' is not hexadecimal"))?;
            }
            Self::Base64 => {
                let unwrapped = text.contains(['\r', '\n']).then(|| text.replace(['\r', '\n'], ""));
                BASE64
                    .decode_vec(unwrapped.as_deref().unwrap_or(text), out)
                    .map_err(|_| format!("'{text}' is not base64"))?;
            }
        }
        Ok(())
    }

    fn encode(self, bytes: &[u8], hex_digits: &[u8; 16], out: &mut String) {
        match self {
            Self::Utf8 => out.push_str(&String::from_utf8_lossy(bytes)),
            Self::Ascii => out.extend(bytes.iter().map(|byte| {
                if byte.is_ascii() { char::from(*byte) } else { char::REPLACEMENT_CHARACTER }
            })),
            Self::Hex => {
                let nibbles = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
                out.extend(nibbles.map(|nibble| char::from(hex_digits[usize::from(nibble)])));
            }
            Self::Base64 => BASE64.encode_string(bytes, out),
        }
    }
}

fn to_bytes(batch: &Batch) -> Result<Outcome> {
    let (texts, encodings) = (batch.strings(0)?, batch.option(1, ENCODINGS)?);
    batch.map_bytes(|row, out| {
        let text = texts.at(row)?;
        encodings.at(row)?.decode(text, out)
    })
}

fn from_bytes(batch: &Batch) -> Result<Outcome> {
    let (values, encodings) = (batch.bytes(0)?, batch.option(1, ENCODINGS)?);
    batch.map_strings(|row, out| {
        let value = values.at(row)?;
        encodings.at(row)?.encode(value, b"0123456789ABCDEF", out);
        Ok(())
    })
}

fn recode(batch: &Batch) -> Result<Outcome> {
    let (texts, from, to) =
        (batch.strings(0)?, batch.option(1, ENCODINGS)?, batch.option(2, ENCODINGS)?);
    let mut bytes = Vec::new();
    batch.map_strings(|row, out| {
        let (text, from, to) = (texts.at(row)?, *from.at(row)?, *to.at(row)?);
        bytes.clear();
        match from {
            _ if from == to => return Err("the two encodings are the same".into()),
            Encoding::Hex => decode_hex_literal(text, &mut bytes)?,
            _ => from.decode(text, &mut bytes)?,
        }
        to.encode(&bytes, b"0123456789abcdef", out);
        Ok(())
    })
}

/// Reads bare digits, `X'…'`, or `0x…`, which alone may have an odd number of them.
fn decode_hex_literal(text: &str, out: &mut Vec<u8>) -> Row<()> {
    let quoted = || text.strip_prefix(['x', 'X'])?.strip_prefix('\'')?.strip_suffix('\'');
    match text.strip_prefix("0x") {
        Some(digits) if digits.len() % 2 == 1 => Encoding::Hex.decode(&format!("0{digits}"), out),
        digits => Encoding::Hex.decode(digits.or_else(quoted).unwrap_or(text), out),
    }
}
