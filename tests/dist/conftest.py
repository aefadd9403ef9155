"""Fixtures for the tests of a release: the files in $TRIT_DIST (default build/dist), unpacked outside the
checkout. A program runs natively on its own system, and on x86-64 Linux under Wine or QEMU."""

import contextlib
import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import puppet
import pytest
from served import Endpoint

ROOT = Path(__file__).resolve().parents[2]
DIST = Path(os.environ.get("TRIT_DIST", ROOT / "build/dist")).resolve()
FIXTURES = Path(os.environ.get("TRIT_FIXTURES", ROOT / "build/fixtures")).resolve()
VERSION = re.search(r"project\(trit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
TARGETS = {
    "linux-x86_64": "manylinux_2_28_x86_64",
    "linux-aarch64": "manylinux_2_28_aarch64",
    "macos-arm64": "macosx_13_0_arm64",
    "windows-x86_64": "win_amd64",
}
HOST = f"{platform.system()}-{platform.machine()}".lower().replace("darwin", "macos").replace("amd64", "x86_64")
ANSWER = "Guten Tag ☂"


def sh(*words, env=None, status=0, **options):
    """The finished process, which must exit with `status`. `env` adds to this one's."""
    env = os.environ | {name: str(value) for name, value in (env or {}).items()}
    options = {"capture_output": True, "encoding": "utf-8", "errors": "replace", "timeout": 600} | options
    done = subprocess.run(list(map(str, words)), env=env, check=False, **{"input": ""} | options)
    assert done.returncode == status, f"{words}\n{done.stdout}\n{done.stderr}"
    return done


def tool(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def archive_of(target):
    return DIST / f"trit-{VERSION}-{target}.{'zip' if 'windows' in target else 'tar.gz'}"


def wheel_of(target):
    return DIST / f"trit-{VERSION}-py3-none-{TARGETS[target]}.whl"


class Unpacked:
    """A target's archive. Calling it runs the program, in a private and offline home."""

    def __init__(self, target, folder):
        shutil.unpack_archive(archive_of(target), folder)
        self.target, self.home, self.tree = target, folder, folder / f"trit-{VERSION}-{target}"
        names = {"linux": ("trit", "lib/libtrit.so"), "macos": ("trit", "lib/libtrit.dylib")}
        program, library = names.get(target.split("-")[0], ("trit.exe", "bin/trit.dll"))
        self.program, self.library = self.tree / "bin" / program, self.tree / library
        self.env = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder / "hub"), "HOME": str(folder)}
        self.env |= {f"XDG_{name}_HOME": str(folder / name) for name in ("CACHE", "CONFIG", "STATE")}

    @property
    def launcher(self):
        """The words that go before a program of this target."""
        emulators = {
            "linux-aarch64": ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"],
            "windows-x86_64": [ROOT / "scripts/wine.sh", "run"],
            HOST: [],
        }
        return emulators[self.target] if self.target in emulators else pytest.skip(f"cannot run on {HOST}")

    def __call__(self, *args, env=None, launcher=None, **options):
        words = [*(launcher or self.launcher), self.program, *args]
        return sh(*words, env=self.env | (env or {}), cwd=self.home, **options)

    @contextlib.contextmanager
    def serving(self, *args):
        words = list(map(str, [*self.launcher, self.program, "serve", "--port", 0, *args]))
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "encoding": "utf-8", "cwd": self.home}
        with subprocess.Popen(words, env=os.environ | self.env, **options) as process:
            try:
                server, log = Endpoint(), ""
                while "\nready" not in log:
                    assert (line := process.stderr.readline()), log
                    log += line
                server.port = int(re.search(r"listening on http://.*:(\d+)", log)[1])
                yield server
                server.post("/shutdown")
                assert process.wait(120) == 0
            finally:
                process.kill()


@pytest.fixture(scope="session", params=TARGETS)
def trit(request, tmp_path_factory):
    yield Unpacked(request.param, tmp_path_factory.mktemp("un packed"))
    if request.param == "windows-x86_64" != HOST:
        sh(ROOT / "scripts/wine.sh", "stop")


def on(*targets):
    """Marks a test that is only for some targets."""
    return pytest.mark.parametrize("trit", targets, indirect=True)


@pytest.fixture(scope="session")
def greeter(tmp_path_factory):
    """A model that says ANSWER."""
    path = tmp_path_factory.mktemp("puppet") / "greeter.gguf"
    puppet.write(path, ROOT / "tests/data/templates/qwen2.5.jinja", ANSWER)
    return path
