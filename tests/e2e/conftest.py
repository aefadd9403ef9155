"""Fixtures for the end-to-end tests, which drive the program in $TRIT (default build/trit)."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from evaluating import Desk
from served import Server

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
TOOLS = ROOT / "tests" / "tools"
CACHE = ROOT / "build" / "test-cache"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

# A run in the background or under nohup ignores these, and the programs that it starts would too.
# A handler is not inherited, so with one they get the signals that the tests send them.
for _number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, lambda *_: None)


class Trit:
    """Runs the program. `env` starts as a private, offline home; a test may change it."""

    def __init__(self, home):
        self.path = str(Path(os.environ.get("TRIT", ROOT / "build" / "trit")).resolve())
        foreign = ("HF_", "HUGGING", "TRANSFORMERS_OFFLINE", "LLAMA_", "OLLAMA_", "XDG_", "NO_COLOR")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
        self.env |= {"HOME": str(home), "HF_HUB_OFFLINE": "1", "LC_ALL": "C.UTF-8", "TERM": "xterm"}
        # By default a sanitizer exits with 1, as a clean refusal does.
        for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
            self.env[name] = f"{self.env.get(name, '')}:exitcode=99:allocator_may_return_null=1"

    def __call__(self, *args, input=b"", status=0, env=None, **kwargs):
        """The finished process, with its output as text. It must exit with `status`, unless that is None.
        A value of None in `env` unsets the variable."""
        merged = {name: str(value) for name, value in (self.env | (env or {})).items() if value is not None}
        if "stdin" not in kwargs:
            kwargs["input"] = input.encode() if isinstance(input, str) else input
        kwargs = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 900} | kwargs
        words = [arg if isinstance(arg, bytes) else str(arg) for arg in args]
        done = subprocess.run([self.path, *words], env=merged, check=False, **kwargs)
        done.stdout, done.stderr = (
            (data or b"").decode(errors="surrogateescape") for data in (done.stdout, done.stderr)
        )
        assert status is None or done.returncode == status, f"{words}: status {done.returncode}\n{done.stderr}"
        return done

    def refuses(self, *args, status=1, **kwargs):
        """The error of a run that must fail with no result and exactly one "trit: " line, its last."""
        done = self(*args, status=status, **kwargs)
        lines = done.stderr.splitlines()
        assert lines and [line for line in lines if line.startswith("trit: ")] == lines[-1:], done.stderr
        assert done.stdout == ""
        return lines[-1]


@pytest.fixture
def trit(tmp_path_factory):
    return Trit(tmp_path_factory.mktemp("home"))


@pytest.fixture
def desk(trit, tmp_path):
    desk = Desk(trit, tmp_path)
    yield desk
    desk.model.stop()


def _servers(trit):
    with contextlib.ExitStack() as stack:

        def start(*args, **kwargs):
            server = Server(trit, *args, **kwargs)
            stack.callback(server.stop)
            return server

        yield start


@pytest.fixture
def serve(trit):
    """serve(*args, env=None) starts a Server, which must exit cleanly when the test ends."""
    yield from _servers(trit)


@pytest.fixture(scope="module")
def serve_module(tmp_path_factory):
    """The same, for servers that a module's tests share."""
    yield from _servers(Trit(tmp_path_factory.mktemp("home")))


@pytest.fixture(scope="session")
def fixtures(tmp_path_factory):
    """The folder of random-weight models that tests/tools/fixtures.py writes."""
    if folder := os.environ.get("TRIT_FIXTURES"):
        return Path(folder).resolve()
    folder = tmp_path_factory.mktemp("fixtures")
    subprocess.run([sys.executable, TOOLS / "fixtures.py", folder], check=True)
    subprocess.run([sys.executable, TOOLS / "vision_fixture.py", folder / "vision"], check=True)
    return folder


@pytest.fixture(scope="session")
def smollm2(tmp_path_factory):
    """SmolLM2's folder in the user's Hugging Face cache, downloaded the first time."""
    runner = Trit(tmp_path_factory.mktemp("home"))
    runner.env = dict(os.environ)
    return Path(runner("pull", SMOLLM2).stdout.strip())
