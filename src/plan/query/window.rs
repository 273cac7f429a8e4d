//! The WINDOW clause: its shape, grace period and retention.

use chrono_tz::{TZ_VARIANTS, Tz};

use super::Planner;
use crate::operators::StreamTime;
use crate::plan::logical::{Over, Window, Windows};
use crate::record::WindowKind;
use crate::sql::ast::{Period, WindowClause, WindowShape};
use crate::sql::{Span, SqlError, SqlResult};
use crate::time::{DAY_MS, DEFAULT_GRACE_MS, Length, Millis, TimeWindows};

impl Planner<'_, '_> {
    /// `rollup` says that the input is itself a windowed table.
    pub(super) fn windows(
        &mut self,
        clause: &WindowClause,
        rollup: bool,
        is_final: bool,
    ) -> SqlResult<(Over, Window)> {
        let (mut windows, kind, length_ms) = self.shape(clause)?;
        let spare_ms = clause.retention_ms.map(|retention_ms| retention_ms - length_ms);
        if spare_ms.is_some_and(|spare_ms| spare_ms < clause.grace_ms.unwrap_or(0)) {
            let least = Millis(length_ms.saturating_add(clause.grace_ms.unwrap_or(0)));
            return Err(SqlError::new(
                "RETENTION is shorter than the window and its grace",
                clause.span,
            )
            .with_help(format!("make it at least {least}, or leave it out")));
        }
        if clause.grace_ms.is_none()
            && !is_final
            && clause.retention_ms.is_some_and(|ms| ms < DAY_MS)
        {
            self.context.beyond("a RETENTION under 24 hours needs a GRACE PERIOD", clause.span);
        }
        // The inner windows of a rollup have already waited for late rows.
        let unwritten_ms =
            if rollup { 0 } else { DEFAULT_GRACE_MS.min(spare_ms.unwrap_or(i64::MAX)) };
        let grace_ms = self.context.options.grace_ms.or(clause.grace_ms).unwrap_or(unwritten_ms);

        let mut open_ms = grace_ms;
        if let Windows::Session { gap_ms, retention_ms } = &mut windows {
            open_ms = grace_ms.saturating_add(*gap_ms);
            *retention_ms = clause.retention_ms.filter(|&ms| ms > open_ms && !is_final);
            open_ms = retention_ms.unwrap_or(open_ms);
        }
        let stream_time = if rollup { StreamTime::Ticks } else { StreamTime::Rows };
        // A rollup's rows come out of order, by more than its own grace period.
        let open_ms = (!rollup).then_some(open_ms);
        let window = Window { kind, bounds: self.graph.bounds(), open_ms };
        Ok((Over::Windows { windows, grace_ms, stream_time }, window))
    }

    /// Also gives the size, or a session's gap.
    fn shape(&mut self, clause: &WindowClause) -> SqlResult<(Windows, WindowKind, i64)> {
        match clause.shape {
            WindowShape::Session { gap_ms: 0 } => {
                Err(SqlError::new("a session's gap must be above zero", clause.span))
            }
            WindowShape::Session { gap_ms } => {
                Ok((Windows::Session { gap_ms, retention_ms: None }, WindowKind::Session, gap_ms))
            }
            WindowShape::Time { size, advance, offset_ms, ref zone } => {
                let zone = zone.as_ref().map(|(name, span)| time_zone(name, *span)).transpose()?;
                let windows = TimeWindows::try_new(
                    length(size),
                    length(advance),
                    offset_ms.unwrap_or(0),
                    zone,
                )
                .map_err(|message| SqlError::new(message, clause.span))?;
                let size_ms = match (size, advance, zone) {
                    (Period::Millis(size_ms), Period::Millis(_), None) => Some(size_ms),
                    _ => None,
                };
                if size_ms.is_none() || offset_ms.is_some() {
                    let message = "windows have no TIME ZONE, OFFSET, WEEK or MONTH";
                    self.context.beyond(message, clause.span);
                }
                let length_ms = windows.longest_ms() - if zone.is_some() { DAY_MS } else { 0 };
                Ok((Windows::Time(windows), WindowKind::Time { size_ms }, length_ms))
            }
        }
    }
}

fn length(period: Period) -> Length {
    match period {
        Period::Millis(ms) => Length::Millis(ms),
        Period::Weeks(weeks) => Length::Weeks(weeks),
        Period::Months(months) => Length::Months(months),
    }
}

fn time_zone(name: &str, span: Span) -> SqlResult<Tz> {
    name.parse().map_err(|_| {
        SqlError::new(format!("unknown time zone '{name}'"), span)
            .with_help("use a name such as 'America/Denver', or OFFSET for a fixed shift")
            .suggest(name, TZ_VARIANTS.iter().map(|zone| zone.name()))
    })
}
