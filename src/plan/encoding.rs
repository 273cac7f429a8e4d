//! The formats of a stream's or table's records.

use std::mem::discriminant;

use arrow::datatypes::DataType;
use rowtime_udfs::types::{element_type, entry_types, sql_name};

use super::context::Context;
use super::logical::Column;
use super::properties::Properties;
use super::settings::boolean;
use crate::record::{Encoding, Format};
use crate::sql::{Span, SqlError, SqlResult};

pub(super) fn format_named(name: &str) -> Result<Format, String> {
    Ok(match name.to_uppercase().as_str() {
        "NONE" => Format::None,
        "KAFKA" => Format::Kafka,
        "DELIMITED" => Format::Delimited(','),
        "JSON" => Format::Json,
        "JSON_SR" => Format::JsonSr,
        "AVRO" => Format::Avro,
        "PROTOBUF" | "PROTOBUF_NOSR" => Format::Protobuf,
        _ => {
            let known = "JSON, JSON_SR, AVRO, PROTOBUF, PROTOBUF_NOSR, DELIMITED, KAFKA and NONE";
            return Err(format!("unknown format '{name}'; the formats are {known}"));
        }
    })
}

/// The encoding for `keys` and `values`. A query's result inherits that of its first source.
pub(super) fn encoding(
    properties: Properties,
    inherited: Option<&Encoding>,
    [keys, values]: [&[Column]; 2],
    context: &mut Context,
    span: Span,
) -> SqlResult<Encoding> {
    let settings = &context.settings;
    let usable = |format: &Format| *format != Format::None || keys.is_empty();
    let key = inherited.map(|source| source.key).filter(usable).or(settings.key_format);
    let value = inherited.map(|source| source.value).or(settings.value_format);
    let wraps_by_default = settings.wrap_single_value.unwrap_or(true);
    if value.is_none() && properties.get("FORMAT").or(properties.get("VALUE_FORMAT")).is_none() {
        context.beyond("a declaration needs a VALUE_FORMAT", span);
    }
    let key = part("KEY", properties, key.unwrap_or(Format::Kafka), keys, context, span)?;
    let value = part("VALUE", properties, value.unwrap_or(Format::Json), values, context, span)?;
    if keys.iter().any(|key| has_map(&key.data_type, |_| true)) {
        context.beyond("a key cannot hold a MAP", span);
    }

    let wraps = properties.parsed("WRAP_SINGLE_VALUE", |text| {
        match (boolean("WRAP_SINGLE_VALUE", text)?, value) {
            _ if values.len() != 1 => {
                Err("WRAP_SINGLE_VALUE needs exactly one value column".into())
            }
            (true, Format::Delimited(_) | Format::Kafka) => {
                Err("DELIMITED and KAFKA values cannot be wrapped".into())
            }
            (false, Format::Protobuf) => Err("PROTOBUF values are always wrapped".into()),
            (wraps, _) => Ok(wraps),
        }
    })?;
    let wrap_single_value = wraps.unwrap_or(wraps_by_default || value == Format::Protobuf);
    let always_keyed = inherited.is_some_and(|source| source.always_keyed);
    Ok(Encoding { key, value, wrap_single_value, always_keyed })
}

/// The format of the `KEY` or the `VALUE`.
fn part(
    part: &str,
    properties: Properties,
    default: Format,
    columns: &[Column],
    context: &mut Context,
    span: Span,
) -> SqlResult<Format> {
    let (own, own_delimiter) = (format!("{part}_FORMAT"), format!("{part}_DELIMITER"));
    if properties.get("FORMAT").is_some() {
        properties.refuse(&own, "cannot be given together with FORMAT, which sets both formats")?;
    }
    let stated =
        properties.parsed("FORMAT", format_named)?.or(properties.parsed(&own, format_named)?);
    let mut format =
        stated.filter(|it| discriminant(it) != discriminant(&default)).unwrap_or(default);
    match &mut format {
        Format::Delimited(at) => *at = properties.parsed(&own_delimiter, delimiter)?.unwrap_or(*at),
        Format::None if !columns.is_empty() => {
            let message =
                format!("{own} is NONE, which cannot hold the column {}", columns[0].name);
            return Err(SqlError::new(message, span).with_help("choose a format such as JSON"));
        }
        _ => properties.refuse(&own_delimiter, "is only for the DELIMITED format")?,
    }
    if let Some(column) = columns.iter().find(|column| !carries(format, &column.data_type)) {
        let (name, data_type) = (&column.name, sql_name(&column.data_type));
        context.beyond(format!("the {own} cannot hold {name} ({data_type})"), span);
    }
    if format == Format::Kafka && columns.len() > 1 {
        context.beyond("the KAFKA format holds only one column", span);
        return Ok(Format::Json);
    }
    Ok(format)
}

fn delimiter(text: &str) -> Result<char, String> {
    match text {
        "TAB" => Ok('\t'),
        "SPACE" => Ok(' '),
        _ => text
            .parse()
            .ok()
            .filter(|delimiter: &char| !delimiter.is_whitespace() && *delimiter != '"')
            .ok_or_else(|| "a delimiter is one visible character, 'TAB' or 'SPACE'".into()),
    }
}

/// Whether ksqlDB's serializer for `format` takes `data_type`.
fn carries(format: Format, data_type: &DataType) -> bool {
    use DataType::{Binary, Float64, Int32, Int64, Utf8};
    match format {
        Format::Kafka => matches!(data_type, Int32 | Int64 | Float64 | Utf8 | Binary),
        Format::Delimited(_) => !data_type.is_nested(),
        _ => !has_map(data_type, |key| *key != Utf8),
    }
}

/// Whether `data_type` holds a MAP, at any depth, whose key's type passes `test`.
fn has_map(data_type: &DataType, test: fn(&DataType) -> bool) -> bool {
    match (data_type, entry_types(data_type)) {
        (_, Some((key, value))) => test(key) || has_map(value, test),
        (DataType::Struct(fields), _) => {
            fields.iter().any(|field| has_map(field.data_type(), test))
        }
        _ => element_type(data_type).is_some_and(|element| has_map(element, test)),
    }
}
