//! JSON Schema to SQL types and back, with the annotations that Kafka Connect adds to it.

use arrow::datatypes::DataType;
use indexmap::IndexMap;
use itertools::Itertools;
use rowtime_udfs::types::{
    MAX_PRECISION, TIME, TIMESTAMP, array, decimal, element_type, entry_types, map,
    precision_and_scale, sql_name, structure,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

const CONNECT: &str = "org.apache.kafka.connect.data.";
const PRECISION: &str = "connect.decimal.precision";

/// ksqlDB's precision for a decimal that states none.
const DEFAULT_PRECISION: u8 = 64;

/// A schema, or one of the `true` and `false` that may stand for one.
#[derive(Deserialize)]
#[serde(untagged)]
enum Node {
    Described(Box<Described>),
    Other(serde::de::IgnoredAny),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Described {
    #[serde(rename = "type")]
    kind: Value,
    title: String,
    #[serde(rename = "enum")]
    symbols: Vec<Value>,
    properties: IndexMap<String, Node>,
    additional_properties: Option<Node>,
    items: Option<Node>,
    #[serde(alias = "anyOf")]
    one_of: Vec<Node>,
    #[serde(rename = "$ref")]
    reference: Option<String>,
    #[serde(alias = "$defs")]
    definitions: IndexMap<String, Node>,
    #[serde(rename = "connect.type")]
    connect_type: String,
    #[serde(rename = "connect.index")]
    connect_index: Option<usize>,
    #[serde(rename = "connect.parameters")]
    connect_parameters: IndexMap<String, String>,
}

/// Fields get upper-case names. One that SQL has no type for is left out.
pub(super) fn sql_type(text: &str) -> Result<Option<DataType>, String> {
    let root: Described = serde_json::from_str(text).map_err(|error| error.to_string())?;
    Ok(root.sql_type(&root, &[]))
}

impl Node {
    fn described(&self) -> Option<&Described> {
        match self {
            Self::Described(described) => Some(described),
            Self::Other(_) => None,
        }
    }
}

impl Described {
    /// `within` holds the references that led here.
    fn sql_type(&self, root: &Self, within: &[&str]) -> Option<DataType> {
        let of = |node: &Node| node.described()?.sql_type(root, within);
        if let Some(reference) = self.reference.as_deref() {
            let name = reference.strip_prefix("#/")?.split_once('/')?.1;
            let target = root.definitions.get(name).filter(|_| !within.contains(&name))?;
            return target.described()?.sql_type(root, &[within, &[name]].concat());
        } else if !self.one_of.is_empty() {
            return self.one_of.iter().filter_map(of).exactly_one().ok();
        }
        let kinds = self.kind.as_array().map_or(std::slice::from_ref(&self.kind), Vec::as_slice);
        let kind = kinds.iter().filter_map(Value::as_str).filter(|kind| *kind != "null");
        let kind = kind.at_most_one().ok()?.unwrap_or_default();
        Some(match (kind, &*self.connect_type, self.title.strip_prefix(CONNECT)) {
            (_, _, Some("Date")) => DataType::Date32,
            (_, _, Some("Time")) => TIME,
            (_, _, Some("Timestamp")) => TIMESTAMP,
            (_, _, Some("Decimal")) => {
                let number = |name: &str| self.connect_parameters.get(name)?.parse::<u8>().ok();
                let precision =
                    number(PRECISION).unwrap_or(DEFAULT_PRECISION).clamp(1, MAX_PRECISION);
                decimal(precision, number("scale").filter(|scale| *scale <= precision)? as i8)
            }
            ("boolean", ..) => DataType::Boolean,
            ("integer", "int8" | "int16" | "int32", _) => DataType::Int32,
            ("integer", ..) => DataType::Int64,
            ("number", ..) => DataType::Float64,
            ("string", "bytes", _) => DataType::Binary,
            ("string", ..) => DataType::Utf8,
            ("", ..) if self.symbols.iter().any(Value::is_string) => DataType::Utf8,
            ("array", ..) => array(of(self.items.as_ref()?)?),
            ("object" | "", ..) if !self.properties.is_empty() => {
                let index = |node: &Node| node.described().and_then(|it| it.connect_index);
                let fields = self.properties.iter().sorted_by_key(|(_, node)| index(node));
                structure(fields.filter_map(|(name, node)| Some((name.to_uppercase(), of(node)?))))
            }
            ("object", ..) => map(DataType::Utf8, of(self.additional_properties.as_ref()?)?),
            _ => return None,
        })
    }
}

/// The schema of the JSON that is written for `data_type`.
pub(super) fn document(data_type: &DataType) -> Result<Value, String> {
    let mut schema = describe(data_type)?;
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    Ok(schema)
}

fn describe(data_type: &DataType) -> Result<Value, String> {
    let optional = |inner| Ok::<_, String>(json!({"oneOf": [{"type": "null"}, describe(inner)?]}));
    let plain = |kind, connect| json!({"type": kind, "connect.type": connect});
    let logical = |kind, connect, title| json!({"type": kind, "connect.type": connect, "title": format!("{CONNECT}{title}"), "connect.version": 1});
    if let Some((precision, scale)) =
        precision_and_scale(data_type).filter(|_| data_type.is_decimal())
    {
        let mut schema = logical("number", "bytes", "Decimal");
        schema["connect.parameters"] =
            json!({"scale": scale.to_string(), PRECISION: precision.to_string()});
        return Ok(schema);
    } else if let Some((DataType::Utf8, values)) = entry_types(data_type) {
        return Ok(
            json!({"type": "object", "connect.type": "map", "additionalProperties": optional(values)?}),
        );
    } else if let Some(items) = element_type(data_type) {
        return Ok(json!({"type": "array", "items": optional(items)?}));
    }
    Ok(match data_type {
        DataType::Boolean => json!({"type": "boolean"}),
        DataType::Int32 => plain("integer", "int32"),
        DataType::Int64 => plain("integer", "int64"),
        DataType::Float64 => plain("number", "float64"),
        DataType::Utf8 => json!({"type": "string"}),
        DataType::Binary => plain("string", "bytes"),
        DataType::Date32 => logical("integer", "int32", "Date"),
        DataType::Time32(_) => logical("integer", "int32", "Time"),
        DataType::Timestamp(..) => logical("integer", "int64", "Timestamp"),
        DataType::Struct(fields) => {
            let mut properties = Map::new();
            for (index, field) in fields.iter().enumerate() {
                let mut schema = optional(field.data_type())?;
                schema["connect.index"] = index.into();
                properties.insert(field.name().clone(), schema);
            }
            json!({"type": "object", "properties": properties})
        }
        other => return Err(format!("JSON Schema has no type for {}", sql_name(other))),
    })
}
