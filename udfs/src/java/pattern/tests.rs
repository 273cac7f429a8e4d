use rand::prelude::*;

use super::*;
use crate::java::parse_timestamp;

fn formatted(pattern: &str, instant: &str, zone: &str) -> String {
    let (instant, zone) = (parse_timestamp(instant).unwrap(), Zone::parse(zone).unwrap());
    let mut text = String::new();
    DatePattern::compile(pattern).unwrap().format(instant, zone, &mut text).unwrap();
    text
}

fn parsed(pattern: &str, text: &str) -> Option<i64> {
    DatePattern::compile(pattern).unwrap().parse(text, Zone::UTC).ok()
}

#[test]
fn formats_each_kind_of_field() {
    for (pattern, text) in [
        ("EEEE d MMMM yy G", "Sunday 29 December 24 AD"),
        ("YYYY-'W'ww-e DDD QQQ", "2025-W01-1 364 Q4"),
        ("hh 'o''clock' a, k K", "12 o'clock AM, 24 0"),
        ("ss.S ss.SSSSSS ppm|", "09.0 09.045000  7|"),
        ("X XXX Z O VV z", "+0530 +05:30 +0530 GMT+5:30 Asia/Kolkata IST"),
    ] {
        assert_eq!(formatted(pattern, "2024-12-28T18:37:09.045", "Asia/Kolkata"), text);
    }
    assert_eq!(formatted("X x zzzz", "2024", "UTC"), "Z +00 Coordinated Universal Time");
}

#[test]
fn parses_and_resolves_as_java_does() {
    for (pattern, text, instant) in [
        ("yyyyMMddHHmmssSSS", "20240229235958123", "2024-02-29T23:59:58.123"),
        ("dd MMM", "03 fEB", "1970-02-03"),
        ("yyyy-MM-dd", "2023-02-31", "2023-02-28"),
        ("yyyy-MM-dd HH:mm", "2023-12-31 24:00", "2024"),
        ("yy-DDD h a", "99-032 12 am", "2099-02-01"),
        ("yyyy[-MM[-dd]]", "2001-07", "2001-07"),
        ("YYYY-ww-EEE", "2025-01-Sun", "2024-12-29"),
        ("HH:mmXXX", "02:00+01:30", "1970-01-01T00:30"),
        ("yyyy-MM-dd HH z", "2024-07-01 12 PST", "2024-07-01T19"),
        ("yyyy-MM-dd HH:mm VV", "2024-03-31 02:30 Europe/Oslo", "2024-03-31T01:30"),
        ("yyyy-MM-dd HH:mm VV", "2024-10-27 02:30 Europe/Oslo", "2024-10-27T00:30"),
    ] {
        assert_eq!(parsed(pattern, text), parse_timestamp(instant), "{text}");
    }
}

#[test]
fn refuses_text_that_does_not_fit() {
    for (pattern, text) in [
        ("yyyy-MM-dd", "2024-1-01"),
        ("yyyy-MM-dd", "2024-13-01"),
        ("yyyy-MM-dd", "2024-01-01 "),
        ("yyyy", "12024"),
        ("EEE yyyy-MM-dd", "Tue 2024-01-01"),
        ("HH:mm", "24:01"),
        ("HH a", "13 AM"),
    ] {
        assert_eq!(parsed(pattern, text), None, "{text}");
    }
}

#[test]
fn refuses_malformed_patterns() {
    for pattern in ["T", "ddd", "'open", "]", "#", "p", "V", &"[".repeat(10_000)] {
        assert!(DatePattern::compile(pattern).is_err(), "{pattern}");
    }
}

#[test]
fn formatting_then_parsing_gives_the_instant_back() {
    let mut random = StdRng::seed_from_u64(1);
    let pattern = DatePattern::compile("EEE d MMMM uuuu h:m:s.SSS a XXXXX").unwrap();
    let zone = Zone::parse("America/St_Johns").unwrap();
    for _ in 0..2000 {
        let instant = random.random_range(-(1i64 << 50)..1 << 50);
        let mut text = String::new();
        pattern.format(instant, zone, &mut text).unwrap();
        assert_eq!(pattern.parse(&text, Zone::UTC), Ok(instant), "{text}");
    }
}

#[test]
fn arbitrary_patterns_and_text_never_panic() {
    let mut random = StdRng::seed_from_u64(2);
    let runs = |random: &mut StdRng, alphabet: &str| -> String {
        let run = |random: &mut StdRng| {
            let length = *[1, 1, 1, 2, 2, 3, 4, 5, 9, 19, 20].choose(random).unwrap();
            alphabet.chars().choose(random).unwrap().to_string().repeat(length)
        };
        (0..random.random_range(0..5)).map(|_| run(random)).collect()
    };
    let zones = [Zone::UTC, Zone::Offset(-64_800), Zone::parse("Africa/Monrovia").unwrap()];
    let mut compiled = 0;
    for _ in 0..20_000 {
        let source = runs(&mut random, "GuyDMLdgQYwWEecFahKkHmsSAnNVzOXxZp'[]-: é");
        let Ok(pattern) = DatePattern::compile(&source) else { continue };
        compiled += 1;
        let zone = *zones.choose(&mut random).unwrap();
        let instant = random.random::<i64>() >> random.random_range(0..40);
        let mut own = String::new();
        pattern.format(instant, zone, &mut own).ok();
        pattern.format_date(instant as i32, &mut String::new()).ok();
        pattern.format_time(instant as i32, &mut String::new()).ok();
        for text in [own, runs(&mut random, "01299+-: ZGMTé😀")] {
            pattern.parse(&text, zone).ok();
            pattern.parse_whole_date(&text).ok();
            pattern.parse_leading_date(&text).ok();
            pattern.parse_time(&text).ok();
        }
    }
    assert!(compiled > 5000, "only {compiled} patterns were valid");
}
