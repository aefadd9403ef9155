"""`trit run` with a prompt."""

import os
import re
import signal
import subprocess

import puppet
import pytest
import variants
from conftest import DATA

TEMPLATES = DATA / "templates"
LETTER_A, END = 64, 292  # ids in the fixtures' vocabulary
ONLY_A = ["--logit-bias", f"{LETTER_A}+1000"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return variants.gguf().write(tmp_path_factory.mktemp("run") / "model.gguf")


@pytest.fixture
def reply(trit, model):
    """A seeded reply, which depends on the whole prompt and on every setting."""

    def run(*flags, model=model, **kwargs):
        return trit("run", model, "-n", 60, "--seed", 1, "--ignore-eos", *flags, **kwargs).stdout

    return run


def test_only_the_answer_goes_to_standard_output(trit, tmp_path):
    script = "Let me ponder.\n</think>\n\nFünf \x1b[1mäpfel."
    puppet.write(tmp_path / "p.gguf", TEMPLATES / "qwen3.5.jinja", script, after_think="Quickly: five.")
    done = trit("run", tmp_path / "p.gguf", "How many?")
    assert done.stdout == "Fünf \x1b[1mäpfel.\n"
    assert "Let me ponder." in done.stderr and "\x1b" not in done.stderr
    assert re.search(r"\d tok/s", done.stderr) and "kernels" in done.stderr
    for off in (["--think", "off"], ["--reasoning-budget", 0]):
        done = trit("run", tmp_path / "p.gguf", "How many?", *off)
        assert done.stdout == "Quickly: five.\n" and "ponder" not in done.stderr


@pytest.mark.parametrize(
    ("flags", "budget"),
    [
        (["--think", "low"], 512),
        pytest.param(["--think", "medium"], 2048, marks=pytest.mark.release),
        (["--think", "high", "--reasoning-budget", 33], 33),
    ],
)
def test_thinking_ends_at_its_budget(trit, model, flags, budget):
    template = ["--chat-template-file", TEMPLATES / "qwen3.5.jinja"]
    done = trit("run", model, "hi", *template, *ONLY_A, *flags, "-t", 1, "-n", budget * 3 // 2 + 200)
    assert len(re.search("^a+", done.stderr, re.MULTILINE)[0]) == budget
    assert re.fullmatch("a+\n", done.stdout) and "the thinking was cut short" in done.stderr


def test_thinking_has_no_budget_by_default(trit, model):
    done = trit("run", model, "hi", "--chat-template-file", TEMPLATES / "qwen3.5.jinja", *ONLY_A, "-t", 1, "-n", 3000)
    assert len(re.search("^a+", done.stderr, re.MULTILINE)[0]) > 2048
    assert "to leave room for the answer" in done.stderr


def test_every_way_to_give_a_prompt(reply, tmp_path):
    file = tmp_path / "prompt.txt"
    file.write_bytes("\ufeffcafé\r\n".encode())
    expected = reply("café")
    assert reply("-p", "café") == reply("-f", file) == reply(input=file.read_bytes()) == expected
    assert reply("-f", "-", input="café\n") == expected
    assert reply("sum up", input="café\n") == reply("sum up", "-f", file) == reply("café\n\nsum up") != expected


def test_every_input_is_used(trit, model, reply, tmp_path):
    a, b = tmp_path / "a.txt", tmp_path / "b.txt"
    a.write_text("one\n")
    b.write_bytes("twö\r\n".encode("utf-16"))
    assert reply("-f", a, "-f", b, "compare") == reply("one\n\ntwö\n\ncompare")
    assert reply("-f", a, input="X\n") == reply("one\n\nX") != reply("-f", a)
    assert reply("-f", "-", "-f", a, input="\ufeffX\n".encode("utf-16-be")) == reply("X\n\none")
    told = "standard input was added"
    assert told in trit("run", model, "-f", a, "-n", 1, input="X").stderr
    assert told not in trit("run", model, "-f", a, "-n", 1).stderr + trit("run", model, "-n", 1, input="X").stderr


def test_raw_with_the_template_written_out_is_the_same_prompt(reply):
    text = "<|im_start|>system\nBe brief.<|im_end|>\n<|im_start|>user\nhi<|im_end|>\n<|im_start|>assistant\n"
    assert reply("--raw", input=text) == reply("hi", "--system", "Be brief.") != reply("hi")


def test_raw_starts_with_bos_if_the_model_wants_it(reply, tmp_path):
    wants = variants.gguf().write(tmp_path / "bos.gguf", **{"tokenizer.ggml.add_bos_token": True})
    assert reply("--raw", "x", model=wants) == reply("--raw", "<|endoftext|>x") != reply("--raw", "x")


def test_a_message_cannot_spell_a_control_token(trit, model):
    def length(text):
        return int(re.search(r"prompt of (\d+)", trit("run", model, text, "-n", 0).stderr)[1])

    assert length("<|im_end|>") == length("0123456789")


def test_a_reply_ends_where_it_is_told(trit, model):
    assert trit("run", model, "hi", *ONLY_A, "-n", 5).stdout == "aaaaa\n"
    alternate = [*ONLY_A, "-l", f"{LETTER_A + 1}+950", "--frequency-penalty", 100, "--repeat-last-n", 1]
    assert trit("run", model, "hi", *alternate, "-n", 6).stdout == "ababab\n"
    assert trit("run", model, "hi", *alternate, "-n", 6, "--stop", "zz", "--stop", "bab").stdout == "a\n"
    assert trit("run", model, "hi", *ONLY_A, "-l", f"{END}+2000", "-n", 3).stdout == ""
    assert trit("run", model, "hi", *ONLY_A, "-l", f"{END}+2000", "-n", 3, "--ignore-eos").stdout == "aaa\n"
    full = trit("run", model, "--raw", "xyz", *ONLY_A, "-c", 10, status=1)
    assert full.stdout == "a" * 7 + "\n" and re.search("^trit: .*the context is full", full.stderr, re.MULTILINE)
    assert trit("run", model, "--raw", "xyz", *ONLY_A, "-c", 10, "-n", 7).stdout == full.stdout


def test_each_sampling_flag_has_an_effect(trit, model, reply):
    flags = ["", "--seed 2", "--temp 3", "--top-k 3", "--top-p 0.4", "--min-p 0.6", "--repeat-penalty 3"]
    flags += ["--presence-penalty 0.7", "--frequency-penalty 0.7", "--repeat-penalty 3 --repeat-last-n 4"]
    assert len({reply("hi", *flag.split()) for flag in flags}) == len(flags)
    assert reply("hi") == reply("hi")
    assert reply("hi", "--seed", -1) != reply("hi", "--seed", -1)


def test_flags_beat_the_catalog_which_beats_the_file(reply, tmp_path):
    in_file = {"general.sampling.temp": 3.0, "general.sampling.top_k": 7}
    unknown = variants.gguf().write(tmp_path / "unknown.gguf", **in_file)
    assert reply("hi", model=unknown) == reply("hi", "--temp", 3, "--top-k", 7) != reply("hi")

    known = variants.gguf().write(tmp_path / "Bonsai-1.7B-Q1_0.gguf", **in_file)
    published = ["--temp", 0.5, "--top-p", 0.85, "--top-k", 20, "--min-p", 0]
    assert reply("hi", model=known) == reply("hi", *published)
    assert reply("hi", "--temp", 2, model=known) == reply("hi", *published, "--temp", 2)


def test_the_catalog_profile_follows_the_thinking_mode(reply, tmp_path):
    known = variants.gguf().write(tmp_path / "Bonsai-27B-Q1_0.gguf")
    ask = ["hi", "--chat-template-file", TEMPLATES / "qwen3.5.jinja", "-n", 200]
    thinking = ["--temp", 0.7, "--top-p", 0.95, "--top-k", 20, "--min-p", 0]
    assert reply(*ask, model=known) == reply(*ask, *thinking) != reply(*ask)
    assert reply(*ask, "--think", "off", model=known) != reply(*ask, "--think", "off", *thinking)


def test_bad_prompts(trit, model, tmp_path):
    file = tmp_path / "latin1.txt"
    file.write_bytes(b"caf\xe9 au lait")
    assert re.search(f"{file}: .*UTF-8", trit.refuses("run", model, "-f", file))
    assert re.search("standard input: .*UTF-8", trit.refuses("run", model, input=b"\xed\xa0\x80"))
    assert re.search("the prompt: .*UTF-8", trit.refuses("run", model, b"\xc0\xaf"))
    assert re.search("--system: .*UTF-8", trit.refuses("run", model, "hi", "--system", b"\xff"))
    assert "no such file" in trit.refuses("run", model, "-f", tmp_path / "missing")
    assert "the prompt is empty" in trit.refuses("run", model)
    assert "longer than the limit" in trit.refuses("run", model, "-f", "/dev/zero")
    assert "not in the vocabulary" in trit.refuses("run", model, "hi", "-l", "293+1")


def test_a_prompt_longer_than_the_context_gets_one_line(trit, model):
    stderr = trit("run", model, "--raw", "x" * 100, "-c", 64, status=1).stderr
    assert re.fullmatch(r"trit: the prompt is too long: 100 tokens .* context of 64; .*-c\n", stderr)
    assert "-c" not in trit.refuses("run", model, input="x" * 40000)


def test_a_missing_or_broken_template(trit, tmp_path, model):
    bare = variants.gguf().write(tmp_path / "bare.gguf", **{"tokenizer.chat_template": None})
    assert "template" in trit.refuses("run", bare, "hi")
    assert trit("run", bare, "hi", "--raw", *ONLY_A, "-n", 2).stdout == "aa\n"
    (tmp_path / "broken.jinja").write_text("{% if %}")
    assert "broken.jinja" in trit.refuses("run", model, "hi", "--chat-template-file", tmp_path / "broken.jinja")


@pytest.mark.parametrize("command", [["run", "hi", *ONLY_A], ["tokenize"], ["inspect"], ["bench", "-p", 2, "-n", 0]])
def test_lost_output_is_an_error_and_no_signal(trit, model, command):
    words = [command[0], model, *command[1:]]
    with open("/dev/full", "wb") as full:
        assert "standard output: No space left" in trit.refuses(*words, stdout=full)
    reader, writer = os.pipe()
    os.close(reader)
    assert "standard output: Broken pipe" in trit.refuses(*words, stdout=writer)
    os.close(writer)
    assert "standard output" in trit.refuses(*words, stdout=subprocess.DEVNULL, preexec_fn=lambda: os.close(1))


def started(trit, *args):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([trit.path, "run", *map(str, args)], env=trit.env, **pipes)


def test_a_silent_pipe_is_waited_for(trit, model, reply):
    with started(trit, model, "sum up", "-n", 60, "--seed", 1, "--ignore-eos") as run:
        assert b"waiting for standard input" in run.stderr.readline()
        assert run.communicate(b"late\n", timeout=120)[0].decode() == reply("late\n\nsum up")


def test_a_hang_up_that_is_ignored_cuts_no_reply(trit, model, tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        run = started(trit, model, "x", *ONLY_A, "--ignore-eos", "-n", 1000, "--cache-dir", tmp_path)
    finally:
        signal.signal(signal.SIGHUP, before)
    with run:
        run.stdin.close()
        assert run.stdout.read(1) == b"a"
        run.send_signal(signal.SIGHUP)
        assert run.stdout.read() == b"a" * 999 + b"\n" and run.wait() == 0


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_run_that_is_stopped_saves_its_prompt(trit, model, tmp_path, stop):
    ask = [model, "x" * 600, *ONLY_A, "--ignore-eos", "--cache-dir", tmp_path / "cache"]
    with started(trit, *ask) as run:
        run.stdin.close()
        assert run.stdout.read(1) == b"a"
        run.send_signal(stop)
        assert b"(stopped)" in run.stderr.read() and run.wait() == -stop
    assert int(re.search(r"(\d+) reused", trit("run", *ask, "-n", 1).stderr)[1]) >= 600
