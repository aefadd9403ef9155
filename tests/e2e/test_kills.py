"""`kill -9` in the middle of writing. strace sends it as trit enters a chosen system call, so each point is exact."""

import collections
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from clients import write_thinker
from fake_hub import FakeHub
from served import PATIENCE, until
from test_hub import INDEX, SHARDS, SMALL, WEIGHTS

CHANGES = "/^(write|pwrite64|rename|symlink|link|unlink|mkdir|fsync|ftruncate)(at2?)?$"
RENAMES = "/^(rename|link)"
# A few points under the sanitizers, and all of them in the full run.
sweep = pytest.mark.parametrize(
    "calls", [RENAMES, pytest.param(CHANGES, marks=[pytest.mark.slow, pytest.mark.release])], ids=["renames", "all"]
)


class Killer:
    """Runs one command again and again, each time on a fresh copy of `folder` as it is now."""

    def __init__(self, trit, folder, *args, faults=()):
        self.trit, self.folder, self.args, self.faults = trit, folder, args, faults
        self.start, self.trace = folder.with_name("start"), folder.with_name("trace")
        shutil.copytree(folder, self.start, symlinks=True)

    def run(self, *options):
        shutil.rmtree(self.folder)
        shutil.copytree(self.start, self.folder, symlinks=True)
        env = self.trit.env | {"ASAN_OPTIONS": self.trit.env["ASAN_OPTIONS"] + ":detect_leaks=0"}  # that traces too
        command = ["strace", "-f", "-o", self.trace, *self.faults, *options, self.trit.path, *map(str, self.args)]
        return subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)

    def points(self, calls):
        """From a run that is left alone. strace counts each call by itself, in each thread."""
        done = self.run()
        assert done.returncode == 0, done.stderr
        made = collections.Counter(re.findall(r"^(\d+) +(\w+)\(", self.trace.read_text(), re.MULTILINE))
        wanted = {key: count for key, count in made.items() if re.match(calls[1:], key[1])}
        return sorted({(call, n + 1) for (_, call), count in wanted.items() for n in range(count)})

    def kill_at(self, call, number):
        """False if this run made fewer such calls: the network decides how many writes a download takes."""
        done = self.run("-e", f"inject={call}:signal=KILL:when={number}")
        assert done.returncode == -signal.SIGKILL or (done.returncode, call) == (0, "write"), done.stderr
        return done.returncode != 0


def tree(folder):
    """Every file's bytes, and every link's target. Locks are empty, and stay for their next user."""
    paths = [path for path in folder.rglob("*") if not path.is_dir() and path.suffix != ".lock"]
    return {str(p.relative_to(folder)): os.readlink(p) if p.is_symlink() else p.read_bytes() for p in paths}


def age(folder):
    """What is left may still be another process's, until it has lain a while."""
    for path in folder.iterdir():
        os.utime(path, (time.time() - 3600,) * 2)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


# Downloads


@pytest.fixture
def hub(trit, folder):
    hub = FakeHub()
    hub.point(trit, folder)
    yield hub
    hub.close()


CHECKPOINT = SMALL | INDEX | {name: data + WEIGHTS[:40_000] for name, data in SHARDS.items()}


@pytest.mark.parametrize(
    ("files", "calls"),
    [
        ({"m-Q1_0.gguf": WEIGHTS}, RENAMES),
        pytest.param(CHECKPOINT, CHANGES, marks=[pytest.mark.slow, pytest.mark.release]),
    ],
    ids=["renames", "all"],
)
def test_a_download(trit, hub, folder, files, calls):
    hub.publish("o/old", {"m-Q1_0.gguf": WEIGHTS[:999]})
    trit("pull", "o/old")
    commit, before = hub.publish("o/n", files), tree(folder)
    killer, partial = Killer(trit, folder, "pull", "o/n"), 0
    points, expected = killer.points(calls), tree(folder)
    assert tree(folder).keys() > before.keys()
    for point in points:
        if not killer.kill_at(*point):
            continue
        left = tree(folder)
        assert before.items() <= left.items(), point
        assert all(left[name] == expected[name] for name in left.keys() & expected.keys()), point
        arrived = sum(len(data) for name, data in left.items() if "--n/blobs/" in name)
        partial += any(name.endswith(".incomplete") and data for name, data in left.items())

        hub.seen.clear()
        trit("pull", "o/n")
        assert tree(folder) == expected, point
        assert hub.bytes_asked(files) == sum(map(len, files.values())) - arrived, point
    snapshot = folder / "models--o--n" / "snapshots" / commit
    assert partial and {name: (snapshot / name).read_bytes() for name in files} == files


