"""A run as an SVG bar chart: prefill beside decode, one group of bars per file.

Speeds span two orders of magnitude, so a bar's length is its share of the machine's limit for trit's file.
"""

from dataclasses import dataclass
from html import escape

import summary
import table
from cases import DECODE, PREFILL, TRIT
from results import Run
from summary import Rival, Row

LABELS, PANEL, GUTTER, MARGIN = 150, 290, 55, 20  # widths, in pixels
TOP, BAR, GAP = 104, 13, 14  # heights
WIDTH = 2 * MARGIN + LABELS + 2 * (PANEL + GUTTER)
PANELS = {PREFILL: "Prefill: share of the int8 peak", DECODE: "Decode: share of read bandwidth"}
COLOURS = ("#0b62c4", "#8c959f", "#e39a2d", "#3f9e7a", "#a770c9")  # trit's comes first
INK, FAINT, RULE = "#1f2328", "#656d76", "#e1e4e8"


@dataclass(frozen=True)
class Bar:
    program: str
    speed: float
    share: float


def bars(row: Row) -> list[Bar]:
    if row.speed is None or row.share is None:
        return []
    rivals = ((name, r) for name, r in row.rivals.items() if isinstance(r, Rival))
    return [
        Bar(TRIT, row.speed, row.share),
        *(Bar(name, r.speed, row.share / r.ratio) for name, r in rivals if r.ratio),
    ]


def text(x: float, y: float, words: str, colour: str = INK, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" fill="{colour}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" fill="{colour}"/>'


def panel_left(phase: str) -> int:
    return MARGIN + LABELS + list(PANELS).index(phase) * (PANEL + GUTTER)


def heading(run: Run, colours: dict[str, str]) -> list[str]:
    parts = [
        text(
            MARGIN, 30, "Tokens per second, drawn against the machine's limit", style='font-size="16" font-weight="600"'
        ),
        text(MARGIN, 49, table.machine(run), FAINT),
    ]
    x = WIDTH - MARGIN - sum(30 + 7 * len(name) for name in colours)
    for name, colour in colours.items():
        parts += [box(x, 39, 11, 11, colour), text(x + 16, 49, name)]
        x += 30 + 7 * len(name)
    return parts


def axes(scale: float, bottom: float) -> list[str]:
    parts = []
    for phase, title in PANELS.items():
        parts.append(text(panel_left(phase), TOP - 20, title, style='font-weight="600"'))
        for share in (0, 0.25, 0.5, 0.75, 1):
            x = panel_left(phase) + share * scale
            parts.append(box(x - 0.5, TOP - 8, 1, bottom - TOP + 8, RULE))
            parts.append(text(x, bottom + 15, table.percent(share), FAINT, 'text-anchor="middle" font-size="11"'))
    return parts


def group(rows: list[Row], top: float, scale: float, colours: dict[str, str]) -> list[str]:
    first = rows[0]
    detail = first.packing + (f", depth {first.case.depth}" if first.case.depth else "")
    parts = [text(MARGIN, top + 10, first.case.model), text(MARGIN, top + 24, detail, FAINT, 'font-size="11"')]
    for row in rows:
        for i, bar in enumerate(bars(row)):
            x, y, length = panel_left(row.phase), top + i * BAR, bar.share * scale
            style = 'font-size="11"' + (' font-weight="600"' if bar.program == TRIT else "")
            parts.append(box(x, y, length, BAR - 2, colours[bar.program]))
            parts.append(text(x + length + 5, y + BAR - 3, table.figure(bar.speed), style=style))
    return parts


def svg(run: Run) -> str:
    """Leaves out the cases that have no peer by design."""
    rows = [row for row in summary.rows(run) if row.case.peer_packings and bars(row)]
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row.case.name, row.packing), []).append(row)
    colours = {name: COLOURS[i % len(COLOURS)] for i, name in enumerate([TRIT, *summary.peer_names(run)])}
    scale = PANEL / max([1, *(bar.share for row in rows for bar in bars(row))])  # table look-ups can pass the peak
    body, y = [], TOP
    for members in groups.values():
        body += group(members, y, scale, colours)
        y += BAR * max(2, *(len(bars(row)) for row in members)) + GAP
    bottom = y - GAP // 2
    height = bottom + 32
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="Helvetica, Arial, sans-serif" font-size="12">',
        box(0, 0, WIDTH, height, "#ffffff"),
        *heading(run, colours),
        *axes(scale, bottom),
        *body,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
