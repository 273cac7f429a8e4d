//! Items and text to fields.

use super::{Field, Item, Number, NumberForm, OffsetForm, Parsed, Style, Zone, zone_names};
use crate::java::zone::{offset_seconds, two_digits};

/// No zone's identifier is longer.
const MAX_ZONE_ID_BYTES: usize = 40;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Leniency {
    Strict,
    /// Numbers may lack their leading zeros, names may be short or full, and text may be left over.
    Lenient,
}

pub(super) fn parse(
    items: &[Item],
    text: &str,
    leniency: Leniency,
    parsed: &mut Parsed,
) -> Option<()> {
    let mut parser =
        Parser { rest: text.as_bytes(), lenient: leniency == Leniency::Lenient, parsed };
    parser.items(items)?;
    (parser.lenient || parser.rest.is_empty()).then_some(())
}

struct Parser<'a> {
    rest: &'a [u8],
    lenient: bool,
    parsed: &'a mut Parsed,
}

impl Parser<'_> {
    fn items(&mut self, items: &[Item]) -> Option<()> {
        items.iter().try_for_each(|item| self.item(item))
    }

    fn item(&mut self, item: &Item) -> Option<()> {
        match item {
            Item::Literal(text) => self.eat(text).then_some(())?,
            Item::Number(number) => {
                let value = self.number(number)?;
                self.parsed.set(number.field, value)?;
            }
            Item::Fraction(digits) => {
                let nanos = self.digits(*digits)? * 10i64.pow(9 - *digits as u32);
                self.parsed.set(Field::Nano, nanos)?;
            }
            Item::Name(field, style) => {
                let value = match style {
                    Style::Short if !self.lenient => self.name(*field, Style::Short),
                    Style::Narrow => self.name(*field, Style::Narrow),
                    _ => self.name(*field, Style::Full).or_else(|| self.name(*field, Style::Short)),
                };
                self.parsed.set(*field, value?)?;
            }
            Item::Offset(form) => self.offset(form).and_then(|at| self.parsed.set_offset(at))?,
            Item::GmtOffset(style) => {
                self.gmt_offset(*style).and_then(|at| self.parsed.set_offset(at))?;
            }
            Item::ZoneId => self.parsed.zone = Some(self.zone(None)?),
            Item::ZoneName(style) => self.parsed.zone = Some(self.zone(Some(*style))?),
            Item::Padded(width, item) => {
                let (padded, after) = self.rest.split_at_checked(*width)?;
                self.rest = padded;
                while self.eat(" ") {}
                self.item(item).filter(|()| self.rest.is_empty())?;
                self.rest = after;
            }
            Item::Optional(items) => {
                let before = (self.rest, *self.parsed);
                if self.items(items).is_none() {
                    (self.rest, *self.parsed) = before;
                }
            }
        }
        Some(())
    }

    /// Skips `text`, in any letter case, if it comes next.
    fn eat(&mut self, text: &str) -> bool {
        match self.rest.split_at_checked(text.len()) {
            Some((head, rest)) if head.eq_ignore_ascii_case(text.as_bytes()) => {
                self.rest = rest;
                true
            }
            _ => false,
        }
    }

    fn digits(&mut self, count: usize) -> Option<i64> {
        let (digits, rest) = self.rest.split_at_checked(count)?;
        self.rest = rest;
        digits.iter().try_fold(0i64, |value, digit| {
            value.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into())
        })
    }

    fn digits_ahead(&self, at_most: usize) -> usize {
        self.rest.iter().take(at_most).take_while(|byte| byte.is_ascii_digit()).count()
    }

    fn number(&mut self, number: &Number) -> Option<i64> {
        let Number { min_digits, max_digits, reserved, form, .. } = *number;
        let available =
            |parser: &Self| parser.digits_ahead(max_digits + reserved).saturating_sub(reserved);
        match form {
            NumberForm::ShortYear => Some(2000 + self.digits(2)?),
            _ if self.lenient && reserved == 0 => self.digits(available(self).max(1)),
            _ if self.lenient || min_digits == max_digits => self.digits(min_digits),
            NumberForm::Unsigned => self.digits(available(self).max(min_digits)),
            _ if self.eat("-") => self
                .digits(available(self).max(min_digits))
                .filter(|value| *value != 0)
                .map(|value| -value),
            NumberForm::Signed => self.digits(available(self).max(min_digits)),
            NumberForm::PlusWhenWide => {
                let has_plus = self.eat("+");
                let count = available(self).max(min_digits);
                self.digits(count).filter(|_| has_plus == (count > min_digits))
            }
        }
    }

    fn name(&mut self, field: Field, style: Style) -> Option<i64> {
        let (first, names) = field.names(style);
        names.iter().rposition(|name| self.eat(name)).map(|index| first + index as i64)
    }

    /// Reads a sign: whether it is west of Greenwich.
    fn sign(&mut self) -> Option<bool> {
        if self.eat("-") { Some(true) } else { self.eat("+").then_some(false) }
    }

    /// Reads a separator and two digits, or nothing.
    fn offset_part(&mut self, separator: &str) -> Option<i32> {
        let (digits, rest) = self.rest.strip_prefix(separator.as_bytes())?.split_first_chunk()?;
        let value = two_digits(*digits)?;
        self.rest = rest;
        Some(value)
    }

    fn offset(&mut self, form: &OffsetForm) -> Option<i32> {
        if form.zulu && self.eat("Z") {
            return Some(0);
        }
        let west = self.sign()?;
        let hours = self.offset_part("")?;
        self.rest_of_offset(west, hours, form)
    }

    fn rest_of_offset(&mut self, west: bool, hours: i32, form: &OffsetForm) -> Option<i32> {
        let minutes = self.offset_part(form.separator).or((form.min_parts == 1).then_some(0))?;
        let seconds = if form.max_parts == 3 { self.offset_part(form.separator) } else { None };
        offset_seconds(west, hours, minutes, seconds.unwrap_or(0))
    }

    fn gmt_offset(&mut self, style: Style) -> Option<i32> {
        self.eat("GMT").then_some(())?;
        let Some(west) = self.sign() else { return Some(0) };
        let width = if style == Style::Full { 2 } else { 1 };
        let hours = self.digits(self.digits_ahead(2).max(width))? as i32;
        self.rest_of_offset(west, hours, &OffsetForm { min_parts: width, ..OffsetForm::ZONE_ID })
    }

    /// Reads an offset, an identifier or, if a style is given, a name; the longest wins.
    fn zone(&mut self, names: Option<Style>) -> Option<Zone> {
        let start = self.rest;
        let has_prefix = self.eat("UTC") || self.eat("GMT") || self.eat("UT");
        if matches!(self.rest.first(), Some(b'+' | b'-')) {
            return self.offset(&OffsetForm::ZONE_ID).map(Zone::Offset);
        }
        let utc =
            (has_prefix || self.eat("Z")).then_some((start.len() - self.rest.len(), Zone::UTC));
        let named = names.and_then(|style| zone_names::parse(start, style));
        let (length, zone) =
            [identifier(start), named, utc].into_iter().flatten().max_by_key(|found| found.0)?;
        self.rest = &start[length..];
        Some(zone)
    }
}

/// The longest zone identifier at the start of `text`, and its length.
fn identifier(text: &[u8]) -> Option<(usize, Zone)> {
    let is_part = |byte: &&u8| byte.is_ascii_alphanumeric() || b"/_+-".contains(byte);
    let longest = text.iter().take(MAX_ZONE_ID_BYTES).take_while(is_part).count();
    let candidate = str::from_utf8(&text[..longest]).ok()?;
    (1..=longest)
        .rev()
        .find_map(|length| Some((length, Zone::Region(candidate[..length].parse().ok()?))))
}