@pytest.mark.parametrize("victim", [None, 0, 1])
def test_processes_that_pull_one_model_at_once(trit, hub, folder, victim):
    """The first is held in the middle of a file, and the others wait for it."""
    hub.publish("o/n", {"m-Q1_0.gguf": WEIGHTS})
    hub.faults["file"] = [hub.stall(70_000)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": trit.env}
    pulls = [subprocess.Popen([trit.path, "pull", "o/n"], **pipes)]
    try:
        until(lambda: [path.stat().st_size for path in folder.rglob("*.incomplete")] == [70_000])
        pulls += [subprocess.Popen([trit.path, "pull", "o/n"], **pipes) for _ in range(2)]
        assert all(any("waiting for another process" in line for line in pull.stderr) for pull in pulls[1:])
        if victim is not None:
            pulls[victim].kill()
        if victim != 0:
            hub.resume.set()
        for i, pull in enumerate(pulls):
            path = pull.communicate(timeout=PATIENCE)[0].strip()
            assert i == victim or (pull.returncode, Path(path).read_bytes()) == (0, WEIGHTS)
    finally:
        for pull in pulls:
            pull.kill()
    assert hub.ranges() == [None] + ["bytes=70000-"] * (victim == 0)
    assert sorted(name.split("/")[1] for name in tree(folder) if "/" in name) == ["blobs", "refs", "snapshots", "trit"]


# Conversions

NO_PROC = ("-e", "inject=/^f?access:error=ENOENT")  # then trit does as on a file system with no nameless files


@sweep
@pytest.mark.parametrize(("old", "faults"), [({"out": b"the last one"}, ()), ({}, NO_PROC)], ids=["over", "named"])
def test_a_conversion(trit, fixtures, folder, calls, old, faults):
    for name, data in old.items():
        (folder / name).write_bytes(data)
    args = ("convert", fixtures / "dense-1bit-Q1_0.gguf", folder / "out", "--type", "Q1_0", "--force")
    killer, littered = Killer(trit, folder, *args, faults=faults), 0
    points, expected = killer.points(calls), tree(folder)
    assert expected["out"].startswith(b"GGUF")
    for point in points:
        assert killer.kill_at(*point)
        left = tree(folder)
        assert left.get("out") in (old.get("out"), expected["out"]), point
        littered += bool(left.keys() - {"out"})
        age(folder)
        trit(*args)
        assert tree(folder) == expected, point
    assert littered


def test_a_conversion_under_way_is_not_taken_for_litter(trit, fixtures, folder):
    source = fixtures / "dense-1bit-Q1_0.gguf"
    env = trit.env | {"ASAN_OPTIONS": trit.env["ASAN_OPTIONS"] + ":detect_leaks=0"}
    command = ["strace", "-o", folder.with_name("trace"), *NO_PROC, "-e", "inject=fsync:signal=STOP"]
    with subprocess.Popen(
        [*command, trit.path, "convert", source, folder / "first"], env=env, start_new_session=True
    ) as first:
        try:
            until(lambda: any(folder.iterdir()) and "stopped by SIGSTOP" in folder.with_name("trace").read_text())
            age(folder)
            trit("convert", source, folder / "second")
        finally:
            os.killpg(first.pid, signal.SIGCONT)
    assert first.returncode == 0 and tree(folder) == dict.fromkeys(
        ["first", "second"], (folder / "second").read_bytes()
    )


# The prompt cache


@sweep
@pytest.mark.parametrize("name", [pytest.param("qwen3", marks=pytest.mark.slow), "qwen35"])
def test_a_cache_write(trit, serve, folder, name, calls):
    """The second prompt goes on from the first, so in a dense model its file takes the place of the first's."""
    model = write_thinker(folder.with_name("model.gguf"), name)
    first, second = "A" * 100, "A" * 100 + "B" * 100

    def ask(server, prompt, **fields):
        reply = server.ask("/completion", prompt=prompt, n_predict=3, n_probs=3, temperature=0, **fields)
        return reply["tokens_cached"], reply["completion_probabilities"]

    def args(prompt):
        return "run", model, "--raw", "-p", prompt, "-n", 1, "-t", 1, "--cache-dir", folder

    trit(*args(first))
    killer, saved, torn = Killer(trit, folder, *args(second)), set(folder.glob("*.prompt")), 0
    for point in killer.points(calls):
        assert killer.kill_at(*point)
        torn += set(folder.glob("*.prompt")) == saved
        (folder / f"{min(saved).name}.part-abcdef").touch()  # as an earlier release left its drafts
        age(folder)
        server = serve(model, "--cache-dir", folder)
        assert {path.suffix for path in folder.iterdir()} == {".page", ".prompt", ".model"}, point
        warm = [ask(server, prompt) for prompt in (first + "C", second + "C")]
        cold = [ask(server, prompt, cache_prompt=False) for prompt in (first + "C", second + "C")]
        assert warm[0][0] >= 100 and [reply for _, reply in warm] == [reply for _, reply in cold], point
        server.stop()
        assert not any("skipping" in line for line in server.log), point
    assert torn
