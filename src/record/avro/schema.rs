//! An Avro schema, and the SQL type that ksqlDB infers from it.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use rowtime_udfs::types::{MAX_PRECISION, TIME, TIMESTAMP, array, decimal, map, structure};
use serde_json::Value;

/// Types refer to each other by index, since a named one may contain itself.
#[derive(Debug, Default)]
pub(crate) struct Schema {
    pub(super) types: Vec<Type>,
    pub(super) root: usize,
    names: HashMap<String, usize>,
}

#[derive(Debug)]
pub(super) enum Type {
    Null,
    Boolean,
    /// An int or a long, with its SQL type.
    Integer(DataType),
    Float,
    Double,
    String,
    /// With a size if it is fixed, and a precision and scale if it is a decimal.
    Bytes {
        size: Option<usize>,
        decimal: Option<(u8, i8)>,
    },
    Enum(Vec<String>),
    Array(usize),
    Map(usize),
    Record(Vec<(String, usize)>),
    /// `null` and one other type, or just one.
    Optional(Vec<usize>),
    /// Any other union. As in Kafka Connect, it is a struct with a field for each branch.
    Choice(Vec<(String, usize)>),
}

impl Schema {
    /// Of the last of `texts`. Each may use the names that those before it define.
    pub fn parse(texts: &[impl AsRef<str>]) -> Result<Self, String> {
        let mut schema = Self::default();
        for text in texts {
            let json = serde_json::from_str(text.as_ref()).map_err(|error| error.to_string())?;
            schema.root = schema.add(&json, "")?;
        }
        Ok(schema)
    }

    fn add(&mut self, json: &Value, namespace: &str) -> Result<usize, String> {
        let kind = match json {
            Value::Array(branches) => return self.add_union(branches, namespace),
            Value::Object(_) if !json["type"].is_string() => {
                return self.add(&json["type"], namespace);
            }
            Value::Object(_) => text(&json["type"])?,
            _ => text(json)?,
        };
        let logical = json["logicalType"].as_str().unwrap_or("");
        let bytes = |size| {
            let precision = json["precision"].as_u64().and_then(|it| u8::try_from(it).ok());
            let scale = i8::try_from(json["scale"].as_i64().unwrap_or(0)).ok();
            let fits = |&(precision, scale): &(u8, i8)| {
                (1..=MAX_PRECISION).contains(&precision) && (0..=precision as i8).contains(&scale)
            };
            let decimal = precision.zip(scale).filter(|it| logical == "decimal" && fits(it));
            Type::Bytes { size, decimal }
        };
        let made = match (kind, logical) {
            ("null", _) => Type::Null,
            ("boolean", _) => Type::Boolean,
            ("int", "date") => Type::Integer(DataType::Date32),
            ("int", "time-millis") => Type::Integer(TIME),
            ("int", _) => Type::Integer(DataType::Int32),
            ("long", "timestamp-millis") => Type::Integer(TIMESTAMP),
            ("long", _) => Type::Integer(DataType::Int64),
            ("float", _) => Type::Float,
            ("double", _) => Type::Double,
            ("string", _) => Type::String,
            ("bytes", _) => bytes(None),
            ("array", _) => Type::Array(self.add(&json["items"], namespace)?),
            ("map", _) => Type::Map(self.add(&json["values"], namespace)?),
            ("record" | "error" | "enum" | "fixed", _) => {
                let (index, namespace) = self.name(json, namespace)?;
                self.types[index] = match kind {
                    "enum" => {
                        let symbols =
                            list(&json["symbols"])?.iter().map(|it| text(it).map(String::from));
                        Type::Enum(symbols.collect::<Result<_, _>>()?)
                    }
                    "fixed" => {
                        bytes(Some(json["size"].as_u64().ok_or("a fixed has no size")? as usize))
                    }
                    _ => {
                        let fields = list(&json["fields"])?.iter().map(|field| {
                            Ok((
                                text(&field["name"])?.into(),
                                self.add(&field["type"], &namespace)?,
                            ))
                        });
                        Type::Record(fields.collect::<Result<_, String>>()?)
                    }
                };
                return Ok(index);
            }
            (name, _) => {
                let known = self.names.get(&format!("{namespace}.{name}")).or(self.names.get(name));
                return known.copied().ok_or_else(|| format!("it has no type {name}"));
            }
        };
        Ok(self.push(made))
    }

    fn add_union(&mut self, branches: &[Value], namespace: &str) -> Result<usize, String> {
        let mut named = Vec::new();
        for branch in branches {
            let name =
                [&branch["name"], &branch["type"], branch].into_iter().find_map(Value::as_str);
            let name = name.and_then(|name| name.rsplit('.').next()).unwrap_or_default();
            named.push((name.to_string(), self.add(branch, namespace)?));
        }
        let present = named.iter().filter(|(_, index)| !matches!(self.types[*index], Type::Null));
        Ok(self.push(match present.count() {
            0 | 1 => Type::Optional(named.into_iter().map(|(_, index)| index).collect()),
            _ => Type::Choice(named),
        }))
    }

    /// Reserves an index for a named type, and gives the namespace of what is inside it.
    fn name(&mut self, json: &Value, outer: &str) -> Result<(usize, String), String> {
        let name = text(&json["name"])?;
        let own = (json["namespace"].as_str().unwrap_or(outer), name);
        let (namespace, name) = name.rsplit_once('.').unwrap_or(own);
        let index = self.push(Type::Record(Vec::new()));
        self.names.insert(format!("{namespace}.{name}").trim_start_matches('.').into(), index);
        Ok((index, namespace.into()))
    }

    fn push(&mut self, made: Type) -> usize {
        self.types.push(made);
        self.types.len() - 1
    }

    /// Fields get upper-case names. One that SQL has no type for, as if it contains itself, is
    /// left out.
    pub fn sql_type(&self) -> Option<DataType> {
        self.sql_type_of(self.root, &mut Vec::new())
    }

    fn sql_type_of(&self, index: usize, within: &mut Vec<usize>) -> Option<DataType> {
        if within.contains(&index) {
            return None;
        }
        within.push(index);
        let mut of = |index: &usize| self.sql_type_of(*index, within);
        let data_type = match &self.types[index] {
            Type::Null => None,
            Type::Boolean => Some(DataType::Boolean),
            Type::Integer(data_type) => Some(data_type.clone()),
            Type::Float | Type::Double => Some(DataType::Float64),
            Type::String | Type::Enum(_) => Some(DataType::Utf8),
            Type::Bytes { decimal: Some((precision, scale)), .. } => {
                Some(decimal(*precision, *scale))
            }
            Type::Bytes { .. } => Some(DataType::Binary),
            Type::Array(items) => of(items).map(array),
            Type::Map(values) => of(values).map(|values| map(DataType::Utf8, values)),
            Type::Optional(branches) => branches.iter().find_map(of),
            Type::Record(fields) | Type::Choice(fields) => Some(structure(
                fields.iter().filter_map(|(name, index)| Some((name.to_uppercase(), of(index)?))),
            )),
        };
        within.pop();
        data_type
    }
}

fn text(json: &Value) -> Result<&str, String> {
    json.as_str().ok_or_else(|| format!("it has {json} in place of a name"))
}

fn list(json: &Value) -> Result<&Vec<Value>, String> {
    json.as_array().ok_or_else(|| format!("it has {json} in place of a list"))
}
