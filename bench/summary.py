"""From raw rounds to rows of speeds, ratios, shares and verdicts.

All programs are treated alike. A speed is the median of a turn's repetitions, and a peer's is that of its
fastest packing and settings. Ratios and shares are taken within a round, since the machine's speed drifts
between rounds; a row holds their medians over the rounds.
"""

from dataclasses import dataclass
from statistics import fmean, median

import workload
from cases import CASES, LLAMA, PREFILL, TRIT, Case
from results import BenchError, Round, Run, Timing


@dataclass(frozen=True)
class Rival:
    speed: float
    ratio: float | None  # trit's speed over it; None if trit did not run
    packing: str  # its fastest


@dataclass(frozen=True)
class Check:
    name: str
    goal: float
    value: float | None  # None if it was not measured

    @property
    def met(self) -> bool:
        return self.value is not None and self.value >= self.goal


@dataclass(frozen=True)
class Row:
    case: Case
    packing: str
    phase: str
    speed: float | None  # None if trit did not run
    ceiling: float | None  # G multiply-adds or GB per second
    share: float | None
    rivals: dict[str, Rival | str]  # or why that peer did not run

    @property
    def title(self) -> str:
        return f"{self.case.model} {self.packing}"

    @property
    def test(self) -> str:
        case = self.case
        if self.phase == PREFILL:
            return f"passes of {case.batch} rows" if case.batch else f"prefill {case.prompt}"
        return f"decode at depth {case.depth}" if case.depth else f"decode {case.gen}"

    @property
    def checks(self) -> list[Check]:
        target = self.case.target(self.packing, self.phase)
        ratios = {name: r.ratio for name, r in self.rivals.items() if isinstance(r, Rival) and r.ratio is not None}
        goals = (
            ("share", target.share, self.share),
            (LLAMA, target.llama, ratios.get(LLAMA)),
            ("best peer", target.best, min(ratios.values(), default=None)),
        )
        return [Check(name, goal, value) for name, goal, value in goals if goal is not None]


def speed(timing: Timing) -> float:
    return median(timing.samples)


def fastest(turn: Round, program: str, phase: str, packing: str | None = None) -> Timing | None:
    ran = (t for t in turn.timings if t.program == program and t.phase == phase and t.samples)
    return max((t for t in ran if packing in (None, t.packing)), key=speed, default=None)


def ceiling(timing: Timing) -> float:
    return fmean(c.int8_gmacs if timing.phase == PREFILL else c.read_gbs for c in timing.ceilings)


def rival(rounds: list[Round], peer: str, packing: str, phase: str) -> Rival | str:
    pairs = [(fastest(r, TRIT, phase, packing), theirs) for r in rounds if (theirs := fastest(r, peer, phase))]
    if not pairs:
        return next((t.failure for r in rounds for t in r.timings if t.program == peer), "")
    ratios = [speed(ours) / speed(theirs) for ours, theirs in pairs if ours]
    timings = [theirs for _, theirs in pairs]
    return Rival(median(map(speed, timings)), median(ratios) if ratios else None, max(timings, key=speed).packing)


def make_row(case: Case, packing: str, phase: str, rounds: list[Round], peers: list[str]) -> Row:
    rivals = {peer: rival(rounds, peer, packing, phase) for peer in peers}
    ours = [timing for r in rounds if (timing := fastest(r, TRIT, phase, packing))]
    if not ours:
        return Row(case, packing, phase, None, None, None, rivals)
    if phase == PREFILL:
        work = workload.macs_per_token(case.model)
    else:
        work = workload.bytes_per_token(case.model, packing, case.depth)
    share = median(speed(t) * work / (ceiling(t) * 1e9) for t in ours)
    return Row(case, packing, phase, median(map(speed, ours)), median(map(ceiling, ours)), share, rivals)


def peer_names(run: Run) -> list[str]:
    names = {t.program for r in run.rounds for t in r.timings} - {TRIT}
    return sorted(names, key=lambda name: (name != LLAMA, name))


def rows(run: Run) -> list[Row]:
    if unknown := {r.case for r in run.rounds} - CASES.keys():
        raise BenchError(f"unknown case {min(unknown)} in the results; they come from another version of this tool")
    return [
        make_row(case, packing, phase, rounds, peer_names(run))
        for case in CASES.values()
        if (rounds := [r for r in run.rounds if r.case == case.name])
        for packing in case.packings
        for phase in case.phases
    ]
