//! An Avro datum to its JSON form.

use std::io::Write;

use arrow::datatypes::{Decimal256Type, DecimalType, i256};
use base64::display::Base64Display;
use base64::engine::general_purpose::STANDARD;
use rowtime_udfs::java::JavaDouble;

use super::schema::{Schema, Type};
use crate::record::put_json;

/// A type that contains itself could otherwise overflow the stack.
const MAX_DEPTH: usize = 100;

/// An array of nulls takes no bytes, so a damaged count could otherwise fill the memory.
const MAX_JSON_BYTES: usize = 256 << 20;

impl Schema {
    /// Appends the datum that `bytes` start with, and gives what follows it. Gives `None` if they
    /// do not fit the schema.
    pub fn to_json<'a>(&self, bytes: &'a [u8], out: &mut Vec<u8>) -> Option<&'a [u8]> {
        let mut reader = Reader { schema: self, bytes, limit: out.len() + MAX_JSON_BYTES, out };
        reader.datum(self.root, 0)?;
        Some(reader.bytes)
    }
}

struct Reader<'s, 'a> {
    schema: &'s Schema,
    bytes: &'a [u8],
    out: &'s mut Vec<u8>,
    limit: usize,
}

impl<'a> Reader<'_, 'a> {
    fn datum(&mut self, index: usize, depth: usize) -> Option<()> {
        if depth > MAX_DEPTH || self.out.len() > self.limit {
            return None;
        }
        match &self.schema.types[index] {
            Type::Null => self.out.extend(b"null"),
            Type::Boolean => self.put(|it| Some(it.take(1)?[0] != 0))?,
            Type::Integer(_) => self.put(Self::long)?,
            Type::Float => {
                let value = f32::from_le_bytes(self.take(4)?.try_into().ok()?);
                self.double(value.into());
            }
            Type::Double => {
                let value = f64::from_le_bytes(self.take(8)?.try_into().ok()?);
                self.double(value);
            }
            Type::String => self.string()?,
            Type::Bytes { size, decimal } => {
                let len = size.or_else(|| self.count())?;
                let bytes = self.take(len)?;
                match *decimal {
                    Some((_, scale)) => self.decimal(bytes, scale)?,
                    None => {
                        write!(self.out, "\"{}\"", Base64Display::new(bytes, &STANDARD)).ok()?
                    }
                }
            }
            Type::Enum(symbols) => self.put(|it| symbols.get(it.count()?))?,
            Type::Array(items) => self.blocks(*b"[]", |it| it.datum(*items, depth + 1))?,
            Type::Map(values) => self.blocks(*b"{}", |it| {
                it.string()?;
                it.out.push(b':');
                it.datum(*values, depth + 1)
            })?,
            Type::Record(fields) => self.object(fields, depth)?,
            Type::Optional(branches) => {
                let branch = *branches.get(self.count()?)?;
                self.datum(branch, depth + 1)?;
            }
            Type::Choice(branches) => {
                let branch = branches.get(self.count()?)?;
                match self.schema.types[branch.1] {
                    Type::Null => self.out.extend(b"null"),
                    _ => self.object(std::slice::from_ref(branch), depth)?,
                }
            }
        }
        Some(())
    }

    fn object(&mut self, fields: &[(String, usize)], depth: usize) -> Option<()> {
        self.out.push(b'{');
        for (position, (name, index)) in fields.iter().enumerate() {
            self.out.extend((position > 0).then_some(b','));
            put_json(self.out, name);
            self.out.push(b':');
            self.datum(*index, depth + 1)?;
        }
        self.out.push(b'}');
        Some(())
    }

    /// Each block has a count, and if that is negative its size in bytes too. The last is empty.
    fn blocks(
        &mut self,
        [open, close]: [u8; 2],
        item: impl Fn(&mut Self) -> Option<()>,
    ) -> Option<()> {
        self.out.push(open);
        let start = self.out.len();
        while let Some(count) = Some(self.long()?).filter(|&count| count != 0) {
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                self.out.extend((self.out.len() > start).then_some(b','));
                item(self)?;
            }
        }
        self.out.push(close);
        Some(())
    }

    fn put<T: serde::Serialize>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<()> {
        let value = read(self)?;
        put_json(self.out, &value);
        Some(())
    }

    fn string(&mut self) -> Option<()> {
        let len = self.count()?;
        self.put(|it| Some(String::from_utf8_lossy(it.take(len)?)))
    }

    fn double(&mut self, value: f64) {
        match value.is_finite() {
            true => put_json(self.out, &value),
            false => put_json(self.out, &JavaDouble(value).to_string()),
        }
    }

    /// `bytes` are the unscaled value, in big-endian two's complement.
    fn decimal(&mut self, bytes: &[u8], scale: i8) -> Option<()> {
        let mut wide = [if *bytes.first()? < 0x80 { 0 } else { 0xFF }; 32];
        wide[32_usize.checked_sub(bytes.len())?..].copy_from_slice(bytes);
        // A smaller precision would cut digits off, where the column must refuse them.
        let text = Decimal256Type::format_decimal(i256::from_be_bytes(wide), u8::MAX, scale);
        self.out.extend(text.bytes());
        Some(())
    }

    fn count(&mut self) -> Option<usize> {
        self.long()?.try_into().ok()
    }

    /// A zigzag varint.
    fn long(&mut self) -> Option<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.take(1)?[0];
            zigzag |= u64::from(byte & 0x7F) << shift;
            if byte < 0x80 {
                return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        None
    }

    fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.bytes.split_off(..len)
    }
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    use super::*;

    const TREE: &str = r#"{"type": "record", "name": "a.Tree", "fields": [
        {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 2, "scale": 1}},
        {"name": "kids", "type": {"type": "map", "values": ["null", "Tree", "double"]}}]}"#;

    fn json(schema: &str, bytes: &[u8]) -> Option<String> {
        let mut out = Vec::new();
        Schema::parse(&[schema]).unwrap().to_json(bytes, &mut out)?;
        Some(String::from_utf8(out).unwrap())
    }

    #[test]
    fn block_may_state_its_size_and_a_decimal_keeps_every_digit() {
        let datum = [4, 0xFB, 0x2E, 1, 12, 2, b'k', 2, 2, 5, 0, 0];
        let expected = r#"{"price":-123.4,"kids":{"k":{"Tree":{"price":0.5,"kids":{}}}}}"#;
        assert_eq!(json(TREE, &datum).unwrap(), expected);
        assert!((0..datum.len()).all(|len| json(TREE, &datum[..len]).is_none()));
    }

    #[test]
    fn any_bytes_give_json_or_nothing() {
        let mut random = StdRng::seed_from_u64(1);
        let texts = (0..5000).filter_map(|_| {
            let bytes = (0..40).map(|_| [0, 2, 2, 4, random.random()][random.random_range(0..5)]);
            json(TREE, &bytes.collect::<Vec<u8>>())
        });
        assert!(
            texts
                .inspect(|text| drop(serde_json::from_str::<serde_json::Value>(text).unwrap()))
                .count()
                > 100
        );
        let endless = r#"{"type": "record", "name": "R", "fields": [{"name": "r", "type": "R"}]}"#;
        assert_eq!(json(endless, &[]), None);
    }
}
