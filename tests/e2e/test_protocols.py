"""Chat Completions, Responses and Messages, through the official clients and on the wire."""

import json
import math
import re

import anthropic
import openai
import pydantic
import pytest
from clients import PATHS, ask, body_for, json_call, results_for, stage, xml_call

each_protocol = pytest.mark.parametrize("protocol", PATHS)

GREETING = "Grüße, 世界 🌳! END of it."
THOUGHT, ANSWER, HASTY = "Seven sixes make forty-two, as any table will show.", "It is 42.", "Probably 41."
TOOLS = {"read": {"path": {"type": "string"}, "limit": {"type": "integer"}}, "list": {}}
CALLS = [("read", {"path": "a.c", "limit": 20}), ("list", {})]
NO_THINKING = {"enable_thinking": False}


@pytest.fixture(scope="module")
def start(serve_module, tmp_path_factory):
    return stage(serve_module, tmp_path_factory)


@pytest.fixture
def greeter(start):
    return start("qwen2.5", GREETING, flags=("-c", 2048))


@pytest.fixture
def thinker(start):
    return start("qwen3.6", f"{THOUGHT}\n</think>\n\n{ANSWER}", HASTY)


@pytest.fixture
def caller(start):
    return start("qwen2.5", "Looking.\n" + "\n".join(json_call(n, **a) for n, a in CALLS), None, "All done.")


@pytest.fixture
def xml_caller(start):
    calls = "\n".join(xml_call(n, **a) for n, a in CALLS)
    return start("qwen3.8", f"Hmm.\n</think>\n\nLooking.\n\n{calls}", None, "Good.\n</think>\n\nAll done.")


# Text


@each_protocol
def test_text_and_usage(greeter, protocol):
    answer = ask(greeter, protocol)
    assert (answer.reasoning, answer.text, answer.calls, answer.ending) == ("", GREETING, [], "stop")
    prompt = greeter.ask("/apply-template", **body_for("chat"))["prompt"]
    assert answer.prompt_tokens == len(greeter.ask("/tokenize", content=prompt)["tokens"])
    assert 0 < ask(greeter, protocol).cached_tokens <= answer.prompt_tokens


@each_protocol
@pytest.mark.parametrize("stream", [False, True])
def test_timings(greeter, protocol, stream):
    answer = ask(greeter, protocol)
    reply = greeter.post(PATHS[protocol], body_for(protocol, stream=stream))
    objects = [event.get("response", event) for event in reply.events] if stream else [reply.json]
    (timings,) = [item["timings"] for item in objects if "timings" in item]
    assert timings["cache_n"] + timings["prompt_n"] == answer.prompt_tokens
    assert timings["predicted_n"] == answer.output_tokens and timings["predicted_ms"] > 0


@each_protocol
@pytest.mark.parametrize("limit", [1, 3])
def test_token_limit(greeter, protocol, limit):
    answer = ask(greeter, protocol, limit=limit)
    assert (answer.ending, answer.output_tokens) == ("length", limit)


@each_protocol
def test_stop_strings(greeter, protocol):
    answer = ask(greeter, protocol, **{"stop_sequences" if protocol == "messages" else "stop": ["never", "END"]})
    assert (answer.text, answer.ending) == (GREETING.split("END")[0], "stop")


def test_messages_names_the_stop_sequence(greeter):
    reply = greeter.anthropic.messages.create(**body_for("messages", stop_sequences=["never", "END"]))
    assert (reply.stop_reason, reply.stop_sequence) == ("stop_sequence", "END")


def test_counting(caller):
    expected = ask(caller, "chat", tools=TOOLS).prompt_tokens
    messages, responses = body_for("messages", tools=TOOLS), body_for("responses", tools=TOOLS)
    del messages["max_tokens"], responses["max_output_tokens"]
    assert caller.anthropic.messages.count_tokens(**messages).input_tokens == expected
    assert caller.anthropic.beta.messages.count_tokens(**messages).input_tokens == expected
    assert caller.openai.responses.input_tokens.count(**responses).input_tokens == expected
    assert caller.ask("/chat/completions/input_tokens", **body_for("chat", tools=TOOLS))["input_tokens"] == expected


