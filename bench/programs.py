"""Running trit, a llama-bench and the ceilings tool, and reading what they print."""

import json
import platform
import re
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import workload
from cases import DECODE, PREFILL, TRIT, Case
from results import BenchError, Ceilings, Timing
from toolchain import ROOT


@dataclass(frozen=True)
class Job:
    """One file of a case, on which every program does the same work."""

    case: Case
    packing: str
    folder: Path
    threads: int

    def file(self) -> Path:
        return workload.model_file(self.folder, self.case.model, self.packing)

    def flags(self) -> list[str]:
        case = self.case
        numbers = {"-t": self.threads, "-r": case.repetitions, "-n": case.gen}
        numbers |= {flag: n for flag, n in (("-d", case.depth), ("-b", case.batch)) if n}
        return [word for flag, n in numbers.items() for word in (flag, str(n))] + ["-o", "json"]


def capture(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)


def not_run(program: str, job: Job, why: str) -> list[Timing]:
    return [Timing(program, job.packing, phase, [], failure=why) for phase in job.case.phases]


def run_tests(program: str, job: Job, command: list[str | Path]) -> tuple[list[dict[str, Any]], str]:
    """The tests of llama-bench's JSON that belong to the job, or why there are none."""
    done = capture(*command)
    if done.returncode:
        last_words = done.stderr.strip().rpartition("\n")[2]
        print(f"    {program} on {job.packing}: exit status {done.returncode}: {last_words}", file=sys.stderr)
        if done.returncode < 0:
            return [], f"crashes ({signal.Signals(-done.returncode).name})"
        return [], "cannot load it" if "failed to load model" in done.stderr else "failed"
    start = re.search(r"^\[", done.stdout, re.MULTILINE)  # some forks print a banner first
    try:
        tests = json.loads(done.stdout[start.start() if start else 0 :])
    except ValueError as error:
        raise BenchError(f"{program}: its output is not llama-bench's JSON ({error})") from error
    name, sizes = job.file().name, {(job.case.prompt, 0), (0, job.case.gen)}
    return [
        t for t in tests if (t["n_prompt"], t["n_gen"]) in sizes and t.get("model_filename", name).endswith(name)
    ], ""


def to_timing(program: str, job: Job, test: dict[str, Any], settings: str = "") -> Timing:
    samples = test.get("samples_ts", [test["avg_ts"]])
    return Timing(program, job.packing, PREFILL if test["n_prompt"] else DECODE, samples, settings)


class Trit:
    def __init__(self, binary: Path) -> None:
        self.binary = binary
        release = capture(binary, "--version").stdout.partition("\n")[0].removeprefix("trit").strip()
        commit = capture("git", "-C", ROOT, "describe", "--always", "--dirty").stdout.strip()
        self.version = f"{release} {commit}".strip()

    def time(self, job: Job) -> list[Timing]:
        command: list[str | Path] = [self.binary, "bench", job.file(), "-p", str(job.case.prompt), *job.flags()]
        tests, failure = run_tests(TRIT, job, command)
        return [to_timing(TRIT, job, test) for test in tests] or not_run(TRIT, job, failure or "failed")


class Peer:
    """A llama-bench, of llama.cpp or a fork. Its flags may list settings (-fa 0,1): the fastest counts."""

    def __init__(self, name: str, binary: Path, flags: list[str]) -> None:
        self.name, self.binary, self.flags = name, binary, flags
        self.version = "unknown"  # until it has run
        self.usage = capture(binary, "--help").stdout

    def time(self, job: Job) -> list[Timing]:
        if not job.case.depth:
            return self.turn(job, [job.file()], self.flags)
        if "--n-depth" not in self.usage:
            return not_run(self.name, job, "has no -d")
        # llama-bench fills the context once and restores it for later tests, even another model's.
        # So a filler model goes first, which saves minutes. The layout depends on -fa: one process each.
        files = [workload.filler_file(job.folder, job.case.model), job.file()]
        return [timing for fa in ("1", "0") for timing in self.turn(job, files, [*self.flags, "-fa", fa])]

    def turn(self, job: Job, files: list[Path], flags: list[str]) -> list[Timing]:
        command: list[str | Path] = [self.binary, "-m", ",".join(map(str, files)), *job.flags(), *flags]
        if "--no-warmup" in self.usage:  # its own warm-up is the whole prompt; one token touches every weight
            command += ["--no-warmup", "-p", f"1,{job.case.prompt}" if job.case.prompt else "0"]
        else:
            command += ["-p", str(job.case.prompt)]
        tests, failure = run_tests(self.name, job, command)
        if not tests:
            return not_run(self.name, job, failure or "failed")
        self.version = tests[0].get("build_commit", self.version)
        return [to_timing(self.name, job, test, " ".join(flags)) for test in tests]


def measure_ceilings(binary: Path, threads: int) -> tuple[str, Ceilings]:
    """The instruction set of the int8 peak, and both ceilings as they are now."""
    done = capture(binary, str(threads))
    if done.returncode:
        raise BenchError(f"cannot measure the ceilings: {done.stderr.strip()}")
    raw = json.loads(done.stdout)
    return raw["isa"], Ceilings(raw["read_gbs"], raw["int8_gmacs"])


def cpu_name() -> str:
    if platform.system() == "Darwin":
        return capture("sysctl", "-n", "machdep.cpu.brand_string").stdout.strip()
    info = dict(
        re.findall(r"^(model name|cpu family|model)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    )
    if len(info) < 3:
        return platform.machine()
    return f"{info['model name']}, family {info['cpu family']} model {info['model']}"  # VMs hide the product name
