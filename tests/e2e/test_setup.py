"""The Makefile and its scripts, in a copy where trit, CMake and the package managers only record their arguments."""

import json
import os
import pty
import select
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, SMOLLM2

RECORDER = f"""#!{sys.executable} -S
import json, os, signal, sys
name = os.path.basename(sys.argv[0])
with open("calls", "a") as log:
    print(json.dumps([name, *sys.argv[1:]]), file=log)
if name == "brew" and sys.argv[1] == "--prefix":
    print(os.path.abspath("brewed"))
if "install" in sys.argv and not os.environ.get("INSTALL_FAILS"):
    print("the installer speaks", file=sys.stderr)
    os.symlink(sys.argv[0], "bin/rare-tool")
if sys.argv[1] == "run" and os.isatty(0):
    awaited = signal.SIGINT, signal.SIGCONT
    signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
    os.write(1, b"chatting")
    while signal.sigwait(awaited) == signal.SIGINT:
        os.write(1, b"stopped")
    os.write(1, b"continued")
    input()
sys.exit(int(os.environ.get(sys.argv[1].upper().strip("-") + "_STATUS", 0)))
"""


class Project:
    def __init__(self, root):
        self.root = root
        shutil.copy(ROOT / "Makefile", root)
        shutil.copytree(ROOT / "scripts", root / "scripts")
        (root / "scripts/packages.txt").write_text("build command sh dash - dash\ntest command absent absent\n")
        for name in ("build/trit", "bin/cmake", "bin/apt-get", "bin/sudo"):
            self.program(name, RECORDER)
        self.env = {"PATH": f"{root / 'bin'}:{os.environ['PATH']}"}

    def program(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o755)

    def make(self, *args, **env):
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 120}
        return subprocess.run(["make", *args], cwd=self.root, env=self.env | env, check=False, **options)

    def calls(self, name):
        calls = map(json.loads, (self.root / "calls").read_text().splitlines())
        return [call[1:] for call in calls if call[0] == name]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize(
    "prompt",
    [
        """it's "quoted" \\ and # costs $5, $$ or ${HOME}; * %""",
        "$(shell touch ran) $(touch ran) `touch ran` '; touch ran; '",
        "an unclosed $(",
        "--help",
        "two\nlines = 二行",
    ],
)
def test_a_prompt_stays_text(project, prompt):
    done = project.make("run", f"PROMPT={prompt}")
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert project.calls("trit") == [["pull", "bonsai2-2b"], ["run", "-m", "bonsai2-2b", "--", prompt]]
    assert project.calls("apt-get") == [] and not (project.root / "ran").exists()


def test_the_stand_in_is_announced(project):
    done = project.make("run", "PROMPT=hi", PULL_STATUS="1")
    assert f"bonsai2-2b cannot be downloaded, so this run uses {SMOLLM2}" in done.stderr
    assert project.calls("trit")[-1] == ["run", "-m", SMOLLM2, "--", "hi"]


def test_a_named_model_is_never_replaced(project):
    assert project.make("run", "MODEL=my $model.gguf", RUN_STATUS="1").returncode != 0
    assert project.calls("trit") == [["run", "-m", "my $model.gguf"]]


@pytest.mark.parametrize(("user", "installer"), [(0, "apt-get"), (1000, "sudo")])
def test_only_missing_packages_are_installed(project, user, installer):
    project.program("bin/id", f"#!/bin/sh\necho {user}\n")
    with open(project.root / "scripts/packages.txt", "a") as packages:
        packages.write("build command rare-tool rare-package\n")
    assert "rare-package" in project.make(INSTALL_FAILS="1").stderr.split("error: ")[1]
    assert project.calls("cmake") == []

    done = project.make()
    assert done.returncode == 0
    assert done.stderr.index("rare-package") < done.stderr.index("the installer speaks")
    assert project.calls(installer)[-1][-2:] == ["--no-install-recommends", "rare-package"]
    assert (project.calls("sudo") == []) == (user == 0)


