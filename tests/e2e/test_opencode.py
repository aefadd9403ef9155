"""A whole job in OpenCode's manner. The shapes of the requests follow its source and that of its provider package,
@ai-sdk/openai-compatible; the prompts are ours, and OpenCode itself does not run."""

import json
import re

import pytest
from clients import stage, xml_call

CONTEXT = 4096
SYSTEM = [{"role": "system", "content": "You are a coding agent."}, {"role": "system", "content": "<env>linux</env>"}]


def tool(name, required, **optional):
    properties = {key: {"type": kind} for key, kind in (required | optional).items()}
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", "type": "object", "properties": properties}
    return {
        "type": "function",
        "function": {"name": name, "description": name, "parameters": schema | {"required": [*required]}},
    }


TOOLS = [
    tool("read", {"filePath": "string"}, limit="number"),
    tool("edit", {"filePath": "string", "oldString": "string", "newString": "string"}, replaceAll="boolean"),
]


class Overflow(Exception):
    pass


def step(server, messages, tools=None):
    """The assistant's message as OpenCode sends it back, and the usage."""
    body = {
        "model": "puppet",
        "max_tokens": 32000,
        "messages": messages,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    body |= {"tools": tools, "tool_choice": "auto"} if tools else {}
    reply = server.post("/v1/chat/completions", body, {"User-Agent": "opencode/1"})
    if reply.status == 400 and re.search("exceeds the available context size", reply.json["error"]["message"]):
        raise Overflow
    assert reply.status == 200, reply.text
    deltas = [choice["delta"] for event in reply.events for choice in event["choices"]]
    calls = {}
    for piece in (piece for delta in deltas for piece in delta.get("tool_calls", [])):
        if piece["index"] in calls:
            calls[piece["index"]]["function"]["arguments"] += piece["function"]["arguments"]
        else:  # the provider fails on a first delta that lacks either
            assert piece["id"] and piece["function"]["name"]
            calls[piece.pop("index")] = piece
    message = {"role": "assistant"} | {
        key: "".join(d.get(key) or "" for d in deltas) for key in ("content", "reasoning_content")
    }
    if calls:
        message |= {"content": message["content"] or None, "tool_calls": [*calls.values()]}
    return message, reply.events[-1]["usage"]


def the_call(message):
    (call,) = message["tool_calls"]
    return call["id"], call["function"]["name"], json.loads(call["function"]["arguments"])


@pytest.mark.release
def test_a_whole_job(serve, tmp_path_factory, tmp_path):
    old, new = "    return a - b;", "    return a + b;"
    source = tmp_path / "add.c"
    source.write_text(f"int add(int a, int b)\n{{\n{old}\n}}\n")
    server = stage(serve, tmp_path_factory)(
        "qwen3.6",
        "Look first.\n</think>\n\nFixing add\n\n" + xml_call("read", filePath="add.c", limit=50),
        None,
        "Wrong sign!\n</think>\n\nOne character is off.\n\n"
        + xml_call("edit", oldString=old, newString=new, replaceAll=False, filePath="add.c"),
        flags=("-c", CONTEXT),
    )
    history = [
        {"role": "user", "content": [{"type": "text", "text": "Fix add.c"}, {"type": "text", "text": "Be quick."}]}
    ]

    reading, first = step(server, SYSTEM + history, TOOLS)
    id, name, arguments = the_call(reading)
    assert (name, arguments) == ("read", {"filePath": "add.c", "limit": 50})

    # The title is asked for beside the first step, with another system prompt and two user messages in a row.
    titling = [{"role": "system", "content": "You name threads."}, {"role": "user", "content": "Name this one:\n"}]
    assert step(server, titling + history)[0]["content"].splitlines()[0] == "Fixing add"

    history += [reading, {"role": "tool", "tool_call_id": id, "content": source.read_text()}]
    editing, second = step(server, SYSTEM + history, TOOLS)
    assert second["prompt_tokens_details"]["cached_tokens"] >= first["prompt_tokens"] - 2
    id, name, arguments = the_call(editing)
    assert (name, arguments["replaceAll"]) == ("edit", False)
    source.write_text(source.read_text().replace(arguments["oldString"], arguments["newString"]))
    assert source.read_text() == f"int add(int a, int b)\n{{\n{new}\n}}\n"

    history += [editing, {"role": "tool", "tool_call_id": id, "content": "warning: unused\n" * CONTEXT}]
    with pytest.raises(Overflow):
        step(server, SYSTEM + history, TOOLS)

    # Compaction has the calls in its history but declares no tools. Old results have been pruned.
    history[-1]["content"] = "[cleared]"
    asking = [{"role": "system", "content": "You summarise."}, *history, {"role": "user", "content": "Summarise."}]
    summary, _ = step(server, asking)
    assert summary["content"].startswith("One character is off.") and "tool_calls" not in summary

    history = [{"role": "user", "content": "What did we do?"}, summary, {"role": "user", "content": "Go on."}]
    carrying_on, last = step(server, SYSTEM + history, TOOLS)
    assert the_call(carrying_on)[1] == "read"
    assert (
        last["prompt_tokens_details"]["cached_tokens"] > first["prompt_tokens"] * 0.9
    )  # the tools and the system turn
