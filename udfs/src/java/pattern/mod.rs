//! `DateTimeFormatter.ofPattern`, with English names and weeks that start on Sunday.
//!
//! A pattern is compiled to a list of [`Item`]s. Formatting prints each in turn. Parsing reads
//! each into a set of fields, which are then resolved to an instant.

mod compile;
mod field;
mod format;
mod parse;
mod resolve;
mod zone_names;

use super::Zone;
use field::{Field, Moment};
use parse::Leniency;
use resolve::Parsed;

/// Milliseconds in a day.
pub(crate) const DAY_MS: i64 = 86_400_000;

/// A pattern is malformed, or a value does not fit it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DateTimeError(pub(crate) String);

/// A compiled Java date pattern.
///
/// ```
/// use rowtime_udfs::java::{DatePattern, Zone};
///
/// let pattern = DatePattern::compile("d MMM yyyy HH:mm")?;
/// let instant = pattern.parse("2 JAN 1970 00:00", Zone::UTC)?;
/// assert_eq!(instant, 86_400_000);
///
/// let mut text = String::new();
/// pattern.format(instant, Zone::Offset(3600), &mut text)?;
/// assert_eq!(text, "2 Jan 1970 01:00");
/// # Ok::<(), rowtime_udfs::java::DateTimeError>(())
/// ```
#[derive(Debug, Clone)]
pub struct DatePattern {
    source: String,
    items: Vec<Item>,
}

#[derive(Debug, Clone)]
enum Item {
    Literal(String),
    Number(Number),
    /// The first digits of the fraction of a second.
    Fraction(usize),
    Name(Field, Style),
    Offset(OffsetForm),
    /// `GMT+8` or, in full, `GMT+08:00`.
    GmtOffset(Style),
    ZoneId,
    ZoneName(Style),
    /// An item with spaces in front, up to a width.
    Padded(usize, Box<Item>),
    Optional(Vec<Item>),
}

#[derive(Debug, Clone, Copy)]
struct Number {
    field: Field,
    min_digits: usize,
    max_digits: usize,
    form: NumberForm,
    /// Digits to leave for the fixed-width numbers that follow: 4 for the year of `yyyyMMdd`.
    reserved: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum NumberForm {
    Unsigned,
    /// May have a minus sign.
    Signed,
    /// As `Signed`, and has a plus sign exactly when it is wider than its minimum.
    PlusWhenWide,
    /// The last two digits of a year from 2000 to 2099.
    ShortYear,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Style {
    Short,
    Full,
    Narrow,
}

#[derive(Debug, Clone, Copy)]
struct OffsetForm {
    /// Whether zero is written `Z`.
    zulu: bool,
    separator: &'static str,
    /// How many of hours, minutes and seconds are always there.
    min_parts: usize,
    /// How many may be there, when they are not zero.
    max_parts: usize,
}

impl OffsetForm {
    /// The form in which an offset serves as a zone's identifier.
    const ZONE_ID: Self = Self { zulu: true, separator: ":", min_parts: 2, max_parts: 3 };
}

impl DatePattern {
    /// Compiles a pattern, such as `yyyy-MM-dd'T'HH:mm:ss`.
    pub fn compile(pattern: &str) -> Result<Self, DateTimeError> {
        match compile::compile(pattern) {
            Ok(items) => Ok(Self { source: pattern.to_owned(), items }),
            Err(why) => Err(DateTimeError(format!("invalid date pattern '{pattern}': {why}"))),
        }
    }

    /// Reads `text` as epoch milliseconds, in `zone` unless the text names its own.
    ///
    /// Letter case is ignored, and missing fields are those of 1970-01-01T00:00.
    pub fn parse(&self, text: &str, zone: Zone) -> Result<i64, DateTimeError> {
        self.read(text, Leniency::Strict, |parsed| parsed.instant(zone))
    }

    /// Reads a whole date as days since the epoch, like `LocalDate.parse`.
    pub(crate) fn parse_whole_date(&self, text: &str) -> Result<i32, DateTimeError> {
        self.read(text, Leniency::Strict, Parsed::whole_date)
    }

    /// Reads the start of `text` as days since the epoch, with the tolerance of `SimpleDateFormat`.
    pub(crate) fn parse_leading_date(&self, text: &str) -> Result<i32, DateTimeError> {
        self.read(text, Leniency::Lenient, Parsed::midnight)
    }

    /// Reads a time with no date as milliseconds since midnight.
    pub(crate) fn parse_time(&self, text: &str) -> Result<i32, DateTimeError> {
        self.read(text, Leniency::Strict, Parsed::time_alone)
    }

    /// Appends an instant, as seen in `zone`, to `out`. An error may leave part of it there.
    pub fn format(&self, epoch_ms: i64, zone: Zone, out: &mut String) -> Result<(), DateTimeError> {
        self.write(Moment::at(epoch_ms, zone), out)
    }

    /// Appends a date, given in days since the epoch.
    pub(crate) fn format_date(&self, days: i32, out: &mut String) -> Result<(), DateTimeError> {
        self.write(Moment::date(days), out)
    }

    /// Appends a time, given in milliseconds since midnight.
    pub(crate) fn format_time(&self, millis: i32, out: &mut String) -> Result<(), DateTimeError> {
        self.write(Some(Moment::time(millis)), out)
    }

    fn read<T>(
        &self,
        text: &str,
        leniency: Leniency,
        resolve: impl FnOnce(&Parsed) -> Result<T, &'static str>,
    ) -> Result<T, DateTimeError> {
        let mut parsed = Parsed::default();
        parse::parse(&self.items, text, leniency, &mut parsed)
            .ok_or("the text does not match")
            .and_then(|()| resolve(&parsed))
            .map_err(|why| {
                DateTimeError(["cannot parse '", text, "' as '", &self.source, "': ", why].concat())
            })
    }

    fn write(&self, moment: Option<Moment>, out: &mut String) -> Result<(), DateTimeError> {
        moment
            .ok_or("the year is out of range")
            .and_then(|moment| format::format(&self.items, &moment, out))
            .map_err(|why| DateTimeError(["cannot format as '", &self.source, "': ", why].concat()))
    }
}

#[cfg(test)]
mod tests;
