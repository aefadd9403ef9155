"""The generation loop on the real engine, with models that say a given text."""

import re

import puppet
import pytest
from conftest import DATA

THOUGHT = "First count the 🍎, then weigh 漢字 against each other, slowly, until nothing else remains to ponder."
ANSWER = "Fünf Äpfel. STOP Then pears."
CLOSING = "\n\nI have thought enough and will answer now."


@pytest.fixture(scope="module", params=["qwen3.5", "qwen3"], ids=["prompt opens the block", "model opens it"])
def thinker(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("generate") / "thinker.gguf"
    opening = "<think>\n" if request.param == "qwen3" else ""
    script = f"{opening}{THOUGHT}\n</think>\n\n{ANSWER}"
    puppet.write(path, DATA / "templates" / f"{request.param}.jinja", script, after_think="Hurried: six.")
    return path


@pytest.fixture(scope="module")
def talker(tmp_path_factory):
    """Its tokens are three bytes long, so they cut through the characters."""
    path = tmp_path_factory.mktemp("generate") / "talker.gguf"
    puppet.write(path, DATA / "templates" / "smollm2.jinja", "ab😀cd漢<think>xyz</think>end<|im_start|>fin")
    return path


def tokens_of(done):
    return int(re.search(r"(\d+) tokens?\b[^\n]*tok/s", done.stderr)[1])


def test_reasoning_and_answer_are_split(trit, thinker):
    done = trit("run", thinker, "?")
    assert done.stdout == ANSWER + "\n"
    assert f"\n{THOUGHT}\n" in done.stderr and "think>" not in done.stderr


def test_stop_strings_apply_only_to_the_answer(trit, thinker):
    done = trit("run", thinker, "?", "--stop", "weigh", "--stop", " STOP")
    assert done.stdout == "Fünf Äpfel.\n" and THOUGHT in done.stderr


def test_a_spent_budget_forces_an_answer(trit, thinker):
    done = trit("run", thinker, "?", "--reasoning-budget", 4)
    assert done.stdout == "Hurried: six.\n"
    assert re.search(rf"\nFirst[^\n]{{1,8}}{CLOSING}\n", done.stderr)


def test_unlimited_thinking_still_leaves_room_for_an_answer(trit, thinker):
    done = trit("run", thinker, "?", "--reasoning-budget", -1, "-n", 28)
    assert done.stdout == "Hurried: six.\n" and tokens_of(done) <= 28


def test_late_tags_are_text_and_control_tokens_print_nothing(trit, talker):
    assert trit("run", talker, "?").stdout == "ab😀cd漢<think>xyz</think>endfin\n"


def test_a_limit_inside_a_character_leaves_valid_text(trit, talker):
    assert trit("run", talker, "?", "-n", 1).stdout == "ab\ufffd\n"
    assert trit("run", talker, "?", "-n", 2, "--stop", "😀!").stdout == "ab😀\n"


def test_a_full_context_ends_the_reply(trit, talker):
    done = trit("run", talker, "--raw", "12345", "-c", 40, "--ignore-eos", status=1)
    assert tokens_of(done) == 35 and "the context is full" in done.stderr


def test_a_seed_repeats_a_reply(trit, fixtures):
    def reply(seed, *flags):
        model = fixtures / "qwen2-mixed.gguf"
        return trit("run", model, "--raw", "seed", "-n", 30, "--ignore-eos", "--seed", seed, *flags).stdout

    assert reply(1) == reply(1, "-t", 1, "-b", 1) != reply(2)
    assert reply(1, "--temp", 0) == reply(2, "--top-k", 1)


def test_a_stop_token_inside_the_thought_still_gets_an_answer(trit, tmp_path):
    path = tmp_path / "quitter.gguf"
    puppet.write(path, DATA / "templates" / "qwen3.5.jinja", "It must be six.", after_think="Six, then.")
    done = trit("run", path, "?")
    assert done.stdout == "Six, then.\n" and "It must be six.\n" in done.stderr


@pytest.mark.slow
def test_a_loop_is_stopped_with_the_reason(trit, tmp_path):
    """With its stop token forbidden, a puppet starts again."""
    path = tmp_path / "bore.gguf"
    puppet.write(path, DATA / "templates" / "qwen3.5.jinja", "Wait, let me check. ", after_think="Six, then.")
    stop = trit("tokenize", path, input="<|im_end|>").stdout.strip("[] \n")
    done = trit("run", path, "?", "--logit-bias", f"{stop}-inf", "--temp", 0, status=1)
    assert "the thinking was ended because it kept repeating itself" in done.stderr
    assert "the reply kept repeating itself" in done.stderr and done.stdout.startswith("Six, then.")
