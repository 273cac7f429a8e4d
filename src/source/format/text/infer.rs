//! The narrowest type that holds every value of a column unchanged.

use arrow::datatypes::{DataType, Field, Fields};
use indexmap::IndexMap;
use rowtime_udfs::types::{self, TIME, TIMESTAMP};

use crate::record::{excerpt, json};
use crate::source::conform::Spelling;
use crate::source::conform::parse::{self, is_null_word};

/// JSON objects with more names than this between them are maps.
pub(super) const MAX_FIELDS: usize = 1000;

/// JSON nested deeper than this stays text.
const MAX_DEPTH: usize = 16;

/// How many values of a STRING column tell whether it was meant as something else.
const TEXT_VALUES: usize = 100;

type Test = fn(&str, Spelling) -> bool;

/// In order of preference.
const SCALARS: [(DataType, Test); 6] = [
    (DataType::Boolean, |text, _| ["true", "false"].iter().any(|w| text.eq_ignore_ascii_case(w))),
    (DataType::Int64, |text, spelling| {
        !text.contains(['.', ',']) && spelling.integer(text).is_some()
    }),
    (DataType::Float64, |text, spelling| spelling.double(text).is_some()),
    (DataType::Date32, |text, _| text.len() == "yyyy-MM-dd".len() && is_time(text)),
    (TIMESTAMP, |text, _| is_time(text)),
    (TIME, |text, _| text.matches(':').count() == 2 && parse::time_of_day(text).is_some()),
];

/// Sets of [`SCALARS`], as bits.
const ANY: u8 = 0b111111;
const TEMPORAL: u8 = 0b111000;

fn is_time(text: &str) -> bool {
    parse::calendar_time(text).is_some()
}

/// A file's columns, and why any that mostly holds another type is a STRING.
#[derive(Default)]
pub(crate) struct Inferred {
    pub fields: Fields,
    pub notes: Vec<String>,
}

/// What the values of a column have been so far.
#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Unseen,
    /// Which of [`SCALARS`] hold them all, and how many there are.
    Scalar {
        fits: u8,
        count: usize,
    },
    Array(Box<Shape>),
    Object(IndexMap<String, Shape>),
    /// A STRING because of `stray`. Of its first values, `typed` could be something else.
    Text {
        stray: (u64, String),
        count: usize,
        typed: usize,
    },
}

impl Shape {
    pub fn add_text(&mut self, text: &str, line: u64, spelling: Spelling) {
        if !self.is_settled() && !is_null_word(text) {
            self.add_scalar(text.trim_ascii(), ANY, line, spelling);
        }
    }

    /// A JSON string is never taken for a number or a boolean.
    pub fn add_json(&mut self, value: &str, line: u64, depth: usize) {
        let spelling = Spelling { is_inferred: true, ..Spelling::default() };
        match (&mut *self, value.as_bytes().first()) {
            (shape, first) if shape.is_settled() || first == Some(&b'n') => {}
            (Self::Unseen, Some(start @ (b'[' | b'{'))) if depth < MAX_DEPTH => {
                let is_array = *start == b'[';
                *self = if is_array {
                    Self::Array(Box::default())
                } else {
                    Self::Object(IndexMap::new())
                };
                self.add_json(value, line, depth);
            }
            (Self::Array(element), Some(b'[')) => {
                json::elements(value, |each| element.add_json(each, line, depth + 1));
            }
            (Self::Object(fields), Some(b'{')) => {
                json::fields(value, |name, each| {
                    if let Some(shape) = fields.get_mut(&*name) {
                        shape.add_json(each, line, depth + 1);
                    } else if fields.len() <= MAX_FIELDS {
                        fields.entry(name.into()).or_default().add_json(each, line, depth + 1);
                    }
                });
            }
            _ => match json::unquote(value) {
                Some(text) => self.add_scalar(&text, TEMPORAL, line, spelling),
                None => self.add_scalar(value, ANY, line, spelling),
            },
        }
    }

    fn add_scalar(&mut self, text: &str, allowed: u8, line: u64, spelling: Spelling) {
        let holding = |types: u8| -> u8 {
            let holds = |&bit: &usize| types & (1 << bit) != 0 && SCALARS[bit].1(text, spelling);
            (0..SCALARS.len()).filter(holds).map(|bit| 1 << bit).sum()
        };
        let (fits, count) = match self {
            Self::Unseen => (holding(allowed), 0),
            Self::Scalar { fits, count } => (holding(*fits & allowed), *count),
            Self::Text { count, typed, .. } => {
                (*count, *typed) = (*count + 1, *typed + usize::from(holding(allowed) != 0));
                return;
            }
            _ => (0, 0),
        };
        *self = match fits {
            0 => Self::Text { stray: (line, excerpt(text)), count: count + 1, typed: count },
            _ => Self::Scalar { fits, count: count + 1 },
        };
    }

    fn is_settled(&self) -> bool {
        matches!(self, Self::Text { count: TEXT_VALUES.., .. })
    }

    /// Why it is a STRING, if that is likely to be a surprise.
    fn surprise(&self) -> Option<String> {
        let Self::Text { stray: (line, text), count, typed } = self else { return None };
        let advice = parse::advice(text).map(|advice| format!("; {advice}"));
        (advice.is_some() || 2 * typed >= *count)
            .then(|| format!("line {line} has '{text}'{}", advice.unwrap_or_default()))
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Unseen | Self::Text { .. } => DataType::Utf8,
            Self::Scalar { fits, .. } => SCALARS[fits.trailing_zeros() as usize].0.clone(),
            Self::Array(element) => types::array(element.data_type()),
            Self::Object(fields) if fields.is_empty() || fields.len() > MAX_FIELDS => {
                types::map(DataType::Utf8, DataType::Utf8)
            }
            Self::Object(fields) => {
                types::structure(fields.iter().map(|(name, shape)| (name, shape.data_type())))
            }
        }
    }
}

impl<N: AsRef<str>> FromIterator<(N, Shape)> for Inferred {
    fn from_iter<I: IntoIterator<Item = (N, Shape)>>(columns: I) -> Self {
        let (mut fields, mut notes) = (Vec::new(), Vec::new());
        for (name, shape) in columns {
            let name = name.as_ref();
            // Another file may have values for it.
            let is_unseen = matches!(shape, Shape::Unseen);
            fields.push(Field::new(
                name,
                if is_unseen { DataType::Null } else { shape.data_type() },
                true,
            ));
            if let Some(cause) = shape.surprise() {
                notes.push(format!("column {name} is a STRING, because {cause}"));
            }
        }
        Self { fields: fields.into(), notes }
    }
}
