"""A run as a Markdown table, padded so that it also reads well in a terminal."""

import math

import summary
from cases import PREFILL
from results import Run
from summary import Check, Rival, Row


def figure(speed: float) -> str:
    """Three significant digits, or all of the integer part."""
    return f"{speed:.{0 if speed >= 100 else 1 if speed >= 10 else 2}f}"


def percent(share: float) -> str:
    """Rounded down, as ratios are, so that a near miss never reads as its target."""
    return f"{math.floor(share * 100 + 1e-9)}%"


def times(ratio: float) -> str:
    return f"{math.floor(ratio * 100 + 1e-9) / 100:.2f}x"


def machine(run: Run) -> str:
    return f"{run.cpu} ({run.isa}), {run.threads} thread{'s' * (run.threads != 1)}"


def rival_cell(row: Row, rival: Rival | str) -> str:
    if isinstance(rival, str):
        return rival
    packing = "" if row.case.peer_packings == (row.packing,) else f" as {rival.packing}"
    return figure(rival.speed) + packing + (f" ({times(rival.ratio)})" if rival.ratio else "")


def share_cell(row: Row) -> str:
    if row.share is None:
        return ""
    return f"{percent(row.share)} of {row.ceiling:.0f} {'GMAC/s' if row.phase == PREFILL else 'GB/s'}"


def verdict(check: Check) -> str:
    goal = percent(check.goal) if check.name == "share" else f"{check.goal:g}x {check.name}"
    return f"{goal} {'met' if check.met else 'not measured' if check.value is None else '**missed**'}"


def cells(row: Row) -> list[str]:
    ours = "failed" if row.speed is None else figure(row.speed)
    rivals = [rival_cell(row, rival) for rival in row.rivals.values()]
    return [row.title, row.test, ours, *rivals, share_cell(row), ", ".join(map(verdict, row.checks))]


def grid(header: list[str], body: list[list[str]], numeric: range) -> list[str]:
    widths = [max(3, *map(len, column)) for column in zip(header, *body, strict=True)]
    rule = ["-" * (width - 1) + (":" if i in numeric else "-") for i, width in enumerate(widths)]

    def line(texts: list[str]) -> str:
        padded = (text.rjust(widths[i]) if i in numeric else text.ljust(widths[i]) for i, text in enumerate(texts))
        return f"| {' | '.join(padded)} |"

    return [line(texts) for texts in (header, rule, *body)]


def markdown(run: Run) -> str:
    rows = summary.rows(run)
    header = ["Model", "Test", "trit", *summary.peer_names(run), "Share of the limit", "Targets"]
    checks = [check for row in rows for check in row.checks if check.value is not None]
    versions = dict.fromkeys(f"{name} {version}" for r in run.rounds for name, version in r.versions.items())
    lines = [
        *grid(header, [cells(row) for row in rows], range(2, len(header) - 1)),
        "",
        "Tokens per second; in brackets, trit's speed over that peer's.",
        f"Targets met: {sum(check.met for check in checks)} of the {len(checks)} measured.",
        f"{machine(run)}. Versions: {', '.join(versions)}.",
    ]
    return "\n".join(lines) + "\n"
