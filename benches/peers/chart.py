#!/usr/bin/env python3
"""Draw the figures of `run.py --json` as an SVG bar chart, on standard output."""

import argparse
import json
from pathlib import Path

ENGINES = {
    "rowtime": ("rowtime", "#d55e00"),
    "duckdb": ("DuckDB", "#33608c"),
    "polars": ("Polars", "#6aa5d1"),
    "datafusion": ("DataFusion", "#a9b7c4"),
    "kafka-streams": ("Kafka Streams", "#444444"),
    "flink": ("Flink", "#00845f"),
    "flink-batch": ("Flink, batch", "#7cc4ac"),
}
WIDTH, LABELS, LONGEST_BAR, BAR, GAP, TOP = 800, 170, 470, 13, 12, 62


def text(x: float, y: float, words: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {attributes}>{words}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def draw(jobs: dict[str, dict]) -> str:
    """Each job has its own scale, on which its fastest engine fills the width."""
    title = "Millions of input rows a second (longer is faster; each job has its own scale)"
    shapes = [text(12, 22, title, 'font-size="14" font-weight="bold"')]
    x = 12
    for engine, (label, colour) in ENGINES.items():
        if any(engine in job["engines"] for job in jobs.values()):
            shapes += [box(x, 34, BAR - 2, colour), text(x + BAR + 2, 44, label)]
            x += 7 * len(label) + 2 * BAR + 4
    y = TOP
    for name, job in jobs.items():
        rates = {e: job["input_rows"] / job["engines"][e]["seconds"] / 1e6 for e in ENGINES if e in job["engines"]}
        shapes.append(text(LABELS - 8, y + len(rates) * BAR / 2 + 3, name, 'text-anchor="end" font-size="13"'))
        for engine, rate in rates.items():
            length, caption = LONGEST_BAR * rate / max(rates.values()), f"{rate:.3g}"
            if engine == "rowtime" and job["speedup"]:
                caption += f' <tspan font-weight="bold">({job["speedup"]:.1f}× best peer)</tspan>'
            shapes += [box(LABELS, y, length, ENGINES[engine][1]), text(LABELS + length + 5, y + BAR - 3, caption)]
            y += BAR
        y += GAP
    frame = f'xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y}" width="{WIDTH}" height="{y}"'
    opening = f'<svg {frame} role="img" font-family="sans-serif" font-size="11" fill="#222">'
    background = f'<rect width="{WIDTH}" height="{y}" fill="white"/>'
    return "\n".join([opening, f"<title>{title}</title>", background, *shapes, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, nargs="+", help="where several hold a job, the last one counts")
    paths = parser.parse_args().figures
    print(draw({name: job for path in paths for name, job in json.loads(path.read_text())["jobs"].items()}))


if __name__ == "__main__":
    main()
