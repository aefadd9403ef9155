"""Raw measurements, as they are saved, loaded and merged. They hold no paths."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


class BenchError(Exception):
    """A failure that is reported in one line."""


@dataclass(frozen=True)
class Ceilings:
    read_gbs: float
    int8_gmacs: float


@dataclass
class Timing:
    """One program's turn at one phase of one file, with one choice of settings."""

    program: str
    packing: str
    phase: str
    samples: list[float]  # tokens per second, one per repetition; empty if it did not run
    settings: str = ""
    failure: str = ""  # why it did not run
    ceilings: list[Ceilings] = field(default_factory=list)  # just before and after trit's turn


@dataclass
class Round:
    """Every program's turn at a case. Speeds are compared only within a round."""

    case: str
    versions: dict[str, str]
    timings: list[Timing]


@dataclass
class Run:
    cpu: str
    isa: str  # of the int8 peak
    threads: int
    rounds: list[Round] = field(default_factory=list)


def save(run: Run, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(asdict(run), indent=1) + "\n")


def load(path: Path) -> Run:
    try:
        raw = json.loads(path.read_bytes())
        rounds = []
        for saved in raw["rounds"]:
            timings = [Timing(**t | {"ceilings": [Ceilings(**c) for c in t["ceilings"]]}) for t in saved["timings"]]
            rounds.append(Round(saved["case"], saved["versions"], timings))
        return Run(raw["cpu"], raw["isa"], raw["threads"], rounds)
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path}: not a saved run ({error!r})") from error


def merge(runs: list[Run]) -> Run:
    """Pools the rounds. Refuses to pool different machines, or one case under different versions."""
    machines = sorted({f"{run.cpu} ({run.isa}, {run.threads} threads)" for run in runs})
    if len(machines) > 1:
        raise BenchError(f"cannot merge runs of {' and '.join(machines)}; render them one at a time")
    rounds = [turn for run in runs for turn in run.rounds]
    seen: dict[tuple[str, str], str] = {}
    for turn in rounds:
        for program, version in turn.versions.items():
            if (first := seen.setdefault((turn.case, program), version)) != version:
                raise BenchError(f"cannot merge case {turn.case}: it ran on {program} {first} and on {version}")
    return Run(runs[0].cpu, runs[0].isa, runs[0].threads, rounds)
