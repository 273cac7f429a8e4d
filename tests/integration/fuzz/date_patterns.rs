//! Java date patterns, and the texts that they parse.

use rand::prelude::*;
use rowtime_udfs::java::{DatePattern, Zone};

use super::mutate::{Mutator, damage};
use super::survive;
use crate::seeds::seeds;

const PATTERNS: &[&str] = &[
    "yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    "uuuuMMddHHmmssSSS",
    "EEE, d MMM yy h:mm a z",
    "EEEE MMMM LLLLL GGGG yyyy zzzz",
    "YYYY-'W'ww-e c W F QQQ qq",
    "yyyy-DDD[ KK[:kk][ nnnnnnnnn]] VV",
    "A N ppH pppd 'o''clock' B",
    "y M d H m s S O OOOO x xxxxx Z ZZZZ ZZZZZ g v",
];

/// A run of one letter or of digits, or any one character.
fn token() -> String {
    ('A'..='Z').chain('a'..='z').map(|letter| format!("{letter}+|")).collect::<String>() + r"\d+|."
}

const NUMBERS: &[&str] = &[
    "0",
    "00",
    "13",
    "24",
    "29",
    "31",
    "53",
    "60",
    "99",
    "366",
    "999999999",
    "2147483648",
    "9223372036854775807",
    "99999999999999999999",
];

fn instant(rng: &mut StdRng) -> i64 {
    match rng.random_range(0..10) {
        0 => *[0, -1, i64::MIN, i64::MAX, -62_167_219_200_000].choose(rng).unwrap(),
        1 | 2 => rng.random::<i64>() >> rng.random_range(0..20),
        _ => rng.random_range(0..4_000_000_000_000),
    }
}

fn zone(rng: &mut StdRng) -> Zone {
    let ids = ["UTC", "+18:00", "-00:00:01", "America/Denver", "Australia/Lord_Howe"];
    Zone::parse(ids.choose(rng).unwrap()).unwrap()
}

/// A pattern, with an instant to print and its zone.
fn cases(count: u64) -> impl Iterator<Item = (String, i64, Zone)> {
    let patterns = Mutator::new(PATTERNS.iter().copied(), &token(), &[]);
    seeds(count).map(move |mut rng| (patterns.mutant(&mut rng), instant(&mut rng), zone(&mut rng)))
}

fn print(pattern: &str, instant: i64, zone: Zone) -> Option<(DatePattern, String)> {
    let (pattern, mut text) = (DatePattern::compile(pattern).ok()?, String::new());
    pattern.format(instant, zone, &mut text).ok()?;
    Some((pattern, text))
}

#[test]
fn damaged_patterns_and_texts_give_an_instant_or_a_message() {
    survive(cases(2000), |(pattern, instant, zone)| {
        let Some((pattern, text)) = print(pattern, *instant, *zone) else { return };
        let mut rng = StdRng::seed_from_u64(*instant as u64);
        for _ in 0..10 {
            let mut text = text.clone();
            damage(&mut rng, &mut text, NUMBERS);
            if let Err(error) = pattern.parse(&text, *zone) {
                assert!(error.to_string().contains(&text), "{error}");
            }
        }
    });
}

#[test]
fn further_fields_never_change_an_instant_that_is_given_in_full() {
    survive(cases(2000), |(pattern, instant, _)| {
        let zone = Zone::Offset(5400);
        let in_full = format!("uuuu-MM-dd HH:mm:ss.SSS XXX | {pattern}");
        let Some((pattern, text)) = print(&in_full, *instant, zone) else { return };
        if let Ok(parsed) = pattern.parse(&text, Zone::UTC) {
            assert_eq!(parsed, *instant, "{text}");
        }
    });
}
