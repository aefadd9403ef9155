"""The command, the server and the library give the same reply to the same request."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from clients import oracle, write_puppet, write_thinker
from test_chat import TIMINGS, chat  # noqa: F401
from test_trained import widened

# --think: (the library's enum trit_thinking, the server's fields)
THINKING = {
    "auto": (0, {}),
    "off": (1, {"enable_thinking": False}),
    "low": (2, {"reasoning_effort": "low"}),
    "on": (5, {"enable_thinking": True}),
}


def through_library(trit, model, think, seed, limit, *messages):
    words = [Path(trit.path).with_name("library_client"), model, THINKING[think][0], seed, limit, *messages]
    done = subprocess.run(list(map(str, words)), env=trit.env, stdout=subprocess.PIPE, check=True, timeout=600)
    return [json.loads(line) for line in done.stdout.splitlines()]


def through_server(server, think, seed, limit, *messages):
    """The same form as the library's client prints."""
    history, replies = [], []
    for message in messages:
        history.append({"role": "user", "content": message})
        reply = server.ask("/v1/chat/completions", messages=history, seed=seed, max_tokens=limit, **THINKING[think][1])
        said, notices = reply["choices"][0]["message"], reply.get("notices", [])
        history.append(said)
        replies.append(
            {
                "text": said["content"] or "",
                "reasoning": said.get("reasoning_content", ""),
                "prompt_tokens": reply["usage"]["prompt_tokens"],
                "tokens": reply["usage"]["completion_tokens"],
                "thought_cut": any(notice["type"] == "thought_cut" for notice in notices),
                "notices": "".join(notice["message"] + "\n" for notice in notices),
            }
        )
    return replies


def agreed_replies(trit, server, model, think, seed, limit, *messages):
    replies = through_server(server, think, seed, limit, *messages)
    assert through_library(trit, model, think, seed, limit, *messages) == replies
    first = replies[0]
    done = trit("run", model, messages[0], "--think", think, "--seed", seed, "-n", limit)
    assert done.stdout.removesuffix("\n") == first["text"].removesuffix("\n")
    assert first["reasoning"] in done.stderr and first["notices"] in done.stderr
    tokens, _, prompt_tokens, _ = re.search(TIMINGS, done.stderr).groups()
    assert (int(tokens), int(prompt_tokens)) == (first["tokens"], first["prompt_tokens"])
    return replies


def test_a_rotated_ternary_smollm2(trit, serve, smollm2):
    model = widened(smollm2, "wide-rot-PQ2_0", "PQ2_0", "--rotate")
    first, _ = agreed_replies(trit, serve(model), model, "auto", 1, 10, "What is the capital of France?", "And Spain?")
    assert "Paris" in first["text"]


@pytest.mark.parametrize("architecture", ["qwen3", "qwen35"])
def test_a_random_model_in_each_mode_of_thinking(trit, serve, tmp_path, architecture):
    model = write_thinker(tmp_path / "model.gguf", architecture)
    server = serve(model)
    replies = {think: agreed_replies(trit, server, model, think, 5, 24, "Hi", "More")[0] for think in THINKING}
    assert replies["auto"] == replies["on"] and replies["auto"]["thought_cut"]
    assert "room for the answer" in replies["auto"]["notices"]
    assert not replies["off"]["reasoning"] and not replies["off"]["notices"]
    assert through_server(server, "auto", 4, 24, "Hi")[0] != replies["auto"]


@pytest.mark.parametrize(
    ("answer", "template"),
    [
        ("Models end a thought with the tag </think> and then answer.", "qwen3.6"),
        ("Write the line\n</think>\n\nto stop.", "qwen3.5"),
    ],
)
def test_a_closing_tag_in_an_answer_stays_in_the_history(trit, serve, chat, tmp_path, answer, template):  # noqa: F811
    model = write_puppet(tmp_path / "puppet.gguf", template, answer)
    first, second = agreed_replies(trit, serve(model), model, "off", 1, 200, "one", "two")
    assert first["text"] == answer

    # A puppet has a token for each byte, for each tag, and for a blank line.
    history = [("user", "one"), ("assistant", answer), ("user", "two")]
    messages = [{"role": role, "content": text, "reasoning_content": ""} for role, text in history]
    expected = oracle(template)(messages, enable_thinking=False)
    assert answer in expected
    assert second["prompt_tokens"] == len(re.sub(r"<\|\w+\|>|</?think>|\n\n", "#", expected))

    terminal = chat(model, "--think", "off")
    assert [terminal.counts(text)[0] for text in ("one", "two")] == [first["prompt_tokens"], second["prompt_tokens"]]


def test_a_nul_does_not_end_the_librarys_text(trit, tmp_path):
    model = write_puppet(tmp_path / "puppet.gguf", "qwen2.5", "Before\0and after")
    assert through_library(trit, model, "auto", 1, 50, "Hi")[0]["text"] == "Before\ufffdand after"
