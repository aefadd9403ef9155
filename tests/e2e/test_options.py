"""The command line itself: help, spellings and wrong usage."""

import re

import pytest

COMMANDS = ["run", "serve", "launch", "pull", "list", "rm", "inspect", "tokenize", "logits", "bench", "eval"]


def test_version(trit):
    assert re.fullmatch(r"trit \d+\.\d+\.\d+\n", trit("--version").stdout)


def test_overview_is_a_result_only_when_asked_for(trit):
    overview = trit("--help").stdout
    assert all(f"\n  {command} " in overview for command in COMMANDS)
    bare = trit(status=2)
    assert (bare.stdout, bare.stderr) == ("", overview)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_for_each_command(trit, command):
    text = trit(command, "--help").stdout
    assert text.startswith(f"Usage: trit {command} ")
    assert text == trit("help", command).stdout == trit(command, "-h").stdout
    assert max(map(len, text.splitlines())) <= 80
    assert ("--top-k" in text) == (command in ("run", "serve", "launch"))
    assert ("--image FILE" in text) == (command in ("run", "logits"))


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("frobnicate", "frobnicate: no such command"),
        ("run", "no MODEL"),
        ("run m --frobnicate", "--frobnicate: no such option"),
        ("tokenize m --temp 1", "--temp: no such option"),
        ("run m one two", "two: one argument too many"),
        ("run m one -p two", "also given as an argument"),
        *[(f"run m {name} a {name} b", f"{name}: was given twice") for name in ("-p", "-sys", "--grammar", "--mmproj")],
        *[(f"{command} m -f a --file=b", "--file: was given twice") for command in ("perplexity", "bench")],
        *[(f"serve {name} a {name} b", "given twice") for name in ("-m", "--models-root", "--chat-template-kwargs")],
        ("eval run s --request {} --request []", "--request: was given twice"),
        ("run m -t", "-t: needs a value"),
        ("run m --raw=yes", "--raw: takes no value"),
        ("run m x --raw --system y", "--raw"),
        ("run m x --stop=", "--stop"),
        ("run m --think hard", "only auto|off|on|low|medium|high"),
        ("run m --device cuda:", "unknown; use auto"),
        ("run m --device vulkan:x", "unknown; use auto"),
        ("run m -ctk q5_1", "-ctk: 'q5_1' is not supported, only f16|q8_0|q4_0"),
        ("run m --spec eagle", "--spec: 'eagle' is not supported"),
        ("bench m --spec --cache", "each go alone"),
        ("bench m -f text", "only --spec"),
        ("logits m --tokens 1", "--out"),
        ("logits m --out x", "--tokens"),
        ("bench m -p 0 -n 0", "nothing to time"),
        *[(f"run m -t={bad}", "-t: ") for bad in ("", "4x", "1.5", "-1", "0x4", "1e1", "1,2", "9" * 400)],
        *[(f"run m --temp={bad}", "--temp: ") for bad in ("nan", "inf", "-0.1", "1e999", "0,5", ".")],
        *[(f"logits m --out x --tokens={bad}", "--tokens: ") for bad in ("", "1,", ",1", "1,,2", "-1", "4294967296")],
        *[(f"run m x --logit-bias={bad}", "--logit-bias: ") for bad in ("5", "+1", "5+", "5+inf", "5+nan", "a+1")],
        ("run m --top-p 1.1", "from 0 to 1"),
        ("run m -b 0", "-b: "),
    ],
)
def test_wrong_usage(trit, line, complaint):
    assert complaint in trit.refuses(*line.split(), status=2)


def test_a_complaint_stays_one_harmless_line(trit):
    stderr = trit("run", b"--a\n\x1b[2J\xff", status=2).stderr
    assert stderr == "trit: --a??[2J\ufffd: no such option; see trit run --help\n"


def test_spellings_agree(trit, fixtures):
    model = fixtures / "dense-1bit-Q1_0.gguf"
    plain = trit("run", model, "-n", 8, "--temp", 0, "-p", "-x").stdout
    assert trit("run", "--n-predict=8", "--temperature=0", "--", model, "-x").stdout == plain
    today = ["--device", "auto", "--device", "cpu", "-p", "-x", "-ctk", "f16", "-ctv=f16", "--spec", "off"]
    assert trit("run", "-m", model, "-n", 1, "-n", 8, "--temp", ".0e0", *today, "--prompt=-x").stdout == plain
    assert trit("run", model, "-n", 8, "--temp", 0, "-p", "something else").stdout != plain
