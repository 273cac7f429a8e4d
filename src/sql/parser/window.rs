//! The WINDOW clause, and durations.

use super::Parser;
use crate::sql::ast::{IntervalUnit, Period, WindowClause, WindowShape};
use crate::sql::{SqlError, SqlResult};

/// Singular or plural, in upper case.
pub(super) fn interval_unit(word: &str) -> Option<IntervalUnit> {
    Some(match word.strip_suffix('S').unwrap_or(word) {
        "MILLISECOND" => IntervalUnit::Milliseconds,
        "SECOND" => IntervalUnit::Seconds,
        "MINUTE" => IntervalUnit::Minutes,
        "HOUR" => IntervalUnit::Hours,
        "DAY" => IntervalUnit::Days,
        _ => return None,
    })
}

impl Parser<'_> {
    /// What follows WINDOW. Its options may come in any order.
    pub(super) fn window(&mut self) -> SqlResult<WindowClause> {
        // ksqlDB allows a name for the window, and ignores it.
        if matches!(self.syntax(1), "TUMBLING" | "HOPPING" | "SESSION") {
            self.name("a kind of window")?;
        }
        let start = self.peek().span;
        let mut shape = self.window_shape()?;
        let (mut retention_ms, mut grace_ms) = (None, None);
        while self.eat(",") {
            let option = self.peek().span;
            let repeated = match &mut shape {
                _ if self.eat("RETENTION") => retention_ms.replace(self.duration()?).is_some(),
                _ if self.eat("GRACE PERIOD") => grace_ms.replace(self.duration()?).is_some(),
                WindowShape::Time { zone, .. } if self.eat("TIME ZONE") => {
                    let span = self.peek().span;
                    zone.replace((self.string("a time zone")?, span)).is_some()
                }
                WindowShape::Time { offset_ms, .. } if self.eat("OFFSET") => {
                    let sign = if self.eat("-") { -1 } else { 1 };
                    offset_ms.replace(sign * self.duration()?).is_some()
                }
                WindowShape::Time { .. } => {
                    return Err(self.expected("RETENTION, GRACE PERIOD, TIME ZONE or OFFSET"));
                }
                WindowShape::Session { .. } => {
                    return Err(self.expected("RETENTION or GRACE PERIOD"));
                }
            };
            if repeated {
                return Err(SqlError::new("this option appears twice", self.since(option)));
            }
        }
        if !self.eat(")") {
            return Err(self.expected("`,` or `)`"));
        }
        Ok(WindowClause { shape, retention_ms, grace_ms, span: self.since(start) })
    }

    fn window_shape(&mut self) -> SqlResult<WindowShape> {
        if self.eat("SESSION") {
            self.expect("(")?;
            return Ok(WindowShape::Session { gap_ms: self.duration()? });
        }
        let hopping = self.eat("HOPPING");
        if !hopping && !self.eat("TUMBLING") {
            return Err(self.expected("TUMBLING, HOPPING or SESSION"));
        }
        self.expect("(")?;
        self.expect("SIZE")?;
        let size = self.period()?;
        let mut advance = size;
        if hopping {
            self.expect(", ADVANCE BY")?;
            advance = self.period()?;
        }
        Ok(WindowShape::Time { size, advance, offset_ms: None, zone: None })
    }

    fn period(&mut self) -> SqlResult<Period> {
        let period = match self.syntax(1) {
            "WEEK" | "WEEKS" => Period::Weeks,
            "MONTH" | "MONTHS" => Period::Months,
            _ => return self.duration().map(Period::Millis),
        };
        let count = self.count("a whole number")?;
        self.advance();
        Ok(period(count))
    }

    /// A count and its unit, in milliseconds.
    pub(super) fn duration(&mut self) -> SqlResult<i64> {
        let start = self.peek().span;
        let count: i64 = self.count("a whole number and a unit, such as 5 MINUTES")?;
        let Some(unit) = interval_unit(self.syntax(0)) else {
            self.tried.extend(["MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS"]);
            return Err(self.expected("MILLISECONDS, SECONDS, MINUTES, HOURS or DAYS"));
        };
        self.advance();
        let ms = count.checked_mul(unit.millis());
        ms.ok_or_else(|| SqlError::new("this duration is too long", self.since(start)))
    }
}
