//! The columns that a declaration leaves to its topic's schemas in a Schema Registry.

use arrow::datatypes::{DataType, Field as ArrowField, Schema};

use super::declare::Field;
use super::{Planned, Script};
use crate::error::Error;
use crate::kafka::Address;
use crate::plan::catalog::field;
use crate::plan::encoding::format_named;
use crate::plan::properties::Properties;
use crate::plan::settings::boolean;
use crate::record::Format;
use crate::source::Origin;

impl Script<'_> {
    /// Adds the key if `fields` has none, and likewise the values. As in ksqlDB, the key is one
    /// column, ROWKEY, and a value that is not wrapped is ROWVAL. Returns whether it added any.
    pub(super) fn add_registered(
        &mut self,
        address: &Address,
        properties: Properties,
        is_windowed: bool,
        fields: &mut Vec<Field>,
    ) -> Planned<bool> {
        let declared = fields.len();
        if let Some(key) = self.registered(address, properties, Origin::Key, fields)? {
            fields.insert(0, field(self.graph.column("ROWKEY", &key), Origin::Key));
        }
        let wraps =
            properties.parsed("WRAP_SINGLE_VALUE", |text| boolean("WRAP_SINGLE_VALUE", text))?;
        let wraps = wraps.or(self.context.settings.wrap_single_value).unwrap_or(true);
        let values = match self.registered(address, properties, Origin::Value, fields)? {
            None => Schema::empty(),
            Some(value) if !wraps => Schema::new(vec![ArrowField::new("ROWVAL", value, true)]),
            Some(DataType::Struct(values)) => Schema::new(values),
            Some(_) => {
                let message =
                    format!("the values of {address} are not records; add WRAP_SINGLE_VALUE=false");
                return Err(Error::Invalid(message).into());
            }
        };
        self.infer(&values, is_windowed, fields);
        Ok(fields.len() > declared)
    }

    /// The type of the key or the value, if it has a registered format and no declared column.
    fn registered(
        &self,
        address: &Address,
        properties: Properties,
        origin: Origin,
        fields: &[Field],
    ) -> Planned<Option<DataType>> {
        let settings = &self.context.settings;
        let (part, default) = match origin {
            Origin::Key => ("KEY", settings.key_format),
            _ => ("VALUE", settings.value_format),
        };
        let stated = |name: &str| properties.parsed(name, format_named);
        let format = stated("FORMAT")?.or(stated(&format!("{part}_FORMAT"))?).or(default);
        let is_declared = fields.iter().any(|(_, field)| field.origin == origin);
        if is_declared || !matches!(format, Some(Format::Avro | Format::JsonSr)) {
            return Ok(None);
        }
        let id = properties.parsed(&format!("{part}_SCHEMA_ID"), |text| {
            text.parse().map_err(|_| format!("{part}_SCHEMA_ID must be a whole number"))
        })?;
        #[cfg(not(feature = "kafka"))]
        Err(crate::kafka::not_built(address))?;
        let subject = format!("{}-{}", address.topic, part.to_lowercase());
        let found = self.context.inputs.registered_type(&subject, id)?;
        // Under FORMAT='AVRO', a topic whose records have no keys has no schema for them.
        if found.is_none() && (origin == Origin::Value || id.is_some()) {
            let name = id.map_or(format!("for {subject}"), |id| id.to_string());
            let message =
                format!("the Schema Registry has no usable schema {name}; declare the columns");
            return Err(Error::Invalid(message).into());
        }
        Ok(found)
    }
}
