"""The man page and completion, against --help and in the real shells."""

import contextlib
import os
import pty
import re
import select
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT

SCRIPTS = ROOT / "packaging/completions"


@pytest.fixture
def helps(trit):
    """Each command's options as --help lists them, such as "-t, --threads N"."""
    commands = re.findall(r"(?m)^  (\w+) ", trit("--help").stdout)
    return {name: re.findall(r"(?m)^  (-\S+(?: \S+)*)", trit(name, "--help").stdout) for name in commands}


@pytest.fixture
def folder(trit, fixtures, tmp_path):
    """A folder to complete in, and a cache that holds one model."""
    for name in "my model.gguf", "notes.txt":
        (tmp_path / name).touch()
    (tmp_path / "nook").mkdir()
    repo = Path(trit.env["HOME"]) / ".cache/huggingface/hub/models--someone--tiny"
    snapshot = repo / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    (snapshot / "tiny-Q1_0.gguf").symlink_to(fixtures / "dense-1bit-Q1_0.gguf")
    (repo / "refs").mkdir()
    (repo / "refs/main").write_text(snapshot.name)
    return tmp_path


def complete(trit, *words):
    kind, *lines = trit("--complete", *words).stdout.splitlines()
    return kind, [line.split("\t")[0] for line in lines]


def test_the_man_page_gives_each_command_the_options_of_its_help(trit, helps):
    mandoc = {"input": trit("--manual").stdout, "capture_output": True, "text": True, "check": False}
    complaints = subprocess.run(["mandoc", "-Tlint", "-Wwarning"], **mandoc).stdout.splitlines()
    assert [line for line in complaints if "missing date" not in line] == []

    page = re.sub(".\b", "", subprocess.run(["mandoc", "-Tascii", "-Owidth=300"], **mandoc).stdout)
    found = {name: [] for name in helps}
    for heading, body in re.findall(r"(?m)^   ((?:trit|Of) .*)\n((?:\n| {7}.*\n)*)", page):
        named = set(heading.split()[1:2] if heading.startswith("trit") else re.findall(r"\w+", heading)) & set(helps)
        for command in set(helps) - named if "every command" in heading else named:
            found[command] += re.findall(r"(?m)^ {7}(-\S+(?: [^ A-Z]\S*| [A-Z]\S*$)*)", body)
    assert {name: sorted(options) for name, options in found.items()} == {n: sorted(o) for n, o in helps.items()}


def test_completion_offers_the_commands_and_their_options(trit, helps):
    assert complete(trit) == complete(trit, "help", "") == ("words", list(helps))
    for command, options in helps.items():
        names = [name for option in options for name in re.findall(r"(?:^|, )(-[\w-]+)", option)]
        assert complete(trit, command, "-") == ("words", names)


@pytest.mark.parametrize(
    ("line", "kind", "words"),
    [
        ("run m --device ", "words", "auto cpu cuda vulkan"),
        ("run m -ctk=q", "words", "-ctk=q8_0 -ctk=q4_0"),
        ("run m --logit-bias ", "words", ""),
        ("run m --nonsense=", "words", ""),
        ("run m --system -", "words", ""),
        ("run m -- --th", "words", ""),
        ("run -t 2 --raw some", "files", "someone/tiny:Q1_0"),
        ("run m some", "words", ""),
        ("run -m m some", "words", ""),
        ("serve --models-root ", "folders", ""),
        ("serve -fa --no-we", "words", "--no-webui"),
        ("bench m --spec d", "words", "dspark dflash"),
        ("bench m --spec --prof", "words", "--profile"),
        ("pull bonsai2-27", "words", "bonsai2-27b"),
        ("rm a b ", "words", "someone/tiny:Q1_0"),
        ("launch ", "words", "opencode pi claude codex aider"),
        ("launch pi some", "files", "someone/tiny:Q1_0"),
        ("eval t", "files", "tools throughput"),
        ("eval compare a b ", "files", ""),
        ("convert m ", "files", ""),
        ("logits m ", "words", ""),
        ("list ", "words", ""),
        ("nonsense ", "words", ""),
    ],
)
def test_what_is_offered(trit, folder, line, kind, words):
    assert complete(trit, *line.split(" ")) == (kind, words.split())


# What is typed before a tab, and the last word of the line after it.
TYPED = {
    "trit tok": "tokenize",
    "trit run m --top-k 1 --ignore": "--ignore-eos",
    "trit run m --think me": "medium",
    "trit run m --think=me": "--think=medium",
    "trit rm someone/tiny:": "someone/tiny:Q1_0",
    "trit run my": "my model.gguf",
    "trit run my\\ m": "my model.gguf",
    "trit run 'my m": "my model.gguf",
    "trit run 'a b' --file=not": "--file=notes.txt",
    "trit serve --cache-dir no": "nook",
    "trit run m --temp no": "no",
}


def shell_env(trit):
    return trit.env | {"PATH": f"{Path(trit.path).parent}:{trit.env['PATH']}", "HISTFILE": "", "INPUTRC": os.devnull}


@pytest.mark.release
@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc -i", "source {}/trit.bash"),
        ("zsh -f -i", "bindkey -e; cp {}/trit.zsh ~/_trit; fpath+=~; autoload compinit; compinit -u -D"),
    ],
    ids=["bash", "zsh"],
)
def test_tab_in_a_terminal(trit, folder, shell, setup):
    child, terminal = pty.fork()
    if not child:
        os.chdir(folder)
        os.execvpe(shell.split()[0], shell.split(), shell_env(trit))

    def last_word(keys):
        os.write(terminal, keys.encode())
        seen = ""
        while not (word := re.search(r"<<([^%\n]*)>>", seen)):
            assert select.select([terminal], [], [], 60)[0], seen
            seen += os.read(terminal, 4096).decode()
        return word[1].rstrip("/")

    try:
        last_word(setup.format(SCRIPTS) + """; last() { printf '<<%s>>\\n' "${@: -1}"; }; last ready\n""")
        assert {typed: last_word(f"{typed}\t\x01last \n") for typed in TYPED} == TYPED
    finally:
        os.close(terminal)
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)


@pytest.mark.release
def test_fish(trit, folder):
    script = "source $argv[1]; for line in $argv[2..]; echo (complete -C $line | string split -f1 \\t); end"
    words = ["fish", "--no-config", "-c", script, SCRIPTS / "trit.fish", *TYPED]
    done = subprocess.run(words, cwd=folder, env=shell_env(trit), capture_output=True, text=True, check=True)
    offered = [line.rstrip("/") for line in done.stdout.splitlines()]
    assert offered == [word if not typed.endswith(f" {word}") else "" for typed, word in TYPED.items()]
