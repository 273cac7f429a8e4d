//! Sixteen bytes as text: MD5 and UUID.

use arrow::datatypes::DataType::{Binary, Utf8};
use datafusion_common::Result;
use md5::{Digest, Md5};
use rand::RngExt;
use uuid::Uuid;

use crate::kernel::overload::{fixed, rewrite, volatile};
use crate::kernel::{Batch, Row};
use crate::{Family, Function, Outcome};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "MD5",
        family: Family::Strings,
        syntax: "MD5(STRING)",
        description: "The MD5 digest of the text's UTF-8, as 32 hexadecimal digits.",
        example: "MD5('abc') => 900150983cd24fb0d6963f7d28e17f72",
        overload: |given| rewrite(given, md5),
    },
    Function {
        name: "UUID",
        family: Family::Strings,
        syntax: "UUID()\n\
            UUID(BYTES)",
        description: "A random UUID, which differs on every run, or the UUID in exactly 16 \
            bytes.",
        example: "LEN(UUID()) => 36",
        overload: |given| {
            volatile(given, Utf8, random).or_else(|| fixed(given, &[Binary], Utf8, from_bytes))
        },
    },
];

fn md5(text: &str, out: &mut String) -> Row<()> {
    let digest = Uuid::from_bytes(Md5::digest(text).into());
    out.push_str(digest.simple().encode_lower(&mut Uuid::encode_buffer()));
    Ok(())
}

fn push(uuid: Uuid, out: &mut String) -> Row<()> {
    out.push_str(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
    Ok(())
}

fn random(batch: &Batch) -> Result<Outcome> {
    // `Uuid::new_v4` would make a system call for each row.
    let mut random = rand::rng();
    batch.map_strings(|_, out| {
        push(uuid::Builder::from_random_bytes(random.random()).into_uuid(), out)
    })
}

fn from_bytes(batch: &Batch) -> Result<Outcome> {
    let values = batch.bytes(0)?;
    batch.map_strings(|row, out| {
        let value = values.at(row)?;
        push(
            Uuid::from_slice(value)
                .map_err(|_| format!("expected 16 bytes, found {}", value.len()))?,
            out,
        )
    })
}