def test_several_choices(greeter):
    reply = greeter.openai.chat.completions.create(**body_for("chat", n=3))
    assert [(choice.index, choice.message.content) for choice in reply.choices] == list(enumerate([GREETING] * 3))
    texts, endings = ["", "", ""], []
    for chunk in greeter.openai.chat.completions.create(**body_for("chat", n=3), stream=True):
        (choice,) = chunk.choices
        texts[choice.index] += choice.delta.content or ""
        endings += [choice.index] if choice.finish_reason else []
    assert (texts, sorted(endings)) == ([GREETING] * 3, [0, 1, 2])
    assert chunk.usage.completion_tokens == reply.usage.completion_tokens


def test_chat_logprobs(greeter):
    body = body_for("chat", logprobs=True, top_logprobs=3)
    tokens = greeter.openai.chat.completions.create(**body).choices[0].logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode().removesuffix("<|im_end|>") == GREETING
    for token in tokens:
        assert token.top_logprobs[0].bytes == token.bytes
        assert sum(math.exp(other.logprob) for other in token.top_logprobs) == pytest.approx(1, abs=1e-3)
    chunks = [chunk.choices[0].logprobs for chunk in greeter.openai.chat.completions.create(**body, stream=True)]
    assert [token.bytes for chunk in chunks if chunk for token in chunk.content] == [token.bytes for token in tokens]


def test_responses_logprobs(greeter):
    reply = greeter.openai.responses.create(**body_for("responses", include=["message.output_text.logprobs"]))
    assert b"".join(bytes(token.bytes) for token in reply.output[0].content[0].logprobs).startswith(GREETING.encode())


def test_chat_stream_on_the_wire(caller):
    body = body_for("chat", tools=TOOLS, stream=True, stream_options={"include_usage": True})
    reply = caller.post(
        PATHS["chat"], body | {"return_progress": True, "timings_per_token": True, "cache_prompt": False}
    )
    *chunks, last = reply.events
    assert reply.text.endswith("data: [DONE]\n\n") and last["choices"] == []
    assert all("timings" in chunk for chunk in chunks)
    progress = [chunk["prompt_progress"] for chunk in chunks if "prompt_progress" in chunk][-1]
    assert progress["processed"] == progress["total"] == last["usage"]["prompt_tokens"]
    choices = [chunk["choices"][0] for chunk in chunks]
    assert choices[0]["delta"]["role"] == "assistant"
    assert [choice["finish_reason"] for choice in choices if choice["finish_reason"]] == ["tool_calls"]
    deltas = [call for choice in choices for call in choice["delta"].get("tool_calls", [])]
    firsts = [call for call in deltas if "id" in call]
    assert [(call["index"], call["type"], call["function"]["name"]) for call in firsts] == [
        (0, "function", "read"),
        (1, "function", "list"),
    ]
    assert deltas[0] == firsts[0] and sum(call["index"] == 0 for call in deltas) > 3


@pytest.mark.slow
def test_heartbeats_while_queued(start):
    server = start("qwen2.5", GREETING, flags=("-np", 1))
    busy = server.send("POST", PATHS["chat"], body_for("chat", limit=-1, ignore_eos=True, stream=True))
    blocker = busy.getresponse()
    waiting = {name: server.send("POST", path, body_for(name, stream=True)) for name, path in PATHS.items()}
    beats = {
        "chat": (b'"delta":{}', 1),
        "messages": (b"event: ping\n", 1),
        "responses": (b"event: response.in_progress\n", 2),
    }
    streams = {name: connection.getresponse() for name, connection in waiting.items()}
    for name, (line, times) in beats.items():
        for _ in range(times):
            assert any(line in other for other in iter(streams[name].readline, b""))
    blocker.close()
    busy.close()
    for name, stream in streams.items():
        assert b"timings" in stream.read()
        waiting[name].close()


