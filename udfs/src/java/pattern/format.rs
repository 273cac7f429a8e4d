//! Items and a moment to text.

use std::iter::repeat_n;

use super::{Field, Item, Moment, Number, NumberForm, OffsetForm, Style, Zone, zone_names};

const MISSING: &str = "the pattern has a field that the value lacks";
const TOO_WIDE: &str = "a field is wider than its padding";

pub(super) fn format(
    items: &[Item],
    moment: &Moment,
    out: &mut String,
) -> Result<(), &'static str> {
    items.iter().try_for_each(|item| format_item(item, moment, out))
}

fn format_item(item: &Item, moment: &Moment, out: &mut String) -> Result<(), &'static str> {
    let get = |field| moment.get(field).ok_or(MISSING);
    let place = || moment.place.ok_or(MISSING);
    let start = out.len();
    match item {
        Item::Literal(text) => out.push_str(text),
        Item::Number(number) => push_number(number, get(number.field)?, out),
        Item::Fraction(digits) => {
            push_digits(
                get(Field::Nano)?.unsigned_abs() / 10u64.pow(9 - *digits as u32),
                *digits,
                out,
            );
        }
        Item::Name(field, style) => {
            let (first, names) = field.names(*style);
            out.push_str(names.get((get(*field)? - first) as usize).ok_or(MISSING)?);
        }
        Item::Offset(form) => push_offset(form, place()?.offset_seconds, 2, out),
        Item::GmtOffset(style) => push_gmt_offset(*style, place()?.offset_seconds, out),
        Item::ZoneId => match place()?.zone {
            Zone::Offset(seconds) => push_offset(&OffsetForm::ZONE_ID, seconds, 2, out),
            Zone::Region(region) => out.push_str(region.name()),
        },
        Item::ZoneName(style) => {
            let place = place()?;
            match place.zone {
                Zone::Offset(seconds) => push_offset(&OffsetForm::ZONE_ID, seconds, 2, out),
                Zone::Region(region) => {
                    if zone_names::push(region, place.epoch_ms, *style, out).is_none() {
                        push_gmt_offset(Style::Full, place.offset_seconds, out);
                    }
                }
            }
        }
        Item::Padded(width, item) => {
            format_item(item, moment, out)?;
            let spaces = width.checked_sub(out.len() - start).ok_or(TOO_WIDE)?;
            out.extend(repeat_n(' ', spaces));
            out.extend_from_within(start..start + width - spaces);
            out.drain(start..start + width - spaces);
        }
        Item::Optional(items) => match format(items, moment, out) {
            Err(MISSING) => out.truncate(start),
            other => other?,
        },
    }
    Ok(())
}

fn push_number(number: &Number, value: i64, out: &mut String) {
    let mut magnitude = value.unsigned_abs();
    match number.form {
        NumberForm::ShortYear => magnitude %= 100,
        _ if value < 0 => out.push('-'),
        NumberForm::PlusWhenWide if magnitude >= 10u64.pow(number.min_digits as u32) => {
            out.push('+')
        }
        _ => {}
    }
    push_digits(magnitude, number.min_digits, out);
}

fn push_digits(mut value: u64, min_digits: usize, out: &mut String) {
    let mut digits = [b'0'; 20];
    let mut first = digits.len();
    while value > 0 {
        first -= 1;
        digits[first] += (value % 10) as u8;
        value /= 10;
    }
    for digit in &digits[first.min(digits.len() - min_digits)..] {
        out.push(char::from(*digit));
    }
}

fn push_offset(form: &OffsetForm, seconds: i32, hour_digits: usize, out: &mut String) {
    let total = u64::from(seconds.unsigned_abs());
    let parts = [total / 3600, total / 60 % 60, total % 60];
    let last_needed = parts[..form.max_parts].iter().rposition(|part| *part != 0);
    if last_needed.is_none() && form.zulu {
        return out.push('Z');
    }
    out.push(if seconds < 0 && last_needed.is_some() { '-' } else { '+' });
    push_digits(parts[0], hour_digits, out);
    for part in &parts[1..form.min_parts.max(last_needed.unwrap_or(0) + 1)] {
        out.push_str(form.separator);
        push_digits(*part, 2, out);
    }
}

fn push_gmt_offset(style: Style, seconds: i32, out: &mut String) {
    out.push_str("GMT");
    if seconds != 0 {
        let width = if style == Style::Full { 2 } else { 1 };
        push_offset(&OffsetForm { min_parts: width, ..OffsetForm::ZONE_ID }, seconds, width, out);
    }
}
