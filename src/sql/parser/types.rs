//! Types, and the names that CREATE TYPE gives them.

use arrow::datatypes::DataType;
use rowtime_udfs::types::{self, MAX_PRECISION, TIME, TIMESTAMP};

use super::Parser;
use super::expression::check_distinct;
use crate::sql::{Span, SqlError, SqlResult};

/// The most parts that a type may have once named types are written out.
const MAX_TYPE_PARTS: usize = 100_000;

const PRIMITIVES: [(&str, DataType); 11] = [
    ("BOOLEAN", DataType::Boolean),
    ("INT", DataType::Int32),
    ("INTEGER", DataType::Int32),
    ("BIGINT", DataType::Int64),
    ("DOUBLE", DataType::Float64),
    ("STRING", DataType::Utf8),
    ("VARCHAR", DataType::Utf8),
    ("BYTES", DataType::Binary),
    ("DATE", DataType::Date32),
    ("TIME", TIME),
    ("TIMESTAMP", TIMESTAMP),
];

impl Parser<'_> {
    pub(super) fn data_type(&mut self) -> SqlResult<DataType> {
        let start = self.peek().span;
        let data_type = self.nested_type()?;
        self.check_size(&data_type, self.since(start))?;
        Ok(data_type)
    }

    fn nested_type(&mut self) -> SqlResult<DataType> {
        self.depth += 1;
        self.check_depth(self.depth)?;
        let data_type = if self.eat("ARRAY") {
            self.expect("<")?;
            let element = self.nested_type()?;
            self.expect(">").map(|()| types::array(element))
        } else if self.eat("MAP") {
            self.map_type()
        } else if self.eat("STRUCT") {
            self.struct_type()
        } else if self.at("DECIMAL") {
            self.decimal_type()
        } else {
            self.named_type()
        };
        self.depth -= 1;
        data_type
    }

    fn map_type(&mut self) -> SqlResult<DataType> {
        self.expect("<")?;
        let key = self.nested_type()?;
        self.expect(",")?;
        let value = self.nested_type()?;
        self.expect(">").map(|()| types::map(key, value))
    }

    fn struct_type(&mut self) -> SqlResult<DataType> {
        let mut fields = Vec::new();
        if !self.eat("<>") {
            self.expect("<")?;
            let field =
                |parser: &mut Self| Ok((parser.any_name("a field")?, parser.nested_type()?));
            fields = self.list_until(">", field)?;
        }
        check_distinct("field", fields.iter().map(|(name, _)| name))?;
        Ok(types::structure(fields.into_iter().map(|(name, of)| (name.name, of))))
    }

    fn decimal_type(&mut self) -> SqlResult<DataType> {
        let start = self.advance().span;
        if !self.eat("(") {
            return Err(self.expected("a precision and a scale, such as DECIMAL(10, 2)"));
        }
        let precision: u32 = self.count("a precision")?;
        self.expect(",")?;
        let scale: u32 = self.count("a scale")?;
        self.expect(")")?;
        if precision == 0 || precision > MAX_PRECISION.into() || scale > precision {
            let rule = format!("a precision from 1 to {MAX_PRECISION}, and a scale no greater");
            return Err(SqlError::new(format!("a DECIMAL needs {rule}"), self.since(start)));
        }
        Ok(types::decimal(precision as u8, scale as i8))
    }

    fn named_type(&mut self) -> SqlResult<DataType> {
        let name = self.name("a type")?;
        if name.name == "VARCHAR" && self.eat("(") {
            self.advance();
            self.expect(")")?;
        }
        primitive(&name.name).or_else(|| self.types.get(&name.name).cloned()).ok_or_else(|| {
            let built_in = PRIMITIVES.map(|(name, _)| name);
            SqlError::new(format!("unknown type {name}"), name.span)
                .with_help(format!(
                    "the types are {}, DECIMAL(p, s), ARRAY<…>, MAP<…> and STRUCT<…>",
                    built_in.join(", ")
                ))
                .suggest(&name.name, self.types.keys().map(String::as_str).chain(built_in))
        })
    }

    /// Types that name other types can grow far beyond their text.
    fn check_size(&self, data_type: &DataType, span: Span) -> SqlResult<()> {
        let mut pending = vec![(data_type, 1)];
        for _ in 0..=MAX_TYPE_PARTS {
            let Some((part, depth)) = pending.pop() else { return Ok(()) };
            self.check_depth(depth).map_err(|error| SqlError { span, ..error })?;
            if let DataType::Struct(fields) = part {
                pending.extend(fields.iter().map(|field| (field.data_type(), depth + 1)));
            } else if let Some((key, value)) = types::entry_types(part) {
                pending.extend([(key, depth + 1), (value, depth + 1)]);
            } else {
                pending.extend(types::element_type(part).map(|element| (element, depth + 1)));
            }
        }
        Err(SqlError::new(format!("this type has more than {MAX_TYPE_PARTS} parts"), span))
    }

    /// The rest of CREATE TYPE.
    pub(super) fn create_type(&mut self) -> SqlResult<()> {
        let if_not_exists = self.eat("IF NOT EXISTS");
        let name = self.name("a type name")?;
        self.expect("AS")?;
        let data_type = self.data_type()?;
        if primitive(&name.name).is_none() && !self.types.contains_key(&name.name) {
            self.types.insert(name.name, data_type);
        } else if !if_not_exists {
            return Err(SqlError::new(format!("the type {name} already exists"), name.span));
        }
        Ok(())
    }

    /// The rest of DROP TYPE.
    pub(super) fn drop_type(&mut self) -> SqlResult<()> {
        let if_exists = self.eat("IF EXISTS");
        let name = self.name("a type name")?;
        if self.types.remove(&name.name).is_none() && !if_exists {
            let error = SqlError::new(format!("unknown type {name}"), name.span);
            return Err(error.suggest(&name.name, self.types.keys()));
        }
        Ok(())
    }
}

fn primitive(name: &str) -> Option<DataType> {
    PRIMITIVES.into_iter().find_map(|(spelling, data_type)| (spelling == name).then_some(data_type))
}
