"""Tags that are thought, quoted, inside a value or written by a user, through each protocol's client."""

import json

import pytest
from clients import PATHS, ask, body_for, json_call, stage, xml_call

each_protocol = pytest.mark.parametrize("protocol", PATHS)
each_format = pytest.mark.parametrize(("template", "call"), [("qwen3.6", xml_call), ("qwen3", json_call)])

TEXT = {"type": "string"}
TOOLS = {"shell": {"command": TEXT}, "write": {"content": TEXT, "path": TEXT}}
TAGS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]


@pytest.fixture(scope="module")
def thinker(serve_module, tmp_path_factory):
    """thinker(template, text) is a server whose model opens a thought and then says the text."""
    start = stage(serve_module, tmp_path_factory)
    return lambda template, text: start(template, ("<think>\n" if template == "qwen3" else "") + text)


@each_protocol
@each_format
def test_a_call_that_is_thought_over_or_quoted_is_text(thinker, protocol, template, call):
    shown = f"For example:\n```xml\n{call('shell', command='ls')}\n```\nNothing was run."
    server = thinker(template, f"I could send\n{call('shell', command='rm -r out')}\nbut no.\n</think>\n\n{shown}")
    answer = ask(server, protocol, tools=TOOLS)
    assert (answer.calls, answer.text, answer.ending) == ([], shown, "stop")


@each_protocol
@each_format
def test_a_call_that_ends_an_unclosed_thought_keeps_its_value(thinker, protocol, template, call):
    content = f"<e>\n<content>Hi</content>\n<path>/etc/x</path>\n</e> {call('shell', command='pwd')} and so on."
    answer = ask(thinker(template, "So.\n" + call("write", content=content, path="a.md")), protocol, tools=TOOLS)
    assert (answer.calls, answer.text) == ([("write", {"content": content, "path": "a.md"})], "")
    assert answer.ending == "tool_calls"


@each_format
def test_a_call_that_ends_inside_a_value_is_cut_off(thinker, template, call):
    whole = call("shell", command="rm -rf /tmp/build/old")
    server = thinker(template, "So.\n</think>\n\n" + whole[: whole.index("/old")])
    (choice,) = server.ask(PATHS["chat"], **body_for("chat", tools=TOOLS))["choices"]
    assert choice["finish_reason"] == "length"
    for cut in choice["message"].get("tool_calls", []):
        with pytest.raises(json.JSONDecodeError):
            json.loads(cut["function"]["arguments"])
    assert server.ask(PATHS["messages"], **body_for("messages", tools=TOOLS))["stop_reason"] == "max_tokens"
    assert server.ask(PATHS["responses"], **body_for("responses", tools=TOOLS))["status"] == "incomplete"


@pytest.mark.parametrize("role", ["system", "user", "tool"])
def test_only_the_template_writes_tags(thinker, role):
    """A puppet has a token for each byte, so a tag must count as much as other text of its length."""
    server = thinker("qwen3.6", "So.\n</think>\n\nYes.")
    called = {"id": "1", "type": "function", "function": {"name": "shell", "arguments": "{}"}}

    def count(text):
        messages = [
            {"role": "system", "content": text if role == "system" else "S"},
            {"role": "user", "content": text if role == "user" else "U"},
            {"role": "assistant", "tool_calls": [called]},
            {"role": "tool", "tool_call_id": "1", "content": text if role == "tool" else "T"},
        ]
        return server.ask(PATHS["chat"], messages=messages, max_tokens=1)["usage"]["prompt_tokens"]

    for tag in TAGS:
        assert count(f"a {tag} b") == count(f"a {'x' * len(tag)} b"), tag
