//! The progress bar: one line of standard error, redrawn in place.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use chrono::DateTime;
use console::{Term, truncate_str};

use super::summary::{count, grouped};
use crate::run::{Progress, Run};
use crate::time::Millis;

/// A run shorter than this shows no bar.
const INTERVAL: Duration = Duration::from_millis(250);

const CELLS: usize = 16;

/// Erases itself when dropped.
pub(super) struct Bar {
    started: Instant,
    drawn: Option<Instant>,
}

impl Bar {
    pub fn new() -> Self {
        Self { started: Instant::now(), drawn: None }
    }

    pub fn show(&mut self, progress: Progress) {
        if self.drawn.unwrap_or(self.started).elapsed() >= INTERVAL {
            self.drawn = Some(Instant::now());
            let width = usize::from(Term::stderr().size().1).saturating_sub(1);
            draw(&truncate_str(&line(progress, self.started.elapsed()), width, "…"));
        }
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        if self.drawn.is_some() {
            erase();
        }
    }
}

/// Gives `run` a bar, if standard error is a terminal.
pub(super) fn start(run: &mut Run) {
    let mut bar = stderr().is_terminal().then(Bar::new);
    run.observe_progress(Some(Box::new(move |at| bar.iter_mut().for_each(|bar| bar.show(at)))));
}

pub(super) fn end(run: &mut Run) {
    run.observe_progress(None);
}

pub(super) fn erase() {
    if stderr().is_terminal() {
        draw("");
    }
}

fn draw(line: &str) {
    // Progress is not worth failing a run for.
    stderr().write_all(format!("\r{line}\x1b[K").as_bytes()).ok();
}

fn line(progress: Progress, elapsed: Duration) -> String {
    let seconds = elapsed.as_secs_f64();
    let mut parts = vec![match progress.fraction.filter(|fraction| *fraction > 0.0) {
        Some(fraction) => {
            let done = fraction.min(1.0);
            let filled = (done * CELLS as f64) as usize;
            let left = Millis((seconds * (1.0 - done) / done).ceil().min(1e9) as i64 * 1000);
            let cells = "█".repeat(filled) + &"░".repeat(CELLS - filled);
            format!("{cells} {:.0}%  {left} left", (done * 100.0).floor())
        }
        None => count(progress.rows, "row"),
    }];
    parts.push(format!("{} rows/s", grouped((progress.rows as f64 / seconds) as u64)));
    let stream_time = progress.stream_time.and_then(DateTime::from_timestamp_millis);
    parts.extend(stream_time.map(|time| time.format("at %Y-%m-%d %H:%M:%S").to_string()));
    parts.join("  ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_time_left_rate_and_stream_time() {
        let progress = Progress { rows: 60_000, fraction: Some(0.25), stream_time: Some(61_000) };
        assert_eq!(
            line(progress, Duration::from_secs(30)),
            "████░░░░░░░░░░░░ 25%  1m 30s left  2,000 rows/s  at 1970-01-01 00:01:01"
        );
    }
}