@pytest.mark.slow
@each_protocol
def test_a_loop_is_named(start, protocol):
    server = start("qwen2.5", "Round and about we go. ")
    (end,) = server.ask("/tokenize", content="<|im_end|>")["tokens"]
    for stream in False, True:
        body = body_for(protocol, limit=5000, logit_bias={end: False}, stream=stream)
        assert '"stop_cause":"loop"' in server.post(PATHS[protocol], body).text


# Thinking


@each_protocol
def test_thinking_comes_apart(thinker, protocol):
    answer = ask(thinker, protocol, stop=["sixes"], thinking={"type": "adaptive"})
    assert (answer.reasoning, answer.text, answer.ending) == (THOUGHT, ANSWER, "stop")


@pytest.mark.parametrize(
    "protocol, fields",
    [
        ("chat", {"reasoning_effort": "none"}),
        ("responses", {"reasoning": {"effort": "none"}}),
        ("messages", {"thinking": {"type": "disabled"}}),
    ],
)
def test_thinking_off(thinker, protocol, fields):
    answer = ask(thinker, protocol, **fields)
    assert (answer.reasoning, answer.text) == ("", HASTY)


@pytest.mark.parametrize(
    "protocol, fields",
    [
        ("chat", {"thinking_budget_tokens": 4}),
        ("chat", {"reasoning_budget_tokens": 4}),
        ("responses", {"thinking_budget": 4}),
        ("messages", {"thinking": {"type": "enabled", "budget_tokens": 4}}),
    ],
)
def test_a_spent_budget_ends_in_an_answer(thinker, protocol, fields):
    answer = ask(thinker, protocol, **fields)
    assert answer.reasoning.startswith(THOUGHT[:6]) and "forty" not in answer.reasoning
    assert answer.text in (ANSWER, HASTY) and answer.ending == "stop"


