//! `WITH (…)`

use arrow::datatypes::{DataType, TimeUnit};
use itertools::Itertools;
use rowtime_udfs::java::DatePattern;
use rowtime_udfs::types::sql_name;

use super::logical::{Column, Stamp};
use crate::record::WindowKind;
use crate::source::TimeSpec;
use crate::sql::ast::{Ident, Property};
use crate::sql::{Span, SqlError, SqlResult};
use crate::time::DAY_MS;

/// Those of any stream or table that ksqlDB knows. From PARTITIONS on they only matter to a cluster.
const COMMON: [&str; 22] = [
    "KAFKA_TOPIC",
    "FORMAT",
    "KEY_FORMAT",
    "VALUE_FORMAT",
    "KEY_DELIMITER",
    "VALUE_DELIMITER",
    "WRAP_SINGLE_VALUE",
    "TIMESTAMP",
    "TIMESTAMP_FORMAT",
    "PARTITIONS",
    "REPLICAS",
    "RETENTION_MS",
    "CLEANUP_POLICY",
    "KEY_SCHEMA_ID",
    "VALUE_SCHEMA_ID",
    "KEY_SCHEMA_FULL_NAME",
    "VALUE_SCHEMA_FULL_NAME",
    "VALUE_AVRO_SCHEMA_FULL_NAME",
    "KEY_PROTOBUF_NULLABLE_REPRESENTATION",
    "VALUE_PROTOBUF_NULLABLE_REPRESENTATION",
    "SOURCED_BY_CONNECTOR",
    "SOURCE_CONNECTOR",
];

/// Those that ksqlDB lacks.
pub(super) const EXTENSIONS: [&str; 3] = ["PATH", "TIMESTAMP_TYPE", "TIMESTAMP_UNIT"];

#[derive(Clone, Copy)]
pub(super) struct Properties<'a>(&'a [Property]);

impl<'a> Properties<'a> {
    pub fn of_declaration(written: &'a [Property]) -> SqlResult<Self> {
        Self::checked(
            written,
            &[&COMMON[..], &EXTENSIONS, &["WINDOW_TYPE", "WINDOW_SIZE"]].concat(),
        )
    }

    pub fn of_query(written: &'a [Property]) -> SqlResult<Self> {
        Self::checked(written, &COMMON)
    }

    pub fn of_insert(written: &'a [Property]) -> SqlResult<Self> {
        Self::checked(written, &["QUERY_ID"])
    }

    fn checked(written: &'a [Property], known: &[&str]) -> SqlResult<Self> {
        let Some(Property { name, .. }) =
            written.iter().find(|it| !known.contains(&&*it.name.name))
        else {
            return Ok(Self(written));
        };
        let error = SqlError::new(format!("{name} is not a property of this statement"), name.span);
        Err(match name.name.as_str() {
            "KEY" => error.with_help("write KEY or PRIMARY KEY after the column's type"),
            "PATH" => error.with_help("--output says where a result goes"),
            other => error.suggest(other, known),
        })
    }

