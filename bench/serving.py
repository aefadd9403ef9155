#!/usr/bin/env python3
"""Check the speed targets of the prompt cache, of parallel streams and of the server.

    bench/serving.py cache streams server

The models have real shapes and random weights. A missed target gives exit status 1.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import programs
import served_streams
import toolchain
import workload
from scaling_rig import Rig
from toolchain import ROOT

# isort: split
import synth  # workload has put its folder on the path

Figure = tuple[str, float, str, bool]  # what, its value, its target, whether that is met

STREAMS, ROUNDS = 8, 3


def at_least(what: str, value: float, target: float) -> Figure:
    return what, value, f"{target} or more", value >= target


def noted(what: str, value: float) -> Figure:
    return what, value, "", True


def output(*command: object) -> str:
    return subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout


def bench(args: argparse.Namespace, *words: object) -> Any:
    return json.loads(output(args.trit, "bench", *words, "--device", "cpu", "-t", args.threads, "-o", "json"))


def cache(args: argparse.Namespace) -> Iterator[Figure]:
    published = json.loads((ROOT / "tests/data/cache-workloads.json").read_text())["workloads"]
    results = bench(args, workload.model_file(args.models, "qwen2.5-1.5b", "Q8_0"), "--cache")
    for ours, theirs in zip(results, published, strict=False):
        yield at_least(f"{ours['workload']}: live ratio", ours["live_ratio"], theirs["published_live_ratio"])


def peer_streams(args: argparse.Namespace, packing: str) -> float:
    binary = args.llama_batched_bench or toolchain.build_llama("llama-batched-bench")
    model = workload.model_file(args.models, "bonsai2-2b", packing)
    words = ["-c", 2048, "-t", args.threads, "-npp", 1, "-ntg", 16, "-npl", STREAMS, "--output-format", "jsonl"]
    return float(json.loads(output(binary, "-m", model, *words).strip().splitlines()[-1])["speed_tg"])


def streams(args: argparse.Namespace) -> Iterator[Figure]:
    limits, model = toolchain.build_limits(), workload.model_file(args.models, "bonsai2-2b", "PQ2_0")
    shape = synth.SHAPES["bonsai2-2b"]
    macs = workload.macs_per_token("bonsai2-2b") + shape["n_vocab"] * shape["n_embd"]  # each row has logits
    rounds = []
    for _ in range(ROUNDS):
        peer = max(peer_streams(args, packing) for packing in ("Q2_0", "TQ2_0"))
        before = programs.measure_ceilings(limits, args.threads)[1]
        ours = bench(args, model, "-p", 0, "-n", 32, "-np", STREAMS, "-r", 1)[0]["avg_ts"]
        peak = (before.int8_gmacs + programs.measure_ceilings(limits, args.threads)[1].int8_gmacs) / 2
        rounds.append((ours, peer, ours / peer, ours * macs / 1e9 / peak))
    ours, peer, ratio, share = map(median, zip(*rounds, strict=True))
    yield noted("eight streams: tokens a second", ours)
    yield noted("llama.cpp's eight", peer)
    yield at_least("ratio to llama.cpp", ratio, 2)
    yield at_least("share of the int8 peak", share, 0.5)


def server(args: argparse.Namespace) -> Iterator[Figure]:
    model, tokens = workload.model_file(args.models, "bonsai2-2b", "PQ2_0"), 128
    words = [model, "-t", args.threads, "--spec", "off", "-np"]
    shares, slowdowns = [], []
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(args.trit, Path(folder))
        for _ in range(ROUNDS + 2):
            direct = bench(args, model, "-p", 0, "-n", tokens, "-np", STREAMS, "-r", 1)[0]["avg_ts"]
            with rig.serve(*words, STREAMS) as served:
                served_streams.rate(served, STREAMS, 1)  # The benchmark warms up too.
                shares.append(served_streams.rate(served, STREAMS, tokens) / direct)
            with rig.serve(*words, 1) as served:
                served_streams.rate(served, 1, 1)
                alone = served_streams.rate(served, 1, tokens)
                slowdowns.append(served_streams.rate(served, 1, tokens, queued=64) / alone)
    yield at_least("eight served streams: share of trit bench", median(shares), 0.95)
    yield at_least("a stream before 64 queued prompts: share of alone", median(slowdowns), 0.9)


def main() -> None:
    checks = {"cache": cache, "streams": streams, "server": server}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=checks)
    parser.add_argument("--trit", type=Path, default=ROOT / "build/trit")
    parser.add_argument("--models", type=Path, default=ROOT / "build/bench-models", help="missing ones are written")
    parser.add_argument("--llama-batched-bench", type=Path, help="default: the pinned llama.cpp's, built once")
    parser.add_argument("--threads", type=int, default=toolchain.usable_cpus())
    args = parser.parse_args()
    missed = False
    for what, value, target, met in (figure for name in args.checks for figure in checks[name](args)):
        print(f"{what:50} {value:9.2f}  {target}{'' if met else ': missed'}", flush=True)
        missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
