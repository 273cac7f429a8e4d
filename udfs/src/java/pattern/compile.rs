//! Pattern text to items.

use std::iter::Peekable;
use std::str::Chars;

use super::{Field, Item, Number, NumberForm, OffsetForm, Style};

/// How deeply `[optional]` sections may nest.
const MAX_DEPTH: usize = 32;

/// The digits of a `long`, which is the widest that Java lets a number be.
const MAX_DIGITS: usize = 19;

type Input<'a> = Peekable<Chars<'a>>;

pub(super) fn compile(pattern: &str) -> Result<Vec<Item>, String> {
    section(&mut pattern.chars().peekable(), 0)
}

/// The items up to the `]` that closes this section, or to the end.
fn section(input: &mut Input, depth: usize) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    while let Some(next) = input.next() {
        let item = match next {
            'p' => padded(input)?,
            letter if letter.is_ascii_alphabetic() => letters(letter, input)?,
            '\'' => Item::Literal(quoted(input)?),
            '[' if depth == MAX_DEPTH => {
                return Err(format!("optional sections nest more than {MAX_DEPTH} deep"));
            }
            '[' => Item::Optional(section(input, depth + 1)?),
            ']' if depth == 0 => return Err("] has no [ before it".into()),
            ']' => break,
            '{' | '}' | '#' => return Err(format!("{next} is reserved; put it in single quotes")),
            other => Item::Literal(other.into()),
        };
        items.push(item);
    }
    reserve_adjacent_digits(&mut items);
    Ok(items)
}

/// The length of a run of `letter`, whose first has been read.
fn run(letter: char, input: &mut Input) -> usize {
    1 + std::iter::from_fn(|| input.next_if_eq(&letter)).count()
}

fn padded(input: &mut Input) -> Result<Item, String> {
    let width = run('p', input);
    let letter = input.next_if(char::is_ascii_alphabetic).ok_or("p must come before a letter")?;
    Ok(Item::Padded(width, Box::new(letters(letter, input)?)))
}

fn quoted(input: &mut Input) -> Result<String, String> {
    let mut text = String::new();
    loop {
        match input.next().ok_or("a single quote is not closed")? {
            '\'' if input.next_if_eq(&'\'').is_none() => break,
            other => text.push(other),
        }
    }
    Ok(if text.is_empty() { "'".into() } else { text })
}

fn letters(letter: char, input: &mut Input) -> Result<Item, String> {
    use NumberForm::{PlusWhenWide, ShortYear, Signed, Unsigned};
    let count = run(letter, input);
    let unknown = || {
        let letters = letter.to_string().repeat(count);
        format!("{letters} is not a field; put literal text in single quotes")
    };
    let Some(field) = field(letter) else { return zone(letter, count).ok_or_else(unknown) };
    let number = |max_digits, form| {
        Item::Number(Number { field, min_digits: count, max_digits, form, reserved: 0 })
    };
    Ok(match (letter, count) {
        ('u' | 'y' | 'Y', 2) => number(2, ShortYear),
        ('u' | 'y' | 'Y', 1 | 3) | ('g', ..=MAX_DIGITS) => number(MAX_DIGITS, Signed),
        ('u' | 'y' | 'Y', ..=MAX_DIGITS) => number(MAX_DIGITS, PlusWhenWide),
        ('S', ..=9) => Item::Fraction(count),
        ('A' | 'n' | 'N', ..=MAX_DIGITS) => number(MAX_DIGITS, Unsigned),
        ('a', 1) | ('G' | 'E', ..=3) | ('M' | 'L' | 'Q' | 'q' | 'e' | 'c', 3) => {
            Item::Name(field, Style::Short)
        }
        ('G' | 'E' | 'M' | 'L' | 'Q' | 'q' | 'e' | 'c', 4) => Item::Name(field, Style::Full),
        ('G' | 'E' | 'M' | 'L' | 'Q' | 'q' | 'e' | 'c', 5) => Item::Name(field, Style::Narrow),
        ('D', 2 | 3) => number(3, Unsigned),
        ('w', 1) => number(2, Unsigned),
        ('W' | 'e' | 'c', 1) => number(1, Unsigned),
        (_, 1) => number(MAX_DIGITS, Signed),
        ('M' | 'L' | 'Q' | 'q' | 'e' | 'w' | 'd' | 'H' | 'k' | 'K' | 'h' | 'm' | 's', 2) => {
            number(2, Unsigned)
        }
        _ => return Err(unknown()),
    })
}

fn field(letter: char) -> Option<Field> {
    Some(match letter {
        'G' => Field::Era,
        'u' => Field::Year,
        'y' => Field::YearOfEra,
        'Q' | 'q' => Field::Quarter,
        'M' | 'L' => Field::Month,
        'd' => Field::Day,
        'D' => Field::DayOfYear,
        'g' => Field::JulianDay,
        'Y' => Field::WeekYear,
        'w' => Field::Week,
        'W' => Field::WeekOfMonth,
        'E' | 'e' | 'c' => Field::Weekday,
        'F' => Field::AlignedWeekday,
        'a' => Field::HalfDay,
        'H' => Field::Hour,
        'k' => Field::HourFrom1,
        'K' => Field::HalfDayHour,
        'h' => Field::HalfDayHourFrom1,
        'm' => Field::Minute,
        's' => Field::Second,
        'S' | 'n' => Field::Nano,
        'A' => Field::MilliOfDay,
        'N' => Field::NanoOfDay,
        _ => return None,
    })
}

fn zone(letter: char, count: usize) -> Option<Item> {
    let offset = |zulu, separator, min_parts, max_parts| {
        Item::Offset(OffsetForm { zulu, separator, min_parts, max_parts })
    };
    let zulu = letter != 'x';
    Some(match (letter, count) {
        ('V', 2) => Item::ZoneId,
        ('z', ..=3) => Item::ZoneName(Style::Short),
        ('z', 4) => Item::ZoneName(Style::Full),
        ('O', 1) => Item::GmtOffset(Style::Short),
        ('O' | 'Z', 4) => Item::GmtOffset(Style::Full),
        ('Z', ..=3) => offset(false, "", 2, 2),
        ('X' | 'x', 1) => offset(zulu, "", 1, 2),
        ('X' | 'x', 2) => offset(zulu, "", 2, 2),
        ('X' | 'x', 3) => offset(zulu, ":", 2, 2),
        ('X' | 'x', 4) => offset(zulu, "", 2, 3),
        ('X' | 'x' | 'Z', 5) => offset(zulu, ":", 2, 3),
        _ => return None,
    })
}

/// Tells each number of varying width how many digits the fixed ones right after it need.
fn reserve_adjacent_digits(items: &mut [Item]) {
    let mut following = 0;
    for item in items.iter_mut().rev() {
        following = match item {
            Item::Fraction(digits) => following + *digits,
            Item::Number(number) => {
                number.reserved = following;
                if number.min_digits == number.max_digits {
                    following + number.min_digits
                } else {
                    0
                }
            }
            _ => 0,
        };
    }
}
