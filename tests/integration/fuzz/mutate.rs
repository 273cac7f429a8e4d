//! Small changes to a text, made of pieces of others like it.

use std::collections::HashMap;

use rand::prelude::*;
use regex::Regex;

/// Characters whose case or width changes their length, and those that open or close something.
const AWKWARD: &[&str] = &[
    "é", "ß", "İ", "ı", "\u{212a}", "𝒳", "٣", "\u{301}", "\u{feff}", "\u{a0}", "\0", "\r", "\n",
    "\t", "'", "\"", "`", "\\", "/*", "*/", "--", "${", "}", "(", ")", "[", "]", ";", "-", "+",
    ".",
];

pub struct Mutator<'a> {
    texts: Vec<Vec<&'a str>>,
    /// The tokens of each kind.
    alike: HashMap<Kind, Vec<&'a str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Kind {
    Number,
    /// By length, roughly, which tends to tell columns from keywords.
    Word(usize),
    Quoted,
    Other,
}

impl Kind {
    fn of(token: &str) -> Self {
        match token.chars().next() {
            Some('0'..='9') => Self::Number,
            Some('\'') => Self::Quoted,
            Some(letter) if letter.is_alphabetic() => Self::Word(token.len().min(4) / 2),
            _ => Self::Other,
        }
    }
}

impl<'a> Mutator<'a> {
    /// `token` is a regular expression that cuts up the texts. `extremes` are further tokens,
    /// which are chosen as often as those of the texts.
    pub fn new(
        texts: impl IntoIterator<Item = &'a str>,
        token: &str,
        extremes: &[&'a str],
    ) -> Self {
        let token = Regex::new(token).unwrap();
        let cut = |text| token.find_iter(text).map(|token| token.as_str()).collect::<Vec<_>>();
        let texts: Vec<_> = texts.into_iter().map(cut).collect();
        let mut alike = HashMap::<_, Vec<_>>::new();
        for &token in texts.iter().flatten() {
            let kind = Kind::of(token);
            let extreme = extremes.iter().filter(|extreme| Kind::of(extreme) == kind);
            let count = extreme.clone().count().max(1);
            let tokens = alike.entry(kind).or_default();
            tokens.extend(extreme.copied().nth(tokens.len() / 2 % count));
            tokens.push(token);
        }
        Self { texts, alike }
    }

    /// One of the texts, with one to three changes. Most keep a token's kind, so that the text
    /// often gets past the parser.
    pub fn mutant(&self, rng: &mut StdRng) -> String {
        let mut tokens = self.texts.choose(rng).unwrap().clone();
        for _ in 0..*[1, 1, 2, 3].choose(rng).unwrap() {
            let at = rng.random_range(0..tokens.len().max(1));
            let run = at..tokens.len().min(at + rng.random_range(1..5));
            match rng.random_range(0..12) {
                0 => drop(tokens.drain(run)),
                1 => tokens.insert(at, AWKWARD.choose(rng).unwrap()),
                2 => {
                    let repeated = tokens[run].repeat(*[1, 1, 3, 40, 400].choose(rng).unwrap());
                    tokens.splice(at..at, repeated);
                }
                3 | 4 => {
                    let other = self.texts.choose(rng).unwrap();
                    let piece = other.iter().skip(rng.random_range(0..other.len()));
                    tokens.splice(run, piece.take(rng.random_range(1..12)).copied());
                }
                _ => {
                    if let Some(token) = tokens.get_mut(at) {
                        let alike = self.alike.get(&Kind::of(token));
                        *token = alike.map_or(*token, |alike| alike.choose(rng).unwrap());
                    }
                }
            }
        }
        let mut text = tokens.concat();
        match rng.random_range(0..50) {
            0 => text.truncate(text.floor_char_boundary(rng.random_range(0..=text.len()))),
            1..6 => damage(rng, &mut text, &[""]),
            _ => {}
        }
        text
    }
}

/// Replaces up to four characters of `text` with one of `extremes`, or with something awkward.
pub fn damage(rng: &mut StdRng, text: &mut String, extremes: &[&str]) {
    let from = text.floor_char_boundary(rng.random_range(0..=text.len()));
    let to = text.ceil_char_boundary(from + rng.random_range(0..5));
    let pieces = if rng.random() { extremes } else { AWKWARD };
    text.replace_range(from..to, pieces.choose(rng).unwrap());
}