    pub fn get(self, name: &str) -> Option<&'a Property> {
        self.0.iter().find(|property| property.name.name == name)
    }

    pub fn text(self, name: &str) -> Option<String> {
        self.get(name).map(|property| property.value.clone())
    }

    /// The value of `name`, as `parse` reads it.
    pub fn parsed<T>(
        self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> SqlResult<Option<T>> {
        let parse = |property: &Property| {
            parse(&property.value).map_err(|message| SqlError::new(message, property.value_span))
        };
        self.get(name).map(parse).transpose()
    }

    /// The value of `name`, which must be one of `choices` in any letter case.
    fn choice<T: Clone>(self, name: &str, choices: &[(&str, T)]) -> SqlResult<Option<T>> {
        self.parsed(name, |text| {
            let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text));
            let all = choices.iter().map(|(choice, _)| choice).format("', '");
            Ok(chosen.ok_or_else(|| format!("{name} must be one of '{all}'"))?.1.clone())
        })
    }

    /// Fails if `name` is given, with a message that goes on with `reason`.
    pub fn refuse(self, name: &str, reason: &str) -> SqlResult<()> {
        let refusal = |given: &Property| SqlError::new(format!("{name} {reason}"), given.name.span);
        self.get(name).map(refusal).map_or(Ok(()), Err)
    }

    pub fn partitions(self) -> SqlResult<Option<u32>> {
        self.parsed("PARTITIONS", |text| {
            text.parse().map_err(|_| "PARTITIONS must be a whole number".into())
        })
    }

    pub fn window(self) -> SqlResult<Option<WindowKind>> {
        let kinds = [("TUMBLING", true), ("HOPPING", true), ("SESSION", false)];
        let is_sized = self.choice("WINDOW_TYPE", &kinds)?;
        match (is_sized, self.parsed("WINDOW_SIZE", duration_ms)?) {
            (Some(true), None) => {
                self.refuse("WINDOW_TYPE", "needs a size, as in WINDOW_SIZE='10 SECONDS'")?;
            }
            (Some(true), size_ms) => return Ok(Some(WindowKind::Time { size_ms })),
            _ => self.refuse("WINDOW_SIZE", "needs WINDOW_TYPE='TUMBLING' or 'HOPPING'")?,
        }
        Ok(is_sized.map(|_| WindowKind::Session))
    }

    /// Which of a record's own timestamps is its ROWTIME.
    pub fn record_time(self) -> SqlResult<TimeSpec> {
        if self.get("TIMESTAMP").is_some() {
            self.refuse("TIMESTAMP_TYPE", "cannot be given together with TIMESTAMP")?;
        }
        let kinds = [
            ("CreateTime", TimeSpec::CreateTime),
            ("LogAppendTime", TimeSpec::LogAppendTime),
            ("ProcessingTime", TimeSpec::ProcessingTime),
        ];
        Ok(self.choice("TIMESTAMP_TYPE", &kinds)?.unwrap_or_default())
    }

    /// The one of `columns` that gives ROWTIME. `given` is `--time`, which outranks TIMESTAMP.
    pub fn stamp(
        self,
        columns: &[Column],
        given: Option<(&str, Option<TimeUnit>)>,
        span: Span,
    ) -> SqlResult<Option<Stamp>> {
        use TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
        let units = [("s", Second), ("ms", Millisecond), ("us", Microsecond), ("ns", Nanosecond)];
        let mut unit = self.choice("TIMESTAMP_UNIT", &units)?;
        let mut format =
            self.parsed("TIMESTAMP_FORMAT", |text| match DatePattern::compile(text) {
                Ok(_) => Ok(text.to_string()),
                Err(error) => Err(format!("TIMESTAMP_FORMAT: {error}")),
            })?;
        let written =
            self.get("TIMESTAMP").map(|it| time_column(columns, &it.value, it.value_span));
        let written = written.transpose()?;
        let (column, span) = match (given, written, self.get("TIMESTAMP")) {
            (Some((name, given_unit)), ..) => {
                let column = time_column(columns, name, span)?;
                if written.is_some_and(|written| written.id != column.id) {
                    (unit, format) = (None, None);
                }
                unit = given_unit.or(unit);
                (column, span)
            }
            (None, Some(column), Some(property)) => (column, property.value_span),
            _ => {
                self.refuse("TIMESTAMP_FORMAT", "needs TIMESTAMP, to name the column")?;
                return self
                    .refuse("TIMESTAMP_UNIT", "needs TIMESTAMP, to name the column")
                    .map(|()| None);
            }
        };
        let help = match (&column.data_type, &format, unit) {
            (DataType::Utf8, Some(_), None)
            | (DataType::Timestamp(..), None, None)
            | (DataType::Int64, None, _)
            | (DataType::Int32, None, Some(_)) => {
                return Ok(Some(Stamp { column: column.clone(), unit, format }));
            }
            (DataType::Utf8, None, _) => {
                "add a pattern, as in TIMESTAMP_FORMAT='yyyy-MM-dd HH:mm:ss'"
            }
            (DataType::Utf8 | DataType::Timestamp(..), _, Some(_)) => "only an integer has a unit",
            (DataType::Int64 | DataType::Timestamp(..), ..) => "TIMESTAMP_FORMAT is for a STRING",
            (DataType::Int32, ..) => "make it a BIGINT, or give its unit: TIMESTAMP_UNIT='s'",
            _ => "use a BIGINT, a TIMESTAMP, or a STRING with TIMESTAMP_FORMAT",
        };
        let (name, data_type) = (&column.name, sql_name(&column.data_type));
        let message = format!("cannot take ROWTIME from {name} ({data_type})");
        Err(SqlError::new(message, span).with_help(help))
    }
}

/// The column that `name` means: in backticks exactly, and otherwise in upper case for preference.
fn time_column<'c>(columns: &'c [Column], name: &str, span: Span) -> SqlResult<&'c Column> {
    let quoted = name.strip_prefix(['`', '"']).and_then(|rest| rest.strip_suffix(['`', '"']));
    let bare = quoted.unwrap_or(name);
    let preferred = quoted.map_or_else(|| name.to_uppercase(), String::from);
    let named = |name: &str| columns.iter().find(|column| column.name == name);
    named(&preferred).or_else(|| named(bare)).or_else(|| named(&bare.to_uppercase())).ok_or_else(
        || {
            let names = columns.iter().map(|column| column.name.as_str());
            let name = Ident { name: preferred, quoted: quoted.is_some(), span };
            let mut error = super::catalog::unknown("time column", &name, names.clone());
            error
                .help
                .get_or_insert_with(|| format!("the columns are {}", names.take(20).format(", ")));
            error
        },
    )
}

/// Such as `30 SECONDS`.
fn duration_ms(text: &str) -> Result<i64, String> {
    let parse = || {
        let (count, unit) = text.split_whitespace().collect_tuple()?;
        let unit = unit.to_uppercase();
        let unit_ms = match unit.strip_suffix('S').unwrap_or(&unit) {
            "MILLISECOND" => 1,
            "SECOND" => 1000,
            "MINUTE" => 60_000,
            "HOUR" => 3_600_000,
            "DAY" => DAY_MS,
            _ => return None,
        };
        count.parse::<i64>().ok()?.checked_mul(unit_ms).filter(|&ms| ms > 0)
    };
    parse().ok_or_else(|| format!("'{text}' is not a duration such as '30 SECONDS'"))
}
