"""Draws the ratios of a race as a bar chart: chart.py RACE.json > CHART.svg"""

from __future__ import annotations

import json
import math
import sys
from pathlib import Path
from typing import Any

LEFT, WIDTH, TOP, ROW = 140, 520, 56, 28
COLOURS = {"cache": "#1f6fb2", "memory": "#e08a2e"}


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, size: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="11" fill="{COLOURS[size]}"/>'


def draw(rows: list[dict[str, Any]]) -> str:
    names = list(dict.fromkeys(row["workload"] for row in rows))
    limit = math.ceil(max(row["ratio"] for row in rows))
    scale, bottom = WIDTH / limit, TOP + ROW * len(names)
    parts = ['<rect width="100%" height="100%" fill="white"/>', text(LEFT, 20, "The fastest peer's time / pw's time")]
    for number, size in enumerate(COLOURS):
        parts += [bar(LEFT + 100 * number, 30, 11, size), text(LEFT + 100 * number + 16, 40, f"in {size}")]
    for tick in range(limit + 1):
        x, shade = LEFT + tick * scale, "#333" if tick == 1 else "#ddd"
        parts += [
            f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="{shade}"/>',
            text(x, bottom + 16, f"{tick}×", "middle"),
        ]
    parts += [text(LEFT - 8, TOP + ROW * number + 16, name, "end") for number, name in enumerate(names)]
    for row in rows:
        y = TOP + ROW * names.index(row["workload"]) + 12 * list(COLOURS).index(row["size"])
        parts.append(bar(LEFT, y, row["ratio"] * scale, row["size"]))
    size = f'width="{LEFT + WIDTH + 24}" height="{bottom + 28}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">', *parts, "</svg>"]
    )


if __name__ == "__main__":
    print(draw(json.loads(Path(sys.argv[1]).read_text())))