def pretend(project, system):
    """Makes the copy look like macOS or Termux, where there is another package manager and never sudo."""
    kernel, name, installer = {"macOS": ("Darwin", "Darwin", "brew"), "Termux": ("Linux", "Android", "pkg")}[system]
    project.program("bin/uname", f'#!/bin/sh\n[ "$1" = -o ] && echo {name} || echo {kernel}\n')
    project.program("bin/id", "#!/bin/sh\necho 1000\n")
    project.program(f"bin/{installer}", RECORDER)
    return installer


@pytest.mark.parametrize(("system", "words"), [("macOS", ["install", "rare@3"]), ("Termux", ["install", "-y", "rare"])])
def test_other_systems_install_their_own_packages(project, system, words):
    installer = pretend(project, system)
    with open(project.root / "scripts/packages.txt", "a") as packages:
        packages.write("build command rare-tool librare-dev rare@3 rare\nbuild command absent only-debian - -\n")
    done = project.make("run", "PROMPT=hi")
    assert done.returncode == 0 and done.stderr.index(words[-1]) < done.stderr.index("the installer speaks")
    assert [call for call in project.calls(installer) if call != ["--prefix"]] == [words]
    assert project.calls("sudo") == project.calls("apt-get") == []
    assert project.calls("trit")[-1][-1] == "hi"

    with open(project.root / "scripts/packages.txt", "a") as packages:
        packages.write("build command absent unknown-elsewhere\n")
    assert "equivalents of Debian:unknown-elsewhere" in project.make().stderr


def test_what_homebrew_has_is_found(project):
    pretend(project, "macOS")
    (project.root / "scripts/packages.txt").write_text("build header rare.h a b c\nbuild library rare a b c\n")
    project.program("brewed/include/rare.h", "")
    project.program("brewed/opt/curl/lib/pkgconfig/rare.pc", "Name: rare\nDescription: rare\nVersion: 1\n")
    assert project.make().returncode == 0
    assert project.calls("brew") == [["--prefix"]]


def test_every_package_of_the_build_is_named_for_each_system():
    rows = [line.split() for line in (ROOT / "scripts/packages.txt").read_text().splitlines()]
    assert {len(row) for row in rows if row[:1] == ["build"]} == {6}


@pytest.mark.parametrize(
    ("given", "prefix"), [("", "/usr/local"), ("~/.local", "/home/a/.local"), ("/my $(files)", "/my $(files)")]
)
def test_the_prefix_stays_text(project, given, prefix):
    assert project.make("install", f"PREFIX={given}", "DESTDIR=stage", HOME="/home/a").returncode == 0
    assert project.calls("cmake")[-1][-2:] == ["--prefix", prefix]


def test_a_refused_install_says_what_to_do(project):
    assert "PREFIX=~/.local" in project.make("install", "DESTDIR=stage", INSTALL_STATUS="1").stderr
    assert "not installed in stage/usr/local" in project.make("uninstall", "DESTDIR=stage").stderr


def test_the_chat_outlives_ctrl_c_and_ctrl_z(project):
    shell, terminal = pty.fork()
    if not shell:
        os.chdir(project.root)
        os.execvpe(
            "bash", ["bash", "--norc", "--noediting", "-i"], project.env | {"PS1": "status $? >", "HISTFILE": ""}
        )

    def send(keys, until):
        os.write(terminal, keys)
        seen = b""
        while until not in seen:
            assert select.select([terminal], [], [], 30)[0], seen
            seen += os.read(terminal, 4096)

    try:
        send(b"make run\n", b"chatting")
        for _ in range(3):
            send(b"\x03", b"stopped")
        send(b"\x1a", b"status 148 >")
        send(b"fg\n", b"continued")
        send(b"bye\n", b"status 0 >")
    finally:
        os.close(terminal)
        os.waitpid(shell, 0)


def test_clean_keeps_results(project):
    project.program("build/bench/results.json", "{}")
    assert project.make("clean").returncode == 0
    assert [path.name for path in (project.root / "build").iterdir()] == ["bench"]
