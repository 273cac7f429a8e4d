//! English names of time zones, such as `PST` and `Pacific Standard Time`.

use chrono::{DateTime, TimeZone};
use chrono_tz::{OffsetName, Tz};

use super::{Style, Zone};

/// Short and full names, and the region that each stands for when it is parsed.
///
/// As in Java, a name means its region and not an offset: `12:00 PST` in July is daylight time.
const NAMES: &[(&str, &str, Tz)] = &[
    ("UTC", "Coordinated Universal Time", Tz::UTC),
    ("GMT", "Greenwich Mean Time", Tz::GMT),
    ("BST", "British Summer Time", Tz::Europe__London),
    ("WET", "Western European Standard Time", Tz::Atlantic__Canary),
    ("WEST", "Western European Summer Time", Tz::Atlantic__Canary),
    ("CET", "Central European Standard Time", Tz::Europe__Paris),
    ("CEST", "Central European Summer Time", Tz::Europe__Paris),
    ("EET", "Eastern European Standard Time", Tz::Europe__Bucharest),
    ("EEST", "Eastern European Summer Time", Tz::Europe__Bucharest),
    ("MSK", "Moscow Standard Time", Tz::Europe__Moscow),
    ("WAT", "West Africa Standard Time", Tz::Africa__Lagos),
    ("CAT", "Central Africa Time", Tz::Africa__Maputo),
    ("EAT", "East Africa Time", Tz::Africa__Nairobi),
    ("SAST", "South Africa Standard Time", Tz::Africa__Johannesburg),
    ("PKT", "Pakistan Standard Time", Tz::Asia__Karachi),
    ("IST", "India Standard Time", Tz::Asia__Kolkata),
    ("WIB", "Western Indonesia Time", Tz::Asia__Jakarta),
    ("SGT", "Singapore Standard Time", Tz::Asia__Singapore),
    ("HKT", "Hong Kong Standard Time", Tz::Asia__Hong_Kong),
    ("JST", "Japan Standard Time", Tz::Asia__Tokyo),
    ("KST", "Korean Standard Time", Tz::Asia__Seoul),
    ("AWST", "Australian Western Standard Time", Tz::Australia__Perth),
    ("ACST", "Australian Central Standard Time", Tz::Australia__Adelaide),
    ("ACDT", "Australian Central Daylight Time", Tz::Australia__Adelaide),
    ("AEST", "Australian Eastern Standard Time", Tz::Australia__Sydney),
    ("AEDT", "Australian Eastern Daylight Time", Tz::Australia__Sydney),
    ("NZST", "New Zealand Standard Time", Tz::Pacific__Auckland),
    ("NZDT", "New Zealand Daylight Time", Tz::Pacific__Auckland),
    ("HST", "Hawaii-Aleutian Standard Time", Tz::Pacific__Honolulu),
    ("AKST", "Alaska Standard Time", Tz::America__Juneau),
    ("AKDT", "Alaska Daylight Time", Tz::America__Juneau),
    ("PST", "Pacific Standard Time", Tz::America__Los_Angeles),
    ("PDT", "Pacific Daylight Time", Tz::America__Los_Angeles),
    ("MST", "Mountain Standard Time", Tz::America__Denver),
    ("MDT", "Mountain Daylight Time", Tz::America__Denver),
    ("CST", "Central Standard Time", Tz::America__Chicago),
    ("CDT", "Central Daylight Time", Tz::America__Chicago),
    ("CST", "China Standard Time", Tz::Asia__Shanghai),
    ("EST", "Eastern Standard Time", Tz::America__New_York),
    ("EDT", "Eastern Daylight Time", Tz::America__New_York),
    ("AST", "Atlantic Standard Time", Tz::America__Halifax),
    ("ADT", "Atlantic Daylight Time", Tz::America__Halifax),
    ("NST", "Newfoundland Standard Time", Tz::America__St_Johns),
    ("NDT", "Newfoundland Daylight Time", Tz::America__St_Johns),
    ("BRT", "Brasilia Standard Time", Tz::America__Sao_Paulo),
];

/// Appends the name that a region's time has at an instant; `None` if it has none.
pub(super) fn push(region: Tz, epoch_ms: i64, style: Style, out: &mut String) -> Option<()> {
    let utc = DateTime::from_timestamp_millis(epoch_ms)?.naive_utc();
    let offset = region.offset_from_utc_datetime(&utc);
    let same_clock =
        |other| Zone::Region(other).offset_at(epoch_ms) == Zone::Region(region).offset_at(epoch_ms);
    let known = || {
        NAMES.iter().find(|(short, _, other)| match offset.abbreviation() {
            Some(abbreviation) => abbreviation == *short && same_clock(*other),
            None => *other == region,
        })
    };
    out.push_str(match style {
        Style::Full => known()?.1,
        _ => offset.abbreviation().or_else(|| Some(known()?.0))?,
    });
    Some(())
}

/// The name at the start of `text`: its length and its zone.
pub(super) fn parse(text: &[u8], style: Style) -> Option<(usize, Zone)> {
    NAMES.iter().find_map(|(short, full, region)| {
        let name = if style == Style::Full { full } else { short };
        let found = text.get(..name.len())?.eq_ignore_ascii_case(name.as_bytes());
        found.then_some((name.len(), Zone::Region(*region)))
    })
}
