//! The page's charts, as inline SVG. They hold only numbers and durations, never the user's text.

use itertools::Itertools;

use super::page::escape;
use super::tables::{band_name, rough, share};
use crate::cli::grid::time;
use crate::cli::summary::{count, grouped};
use crate::time::{DAY_MS, Millis};
use crate::workbench::lateness::{Candidate, LADDER, OperatorLateness};

const LEFT: f64 = 64.0;
const TOP: f64 = 22.0;

/// The size of a chart that takes half of the page's width.
const HALF: (f64, f64) = (500.0, 250.0);

#[derive(Default)]
struct Svg(String);

impl Svg {
    fn text(&mut self, (x, y): (f64, f64), anchor: &str, text: &str) {
        self.0 += &format!(
            r#"<text x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{}</text>"#,
            escape(text)
        );
    }

    fn line(&mut self, class: &str, (x1, y1): (f64, f64), (x2, y2): (f64, f64)) {
        self.0 += &format!(r#"<path class="{class}" d="M{x1:.1} {y1:.1}L{x2:.1} {y2:.1}"/>"#);
    }

    /// Stands on `base`. However few its rows, it can be seen.
    fn bar(&mut self, class: &str, (x, base): (f64, f64), (width, height): (f64, f64), tip: &str) {
        let (y, height, tip) = (base - height.max(1.5), height.max(1.5), escape(tip));
        self.0 += &format!(
            r#"<rect class="{class}" x="{x:.1}" y="{y:.1}" width="{width:.1}" height="{height:.1}"><title>{tip}</title></rect>"#
        );
    }

    fn dot(&mut self, (x, y): (f64, f64), tip: &str) {
        self.0 += &format!(
            r#"<circle cx="{x:.1}" cy="{y:.1}" r="4"><title>{}</title></circle>"#,
            escape(tip)
        );
    }

    fn finish(self, (width, height): (f64, f64), label: &str) -> String {
        format!(
            r#"<svg viewBox="0 0 {width} {height}" role="img" aria-label="{label}">{}</svg>"#,
            self.0
        )
    }
}

pub(super) fn histogram(operator: &OperatorLateness) -> String {
    let (mut svg, bands, base) = (Svg::default(), &operator.histogram, HALF.1 - 28.0);
    let most = bands.iter().map(|band| band.rows).max().unwrap_or(0).max(1);
    let step = HALF.0 / bands.len().max(5) as f64;
    for (index, band) in bands.iter().enumerate() {
        let (x, height) = (index as f64 * step, (base - TOP) * band.rows as f64 / most as f64);
        let (name, share) = (band_name(band), share(band.rows, operator.as_written.rows));
        if band.rows > 0 {
            let class = if band.above_ms.is_none() { "prompt" } else { "behind" };
            let tip = format!("{name}: {}, {share}", count(band.rows, "row"));
            svg.bar(class, (x + 3.0, base), (step - 6.0, height), &tip);
            svg.text((x + step / 2.0, base - height - 6.0), "middle", &brief(band.rows));
        }
        let lowered = if bands.len() > 10 && index % 2 == 1 { 11.0 } else { 0.0 };
        svg.text((x + step / 2.0, base + 15.0 + lowered), "middle", &name);
    }
    svg.line("axis", (0.0, base), (HALF.0, base));
    svg.finish(HALF, "Rows by how far behind stream time they arrive")
}

/// Late rows by grace. Both axes are logarithmic, with a place for zero.
pub(super) fn curve(operator: &OperatorLateness) -> String {
    let (mut svg, base, right) = (Svg::default(), HALF.1 - 28.0, HALF.0 - 16.0);
    let points = operator.curve.iter().filter(|point| point.grace_ms < i64::MAX).collect_vec();
    let dropping = points.iter().rposition(|point| point.late > 0).map_or(0, |last| last + 1);
    let longest = points.get(dropping).or(points.last()).map_or(1, |point| point.grace_ms).max(1);
    let (longest, most) =
        (longest as f64 * 1.5, points.iter().map(|point| point.late).max().unwrap_or(0));
    let x = |grace: i64| {
        LEFT + (right - LEFT) * (grace as f64 * 300.0 / longest).ln_1p() / 300f64.ln_1p()
    };
    let y = |late: u64| base - (base - TOP) * (late as f64).ln_1p() / (most.max(1) as f64).ln_1p();
    for late in [0]
        .into_iter()
        .chain((0..19).map(|power| 10u64.pow(power)).take_while(|&late| late <= most))
    {
        svg.line(if late == 0 { "axis" } else { "grid" }, (LEFT, y(late)), (right, y(late)));
        svg.text((LEFT - 8.0, y(late) + 4.0), "end", &brief(late));
    }
    let mut taken = f64::MIN;
    for grace in LADDER.into_iter().filter(|&grace| grace as f64 <= longest) {
        if x(grace) - taken > 30.0 {
            taken = x(grace);
            svg.line("axis", (taken, base), (taken, base + 4.0));
            svg.text((taken, base + 16.0), "middle", &Millis(grace).to_string());
        }
    }
    let is_shown = |point: &&Candidate| point.grace_ms as f64 <= longest;
    let mut line = points
        .into_iter()
        .filter(is_shown)
        .map(|point| format!("{:.1},{:.1}", x(point.grace_ms), y(point.late)));
    svg.0 += &format!(r#"<polyline points="{}"/>"#, line.join(" "));
    if is_shown(&&operator.as_written) {
        let at = x(operator.as_written.grace_ms);
        svg.line("written", (at, TOP - 6.0), (at, base));
        svg.text((at.min(right - 16.0), TOP - 10.0), "middle", "as written");
    }
    for point in operator.candidates.iter().filter(is_shown) {
        let tip = format!("{}: {} late", Millis(point.grace_ms), grouped(point.late));
        svg.dot((x(point.grace_ms), y(point.late)), &tip);
    }
    svg.finish(HALF, "Late rows by grace period")
}

/// A strip for each candidate, all on one scale.
pub(super) fn timelines(operator: &OperatorLateness) -> String {
    const STRIP: f64 = 46.0;
    let (mut svg, width, (start, end)) = (Svg::default(), 2.0 * HALF.0 + 32.0, operator.axis);
    let (left, right) = (LEFT + 16.0, width - 80.0);
    let most = operator
        .candidates
        .iter()
        .flat_map(|each| &each.timeline)
        .max()
        .map_or(1, |&most| most.max(1));
    let mut base = 0.0;
    for Candidate { grace_ms, late, timeline, .. } in &operator.candidates {
        base += STRIP;
        let step = (right - left) / timeline.len() as f64;
        for (period, &late) in timeline.iter().enumerate().filter(|(_, late)| **late > 0) {
            let from = start + (end - start) / timeline.len() as i64 * period as i64;
            let tip = format!("{} late from about {}", grouped(late), time(from - from % 1000));
            let height = (STRIP - 8.0) * late as f64 / most as f64;
            svg.bar("late", (left + period as f64 * step, base), (step - 1.0, height), &tip);
        }
        svg.line("axis", (left, base), (right, base));
        svg.text((left - 10.0, base - 2.0), "end", &rough(*grace_ms));
        svg.text((right + 10.0, base - 2.0), "start", &format!("{} late", brief(*late)));
    }
    let (length, longest) = ((end - start).max(1), LADDER[LADDER.len() - 1]);
    let step = LADDER.into_iter().find(|&step| step > length / 8);
    let step = step.unwrap_or((length / 8 / longest + 1) * longest);
    for at in (start / step..=end / step).map(|steps| steps * step).filter(|&at| at >= start) {
        let x = left + (right - left) * (at - start) as f64 / length as f64;
        let label = time(at);
        let unsaid = if step % DAY_MS == 0 {
            " 00:00:00"
        } else if step % 60_000 == 0 {
            ":00"
        } else {
            ""
        };
        let label = label.strip_suffix(unsaid).unwrap_or(&label);
        let (day, clock) = label.split_once(' ').unwrap_or((label, ""));
        svg.line("axis", (x, base), (x, base + 4.0));
        svg.text((x, base + 18.0), "middle", day);
        svg.text((x, base + 32.0), "middle", clock);
    }
    svg.finish((width, base + 36.0), "Late rows over time, for each grace period")
}

fn brief(rows: u64) -> String {
    match rows {
        ..100_000 => grouped(rows),
        100_000..10_000_000 => format!("{}k", grouped(rows / 1000)),
        _ => format!("{}M", grouped(rows / 1_000_000)),
    }
}
