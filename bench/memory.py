#!/usr/bin/env python3
"""Check the peak memory of a 27B model that holds a long context.

The models have the real shapes and random weights, and `trit bench -d` fills their caches directly.
It needs 11 GiB of free memory, and 10 GB of disk for the models.
"""

import argparse
import os
import sys
from pathlib import Path

import workload
from toolchain import ROOT

GIB = 2**30
KV_BYTES_PER_TOKEN = {"f16": 64 * 1024, "q4_0": 18 * 1024}
# model, packing, tokens, KV type, limit in GiB
TARGETS = [
    ("bonsai-27b", "Q1_0", 100_000, "f16", 10.3),
    ("bonsai-27b", "Q1_0", 100_000, "q4_0", 6.0),
    ("bonsai-27b", "Q1_0", 262_144, "q4_0", 9.0),
    ("bonsai2-27b", "PTQ1_0", 262_144, "q4_0", 10.5),
]


def peak_bytes(trit: Path, model: Path, tokens: int, kind: str) -> int:
    """The peak resident set of a run that decodes at the end of the tokens. bench wants room for two of its own."""
    command = [str(trit), "bench", str(model), "-p", "0", "-n", "1", "-r", "1", "-d", str(tokens - 2)]
    command += ["-ctk", kind, "-ctv", kind, "--device", "cpu"]
    quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    _, status, usage = os.wait4(os.posix_spawn(trit, command, os.environ, file_actions=quiet), 0)
    if status:
        raise SystemExit(f"failed: {' '.join(command)}")
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trit", type=Path, default=ROOT / "build/trit")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench-models", help="missing ones are written")
    args = parser.parse_args()
    print("| Model | Tokens | KV | Peak, GiB | Target |\n|---|---|---|---|---|")
    missed = False
    for model, packing, tokens, kind, limit in TARGETS:
        peak = peak_bytes(args.trit, workload.model_file(args.models, model, packing), tokens, kind)
        cache = tokens * KV_BYTES_PER_TOKEN[kind]
        if peak < workload.bytes_per_token(model, packing) + cache:
            raise SystemExit(f"{model}: {peak / GIB:.2f} GiB is less than its weights and cache: was some swapped out?")
        verdict = "" if peak < limit * GIB else ": missed"
        missed |= bool(verdict)
        print(f"| {model} {packing} | {tokens:,} | {kind} | {peak / GIB:.2f} | {limit}{verdict} |", flush=True)
    sys.exit(missed)


if __name__ == "__main__":
    main()
