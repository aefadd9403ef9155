#!/usr/bin/env python3
"""Measure how trit's cost grows with each kind of input, and what a refusal costs.

Each kind is tried at a usual size, at ten times that, and past its limit. The run fails if time or memory
grows by more than its kind allows, or if a refusal is slow or does not name its cause.
A prompt that is one word costs 15 to 27 times as much at ten times the size, and so fails in some runs.

The models have one narrow layer of random weights, so the figures show trit's own work. A request counts what
a new server spends on it, a command its whole process, and the page Chromium's main thread and JavaScript heap.
It needs Linux and GNU time.
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import scaling_page  # noqa: F401 (adds its inputs)
from results import BenchError
from scaling_inputs import INPUTS, MIB, Input
from scaling_rig import Cost, Rig
from toolchain import ROOT

FACTOR, SLOWEST_REFUSAL = 10, 1.0  # seconds
GROWTH = 20  # the most by which ten times the input may multiply the cost
NOISE = Cost(0.002, MIB)  # growth is reckoned from no less than this


def best(rig: Rig, kind: Input, size: int, repetitions: int) -> Cost:
    costs = [kind.measure(rig, size) for _ in range(repetitions)]
    return Cost(min(c.seconds for c in costs), min(c.bytes for c in costs), costs[0].refusal)


def misses(kind: Input, small: Cost, large: Cost, past: Cost | None) -> list[str]:
    checks = {
        f"refused: {small.refusal or large.refusal}": small.refusal or large.refusal,
        "time grows too fast": large.seconds > GROWTH * max(small.seconds, NOISE.seconds),
        "memory grows too fast": large.bytes > GROWTH * max(small.bytes, NOISE.bytes),
    }
    if past:
        checks["the refusal is slow"] = past.seconds > SLOWEST_REFUSAL
        checks[f"no refusal for {kind.cause!r}: {past.refusal}"] = kind.cause not in past.refusal
    return [miss for miss, happened in checks.items() if happened]


def row(kind: Input, size: int, small: Cost, large: Cost, past: Cost | None) -> str:
    cells = [kind.name, f"{size:,} {kind.unit}".strip()]
    cells += [f"{1000 * cost.seconds:,.0f}" for cost in (small, large)]
    cells += [f"{cost.bytes / MIB:,.1f}" for cost in (small, large)]
    cells += [f"{kind.past:,}", f"{1000 * past.seconds:,.0f}"] if past else ["", ""]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression that picks inputs by name")
    parser.add_argument("--trit", type=Path, default=ROOT / "build/trit")
    parser.add_argument("-r", type=int, default=3, help="repetitions, of which the cheapest counts")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    args = parser.parse_args()
    kinds = [kind for kind in INPUTS if re.search(args.pattern, kind.name, re.IGNORECASE)]
    if not kinds:
        raise BenchError(f"no input's name matches {args.pattern!r}")
    print("| Input | Usual | ms | ms at 10x | MiB | MiB at 10x | Refused at | in ms |\n|---|" + "--:|" * 7)
    failed = False
    for kind in kinds:
        with tempfile.TemporaryDirectory() as folder:
            rig, size = Rig(args.trit, Path(folder)), max(1, round(kind.usual * args.scale))
            small, large = (best(rig, kind, n, args.r) for n in (size, FACTOR * size))
            past = kind.measure(rig, kind.past) if kind.past else None
        print(row(kind, size, small, large, past), flush=True)
        for miss in misses(kind, small, large, past):
            print(f"{kind.name}: {miss}", file=sys.stderr)
            failed = True
    sys.exit(failed)


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        sys.exit(f"scaling.py: {error}")