def test_a_model_that_opens_its_own_thought(start):
    answer = ask(start("qwen3", f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}"), "chat")
    assert (answer.reasoning, answer.text) == (THOUGHT, ANSWER)


def test_inline_reasoning(thinker):
    answer = ask(thinker, "chat", reasoning_format="none")
    assert (answer.reasoning, answer.text) == ("", f"<think>\n{THOUGHT}\n</think>\n\n{ANSWER}")


# Tools


@each_protocol
@pytest.mark.parametrize("wire_format", ["caller", "xml_caller"])
def test_a_round_of_parallel_calls(request, wire_format, protocol):
    server, question = request.getfixturevalue(wire_format), [{"role": "user", "content": "Hi"}]
    first = ask(server, protocol, question, TOOLS)
    assert (first.text, first.calls, first.ending) == ("Looking.", CALLS, "tool_calls")
    assert len(set(first.ids)) == 2
    second = ask(
        server, protocol, question + first.history + results_for(protocol, dict.fromkeys(first.ids, "ok")), TOOLS
    )
    assert (second.text, second.calls, second.ending) == ("All done.", [], "stop")
    assert second.cached_tokens >= first.prompt_tokens - 2


@each_protocol
def test_parallel_calls_off(caller, protocol):
    off = {"parallel_tool_calls": False}
    if protocol == "messages":
        off = {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}
    assert ask(caller, protocol, tools=TOOLS, **off).calls == CALLS[:1]


@each_protocol
def test_tool_choice_none(caller, protocol):
    answer = ask(
        caller, protocol, tools=TOOLS, limit=20, tool_choice={"type": "none"} if protocol == "messages" else "none"
    )
    assert answer.calls == [] and answer.text.startswith("Looking.")


@pytest.mark.parametrize(
    "protocol, choice, names",
    [
        ("chat", "required", "ab"),
        ("responses", "required", "ab"),
        ("messages", {"type": "any"}, "ab"),
        ("chat", {"type": "function", "function": {"name": "b"}}, "b"),
        ("responses", {"type": "function", "name": "b"}, "b"),
        ("messages", {"type": "tool", "name": "b"}, "b"),
        ("responses", {"type": "allowed_tools", "mode": "required", "tools": [{"type": "function", "name": "b"}]}, "b"),
    ],
)
def test_a_call_is_forced_on_a_model_that_only_greets(greeter, protocol, choice, names):
    tools = {"a": {"x": {"const": 1}}, "b": {"x": {"const": 1}}}
    answer = ask(greeter, protocol, tools=tools, tool_choice=choice, parallel_tool_calls=False)
    ((name, arguments),) = answer.calls
    assert name in names and arguments in ({}, {"x": 1}) and (answer.text, answer.ending) == ("", "tool_calls")


def test_a_call_that_is_cut_off_never_looks_whole(caller):
    def replies(protocol):
        body = body_for(protocol, tools=TOOLS, limit=18)
        return caller.ask(PATHS[protocol], **body), caller.post(PATHS[protocol], body | {"stream": True}).events

    (choice,) = replies("chat")[0]["choices"]
    assert choice["finish_reason"] == "length"
    with pytest.raises(json.JSONDecodeError):
        json.loads(choice["message"]["tool_calls"][0]["function"]["arguments"])

    whole, events = replies("messages")
    assert (whole["stop_reason"], [block["type"] for block in whole["content"]]) == ("max_tokens", ["text"])
    assert [event["index"] for event in events if event["type"] == "content_block_start"] == [0, 1]
    assert [event["index"] for event in events if event["type"] == "content_block_stop"] == [0]

    whole, events = replies("responses")
    for response in whole, events[-1]["response"]:
        assert [item["status"] for item in response["output"]] == ["completed", "incomplete"]
        assert (response["status"], response["incomplete_details"]) == ("incomplete", {"reason": "max_output_tokens"})
    assert [event["item"]["type"] for event in events if event["type"] == "response.output_item.done"] == ["message"]


# (declared, as the model writes it, as the client gets it)
TYPED = [
    ({"type": "string"}, "02134", "02134"),
    ({"type": "string"}, "true", "true"),
    ({"type": "string"}, '{"a": 1}', '{"a": 1}'),
    ({"type": "string"}, "\n    if (a < b && c)\n", "\n    if (a < b && c)\n"),
    ({"type": "integer"}, " 5.0 ", 5),
    ({"type": "number"}, "-2.5", -2.5),
    ({"type": "boolean"}, "false", False),
    ({"type": "boolean"}, "True", True),
    ({"type": "null"}, "None", None),
    ({"type": "array"}, '[1, "b"]', [1, "b"]),
    ({"type": "object"}, '{"k": [null]}', {"k": [None]}),
    ({"type": ["string", "integer"]}, "7", 7),
    ({"anyOf": [{"type": "integer"}, {"type": "string"}]}, "seven", "seven"),
    ({"oneOf": [{"type": "string"}, {"type": "array"}]}, "[8]", [8]),
    ({"$ref": "#/properties/p0"}, "9", "9"),
    ({"type": "integer"}, "many", "many"),
    (None, "[3]", [3]),
    (None, "plain", "plain"),
]


@pytest.mark.parametrize(
    "template, protocol",
    [
        ("qwen3.5", "chat"),
        pytest.param("qwen3.6", "messages", marks=pytest.mark.slow),
        pytest.param("qwen3.8", "responses", marks=pytest.mark.slow),
        pytest.param("qwen3.5-small", "chat", marks=pytest.mark.slow),
    ],
)
def test_the_schema_types_a_value(start, template, protocol):
    server = start(template, xml_call("f", **{f"p{i}": row[1] for i, row in enumerate(TYPED)}))
    tools = {"f": {f"p{i}": row[0] for i, row in enumerate(TYPED) if row[0]}}
    ((_, arguments),) = ask(server, protocol, tools=tools, **NO_THINKING).calls
    assert json.dumps(arguments) == json.dumps({f"p{i}": row[2] for i, row in enumerate(TYPED)})


def test_a_call_ends_an_open_thought(start):
    answer = ask(start("qwen3.5", "I need it.\n" + xml_call("list")), "chat", tools=TOOLS)
    assert (answer.reasoning.strip(), answer.calls) == ("I need it.", [("list", {})])


def test_codex_namespaces_and_custom_tools(start):
    patch = '*** Begin\n+ x = "<\\>"\n*** End'
    server = start("bonsai-qwen3", json_call("mcp__docs__find", q="x") + "\n" + json_call("apply_patch", input=patch))
    find = {"type": "function", "name": "find", "description": "Finds.", "parameters": {"type": "object"}}
    tools = [
        {"type": "web_search"},
        {"type": "namespace", "name": "mcp__docs", "description": "Docs.", "tools": [find]},
        {
            "type": "custom",
            "name": "apply_patch",
            "format": {"type": "grammar", "syntax": "lark", "definition": "s: x"},
        },
    ]
    body = {"model": "any", "input": "Hi", "tools": tools}
    events = list(server.openai.responses.create(**body, stream=True))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    for first, second in done, server.openai.responses.create(**body).output:
        assert (first.type, first.namespace, first.name) == ("function_call", "mcp__docs", "find")
        assert (second.type, second.name, second.input) == ("custom_tool_call", "apply_patch", patch)
    assert "".join(event.delta for event in events if event.type == "response.custom_tool_call_input.delta") == patch


# Schemas


class Verdict(pydantic.BaseModel):
    guilty: bool


def test_schemas_apply_after_the_thinking(thinker):
    chat = thinker.openai.chat.completions.parse(**body_for("chat"), response_format=Verdict).choices[0].message
    assert isinstance(chat.parsed, Verdict) and chat.reasoning_content == THOUGHT
    assert isinstance(
        thinker.openai.responses.parse(**body_for("responses"), text_format=Verdict).output_parsed, Verdict
    )
    assert isinstance(
        thinker.anthropic.messages.parse(**body_for("messages"), output_format=Verdict).parsed_output, Verdict
    )


@pytest.mark.parametrize(
    "protocol, fields",
    [
        ("chat", {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": [1]}}}}),
        ("chat", {"response_format": {"type": "json_object", "schema": {"const": [1]}}}),
        ("chat", {"json_schema": {"const": [1]}}),
        ("responses", {"text": {"format": {"type": "json_schema", "name": "n", "schema": {"const": [1]}}}}),
        ("messages", {"output_config": {"format": {"type": "json_schema", "schema": {"const": [1]}}}}),
        ("messages", {"output_format": {"type": "json_schema", "schema": {"const": [1]}}}),
    ],
)
def test_every_spelling_of_a_schema(greeter, protocol, fields):
    assert json.loads(ask(greeter, protocol, **fields).text) == [1]


def test_json_object(greeter):
    assert ask(greeter, "chat", limit=8, response_format={"type": "json_object"}).text.lstrip().startswith("{")


# Errors


def test_overflow_is_worded_for_each_client(greeter):
    long = "x" * 3000
    count = greeter.ask("/v1/messages/count_tokens", **body_for("messages", long))["input_tokens"]
    for stream in False, True:
        with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as caught:
            greeter.openai.chat.completions.create(**body_for("chat", long), stream=stream)
        error = caught.value
        assert (error.code, error.body["n_prompt_tokens"], error.body["n_ctx"]) == (
            "context_length_exceeded",
            count,
            2048,
        )
        with pytest.raises(anthropic.BadRequestError, match=f"prompt is too long: {count} tokens > 2048 maximum"):
            greeter.anthropic.messages.create(**body_for("messages", long), stream=stream)
    with pytest.raises(openai.BadRequestError) as caught:
        greeter.openai.responses.create(**body_for("responses", long))
    assert caught.value.code == "context_length_exceeded"
    last = greeter.post(PATHS["responses"], body_for("responses", long, stream=True)).events[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", "context_length_exceeded")


def user(content):
    return [{"role": "user", "content": content}]


MISTAKES = [
    ("chat", {"messages": []}, "messages"),
    ("chat", {"messages": "Hi"}, "messages"),
    ("chat", {"messages": ["Hi"]}, "messages[0]"),
    ("chat", {"messages": [{"role": "robot"}]}, "messages[0].role"),
    ("chat", {"messages": user(5)}, "messages[0].content"),
    ("chat", {"messages": user(["a", {"type": "text", "text": 5}])}, "messages[0].content[1].text"),
    ("chat", {"messages": user([5])}, "messages[0].content[0].type"),
    ("chat", {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "messages[0].tool_calls[0].function.name"),
    ("chat", {"tools": {}}, "tools"),
    ("chat", {"tools": [{"type": "function"}]}, "tools[0].function.name"),
    ("chat", {"tools": [{"function": {"name": "f", "parameters": "x"}}]}, "tools[0].function.parameters"),
    ("chat", {"tool_choice": "required"}, "tool_choice"),
    ("chat", {"tool_choice": "sometimes"}, "tool_choice"),
    ("chat", {"tool_choice": {"type": "function", "function": {"name": "f"}}}, "tool_choice.name"),
    ("chat", {"functions": [{"name": "f"}]}, "functions"),
    ("chat", {"response_format": {"type": "yaml"}}, "response_format.type"),
    ("chat", {"response_format": {"type": "json_schema", "json_schema": {}}}, "response_format.json_schema.schema"),
    ("chat", {"chat_template_kwargs": {"enable_thinking": "no"}}, "chat_template_kwargs.enable_thinking"),
    ("chat", {"temperature": "hot"}, "temperature"),
    ("responses", {"input": None}, "input"),
    ("responses", {"previous_response_id": "resp_1"}, "previous_response_id"),
    ("responses", {"input": [{"type": "item_reference", "id": "x"}]}, "input[0].id"),
    ("responses", {"input": [{"type": "function_call"}]}, "input[0].name"),
    (
        "responses",
        {"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "custom"}]}]},
        "tools[0].tools[0].name",
    ),
    ("responses", {"tools": [{"type": "custom", "name": "f"}, {"type": "function", "name": "f"}]}, "tools[1].name"),
    ("responses", {"reasoning": {"effort": 3}}, "reasoning.effort"),
    ("responses", {"text": {"format": "json"}}, "text.format"),
    ("responses", {"n": 2}, "n"),
    ("messages", {"system": 5}, "system"),
    ("messages", {"messages": user([{"type": "tool_result", "content": {}}])}, "messages[0].content[0].content"),
    ("messages", {"thinking": {"type": "enabled", "budget_tokens": "many"}}, "thinking.budget_tokens"),
    ("messages", {"tools": [{"input_schema": {}}]}, "tools[0].name"),
]


@pytest.mark.parametrize("protocol, fields, path", MISTAKES, ids=[f"{row[0]}-{row[2]}" for row in MISTAKES])
def test_a_mistake_is_a_400_that_names_the_field(greeter, protocol, fields, path):
    for stream in False, True:
        reply = greeter.post(PATHS[protocol], body_for(protocol) | fields | {"stream": stream})
        assert (reply.status, reply.json["error"]["type"]) == (400, "invalid_request_error")
        assert re.match(re.escape(path) + ": ", reply.json["error"]["message"])
        assert reply.json.get("type") == ("error" if protocol == "messages" else None)


def mutations(value):
    """Copies of a JSON value, each with one part of it replaced by something of another type."""
    yield from (other for other in (None, 7, "x\0", [], [[]], {}) if other != value)
    if isinstance(value, dict):
        yield from (value | {key: other} for key in value for other in mutations(value[key]))
    if isinstance(value, list):
        yield from ([*value[:i], other, *value[i + 1 :]] for i in range(len(value)) for other in mutations(value[i]))


@each_protocol
def test_a_field_of_the_wrong_type_is_never_a_server_error(caller, protocol):
    first = ask(caller, protocol, tools=TOOLS, parallel_tool_calls=False)
    history = user([{"type": "text", "text": "Hi"}]) + first.history + results_for(protocol, {first.ids[0]: "ok"})
    choice = {"type": "allowed_tools", "tools": [{"name": "list"}]}
    body = body_for(protocol, history, {"list": {}}, tool_choice=choice, thinking={"type": "enabled"})
    path = PATHS[protocol] + ("/count_tokens" if protocol == "messages" else "/input_tokens")
    assert {caller.post(path, json.dumps(other).encode()).status for other in mutations(body)} == {200, 400}
