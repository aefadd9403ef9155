#!/usr/bin/env python3
"""Time trit against llama.cpp and the machine's ceilings, on files of real shapes with random weights.

    make bench
    make bench ARGS='--cases 1.7b,ternary-2b --trit-only'
    make bench ARGS='--peer "ik_llama.cpp=../ik/build/bin/llama-bench -rtr 1"'
    make bench ARGS='--load one.json two.json --markdown table.md --svg chart.svg'

The programs take turns on the same files with the same threads, and the ceilings are measured just before
and after each of trit's turns. All cases together need 37 GB of disk for their files, which are kept.
The exit status is 1 if trit or llama.cpp failed to run; a missed target is only reported.
"""

import argparse
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import chart
import programs
import results
import summary
import table
import toolchain
from cases import CASES, LLAMA, TRIT, Case
from programs import Job, Peer, Trit
from results import BenchError, Round, Run, Timing

BUILD = toolchain.ROOT / "build"


@dataclass
class Bench:
    trit: Trit
    peers: list[Peer]
    limits: Path
    folder: Path
    threads: int

    def time_trit(self, job: Job) -> list[Timing]:
        _, before = programs.measure_ceilings(self.limits, self.threads)
        timings = self.trit.time(job)
        _, after = programs.measure_ceilings(self.limits, self.threads)
        return [replace(timing, ceilings=[before, after]) for timing in timings]

    def turns(self, case: Case) -> list[tuple[Trit | Peer, Job]]:
        """File by file, so that each is read from disk once per round."""
        peer_packings = case.peer_packings if self.peers else ()
        turns: list[tuple[Trit | Peer, Job]] = []
        for packing in dict.fromkeys([*sorted(case.packings), *peer_packings]):
            job = Job(case, packing, self.folder, self.threads)
            turns += [(peer, job) for peer in self.peers if packing in peer_packings]
            if packing in case.packings:
                turns.append((self.trit, job))
        return turns

    def round(self, case: Case, number: int) -> Round:
        """Every other round runs backwards, so that a drift in the machine's speed favours nobody."""
        print(f"{case.name}, round {number + 1} of {case.rounds}", file=sys.stderr)
        timings = []
        for program, job in self.turns(case)[:: -1 if number % 2 else 1]:
            latest = program.time(job) if isinstance(program, Peer) else self.time_trit(job)
            if speeds := ", ".join(f"{t.phase} {table.figure(summary.speed(t))}" for t in latest if t.samples):
                print(f"    {latest[0].program} on {job.packing}: {speeds}", file=sys.stderr)
            timings += latest
        ran = {timing.program for timing in timings if timing.samples}
        versions = {TRIT: self.trit.version} | {peer.name: peer.version for peer in self.peers if peer.name in ran}
        return Round(case.name, versions, timings)


def measure(args: argparse.Namespace) -> Run:
    trit = Trit(args.trit.absolute())
    peers = [] if args.trit_only else [Peer(*peer) for peer in args.peer]
    if not args.trit_only:
        peers.insert(0, Peer(LLAMA, (args.llama_bench or toolchain.build_llama("llama-bench")).absolute(), []))
    bench = Bench(trit, peers, toolchain.build_limits(), args.models, args.threads)
    for case in args.cases:  # writing a file must not disturb a timing
        for _, job in bench.turns(case):
            job.file()
    isa, _ = programs.measure_ceilings(bench.limits, args.threads)
    run = Run(programs.cpu_name(), isa, args.threads)
    path = args.json or BUILD / "bench" / time.strftime("%Y%m%d-%H%M%S.json")
    for case in args.cases:
        case = replace(case, rounds=args.rounds or case.rounds, repetitions=args.repetitions or case.repetitions)
        for number in range(case.rounds):
            run.rounds.append(bench.round(case, number))
            results.save(run, path)  # an interrupted run keeps its finished rounds
    print(f"raw results: {path}", file=sys.stderr)
    return run


def positive(word: str) -> int:
    if not word.isdecimal() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"{word!r} is not a positive whole number")
    return int(word)


def case_list(names: str) -> list[Case]:
    try:
        return [CASES[name] for name in dict.fromkeys(names.lower().split(","))]
    except KeyError as error:
        raise argparse.ArgumentTypeError(f"no case {error}; choose from {', '.join(CASES)}") from error


def peer_spec(spec: str) -> tuple[str, Path, list[str]]:
    name, _, command = spec.partition("=")
    words = shlex.split(command)
    if not name or not words or name == TRIT:
        raise argparse.ArgumentTypeError(f"{spec!r} is not 'NAME=PATH [FLAGS]' with a name other than {TRIT}")
    return name, Path(words[0]).expanduser().absolute(), words[1:]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--cases", type=case_list, default=list(CASES.values()), metavar="A,B", help=f"of {', '.join(CASES)}")
    add("--rounds", type=positive, metavar="N", help="turns per program (default: 1 to 3, by case)")
    add("--repetitions", type=positive, metavar="N", help="timings per turn (default: 1, and 3 at depth)")
    add("--threads", type=positive, default=toolchain.usable_cpus(), metavar="N", help="default: every usable CPU")
    add("--models", type=Path, default=BUILD / "bench-models", metavar="DIR", help="default: build/bench-models")
    add("--trit", type=Path, default=BUILD / "trit", metavar="PATH", help="default: build/trit")
    add("--trit-only", action="store_true", help="time no peer")
    add("--llama-bench", type=Path, metavar="PATH", help="llama.cpp's (default: built once, in build/peers)")
    add(
        "--peer", type=peer_spec, action="append", default=[], metavar="'NAME=PATH [FLAGS]'", help="another llama-bench"
    )
    add("--load", type=Path, nargs="+", metavar="JSON", help="merge and render saved runs instead of timing")
    add("--json", type=Path, metavar="FILE", help="the raw results (default: a new file in build/bench)")
    add("--markdown", type=Path, metavar="FILE", help="also write the table here")
    add("--svg", type=Path, metavar="FILE", help="write a chart")
    return parser.parse_args()


def compare(args: argparse.Namespace) -> int:
    run = results.merge([results.load(path) for path in args.load]) if args.load else measure(args)
    if args.load and args.json:
        results.save(run, args.json)
    print(table.markdown(run), end="")
    for path, render in ((args.markdown, table.markdown), (args.svg, chart.svg)):
        if path:
            path.write_text(render(run))
    return any(t.failure and t.program in (TRIT, LLAMA) for r in run.rounds for t in r.timings)


if __name__ == "__main__":
    try:
        sys.exit(compare(parse_arguments()))
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
