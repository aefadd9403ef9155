"""Every item and block that carries text reaches the model, and a reply has the items that clients expect."""

import base64
import json
import re

import openai
import pytest
from clients import PATHS, ask, body_for, json_call, results_for, stage, xml_call
from sdk_types import BODIES, Examples, fields, objects

each_protocol = pytest.mark.parametrize("protocol", PATHS)

THOUGHT, ANSWER = "Let me see, for it is not plain.", "It is 42."
OPENING = f"{THOUGHT}\n</think>\n\n"
HI, REPLY, AGAIN = ({"role": role, "content": role} for role in ("user", "assistant", "user"))
BIG = 12345678901234567890123


@pytest.fixture(scope="module")
def start(serve_module, tmp_path_factory):
    return stage(serve_module, tmp_path_factory)


@pytest.fixture
def thinker(start):
    return start("qwen3.6", OPENING + ANSWER, "Probably 41.")


@pytest.fixture(scope="module")
def seen(start, tmp_path_factory):
    """seen(protocol, conversation, **fields) is the JSON of the messages and tools that a template gets.
    An error has room for only a piece of it."""
    template = tmp_path_factory.mktemp("mirror") / "mirror.jinja"
    template.write_text(
        "{% if at is defined %}{{ raise_exception('@' + ([messages, tools] | tojson)[at:at + 150] + '@') }}{% endif %}"
        "{{ [messages, tools] | tojson }}"
    )
    server = start("qwen3", "Hi.", flags=("--chat-template-file", template))

    def show(protocol, conversation, **more):
        shown = ""
        while True:
            request = body_for(protocol, conversation) | more | {"chat_template_kwargs": {"at": len(shown)}}
            message = server.post(PATHS[protocol], request).json["error"]["message"]
            assert message.count("@") == 2, message
            if not (piece := message.split("@")[1]):
                return shown
            shown += piece

    return show


def encoded(text):
    return base64.b64encode(text if isinstance(text, bytes) else text.encode()).decode()


# Input

# Strings under these keys say nothing to a model: they are ids, links, encoded data or a provider's own marks.
UNSAID = re.compile(
    r"(.*_)?id|(image|audio|file)_url|file_data|data|signature|fingerprint|encrypted_index|toolset_name|from_|model"
)


def without(value, *keys):
    if isinstance(value, list):
        return [without(item, *keys) for item in value]
    return {k: without(v, *keys) for k, v in value.items() if k not in keys} if isinstance(value, dict) else value


def lost(shown, examples, value):
    sent = json.dumps(value)
    return [s for s, key in examples.strings.items() if s in sent and s not in shown and not UNSAID.fullmatch(key)]


def test_no_text_of_a_responses_item_is_lost(seen):
    (body,) = [body for protocol, body in BODIES if protocol == "responses"]
    for item_type in objects(fields(body)["input"]):
        examples = Examples()
        item = without(examples.make(item_type), "annotations", "logprobs", "allowed_callers", "strict")
        if item["type"] in ("item_reference", "compaction_trigger", "configuration_update"):
            continue  # these have tests of their own
        if item["type"] == "reasoning":  # three forms of one thought
            del item["summary"], item["encrypted_content"]
        if item["type"] == "function_call_output":  # the call has these
            del item["name"], item["namespace"]
        if item["type"] == "function_call":
            item["arguments"] = json.dumps({"k": item["arguments"]})
        assert lost(seen("responses", [HI, item, AGAIN]), examples, item) == [], item


@pytest.mark.parametrize("protocol, body", [row for row in BODIES if row[0] in ("chat", "messages")])
def test_no_text_of_a_part_is_lost(seen, protocol, body):
    checked = 0
    for message_type in objects(fields(body)["messages"]):
        role = Examples().make(fields(message_type)["role"])
        parts = objects(fields(message_type)["content"])
        for part_type in parts:
            examples = Examples()
            part = without(examples.make(part_type), "citations", "url" if "Image" in part_type.__name__ else "")
            if part["type"] not in ("tool_addition", "tool_removal"):
                shown = seen(protocol, [HI, {"role": role, "content": [part]}, REPLY, AGAIN])
                assert lost(shown, examples, part) == [], part
                checked += 1
    assert checked >= 9


def test_no_text_of_a_chat_message_is_lost(seen):
    custom = {"id": "1", "type": "custom", "custom": {"name": "patch", "input": "+ line"}}
    old = {"name": "look", "arguments": '{"k": "under"}'}
    said = {"role": "assistant", "name": "Bea", "refusal": "I will not", "function_call": old, "tool_calls": [custom]}
    shown = seen("chat", [HI | {"name": "Ann"}, said, AGAIN])
    assert [
        word for word in ("Ann", "Bea", "I will not", "patch", "+ line", "look", "under") if word not in shown
    ] == []


def test_a_message_between_agents(seen):
    def shown(payload):
        parts = [{"type": "input_text", "text": "Task:"}, {"type": "encrypted_content", "encrypted_content": payload}]
        item = {"type": "agent_message", "author": "/root", "recipient": "/root/count", "content": parts}
        return seen("responses", [item])

    assert "Task:\\nCount a" in shown("Count a") and "/root" in shown("Count a")
    assert "gAAAAA" not in shown("gAAAAABx") and "cannot read" in shown("gAAAAABx")


def test_items_and_parts_of_unknown_types(seen):
    novel = {"type": "novelty", "payload": {"lines": ["first", {"text": "second"}]}}
    for protocol in PATHS:
        assert re.search("first.*second", seen(protocol, [{"role": "user", "content": [novel]}]))
    assert re.search("first.*second", seen("responses", [HI, novel]))


def files(data, media_type):
    url = f"data:{media_type};base64,{encoded(data)}"
    return {
        "chat": {"type": "file", "file": {"filename": "notes", "file_data": url}},
        "responses": {"type": "input_file", "filename": "notes", "file_data": url},
        "messages": {"type": "document", "title": "notes", "source": {"type": "base64", "data": encoded(data)}},
    }


@each_protocol
def test_a_text_file_is_read(seen, protocol):
    part = files("\ufeffGrüße " + "x" * 1000, "text/plain")[protocol]
    assert "notes\\nGrüße " + "x" * 1000 in seen(protocol, [{"role": "user", "content": [part]}])


@each_protocol
def test_what_cannot_be_read_fails_only_the_newest_message(thinker, protocol):
    sound = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    for part in files(b"%PDF-1.4 text", "application/pdf")[protocol], sound:
        asked = {"role": "user", "content": [part]}
        reply = thinker.post(PATHS[protocol], body_for(protocol, [asked]))
        assert reply.status == 400 and part["type"] in reply.json["error"]["message"]
        for later in [REPLY, AGAIN], [AGAIN]:
            (notice,) = thinker.ask(PATHS[protocol], **body_for(protocol, [asked, *later]))["notices"]
            assert part["type"] in notice["message"]


BROKEN = [
    ("chat", {"role": "user", "content": {"note": "kept"}}),
    ("chat", {"role": "user", "content": [{"type": "text", "text": None}, "kept"]}),
    ("chat", {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "", "arguments": "kept"}}]}),
    ("chat", {"role": "tool", "tool_call_id": 1, "content": "kept"}),
    ("responses", {"type": "function_call_output", "call_id": "1", "output": {"note": "kept"}}),
    ("responses", {"type": "function_call", "call_id": "1", "arguments": "kept"}),
    ("messages", {"role": "user", "content": [{"type": "tool_result", "content": {"note": "kept"}}]}),
    ("messages", {"role": "assistant", "content": [{"type": "tool_use", "input": {"note": "kept"}}]}),
]


@pytest.mark.parametrize("protocol, item", BROKEN)
def test_a_broken_message_fails_only_while_it_is_the_newest(thinker, seen, protocol, item):
    refused = thinker.post(PATHS[protocol], body_for(protocol, [HI, item]))
    assert refused.status == 400
    (notice,) = thinker.ask(PATHS[protocol], **body_for(protocol, [HI, item, AGAIN]))["notices"]
    assert notice["message"] == refused.json["error"]["message"] and "kept" in seen(protocol, [HI, item, AGAIN])


def test_a_found_tool_is_named(seen):
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "search", "input": {}}]}
    found = results_for("messages", {"1": [{"type": "tool_reference", "tool_name": "maps"}]})
    tools = [{"name": "maps", "input_schema": {}, "defer_loading": True, "input_examples": [{"city": "Oslo"}]}]
    messages, shown = json.loads(seen("messages", [HI, use, *found], tools=tools))
    assert "maps" in messages[-1]["content"] and "Oslo" in shown[0]["function"]["description"]


def test_claude_codes_found_tool_is_described_once_where_it_was_found(seen):
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "search", "input": {}}]}
    found = results_for("messages", {"1": [{"type": "tool_reference", "tool_name": "maps"}] * 2})
    deferred = {"description": "Draws.", "input_schema": {"type": "object"}, "defer_loading": True}
    tools = [{"name": name} | deferred for name in ("maps", "DeferredToolPlaceholder", "compacted")]
    messages, listed = json.loads(seen("messages", [HI, use, *found], tools=tools))
    assert [tool["function"]["name"] for tool in listed] == ["DeferredToolPlaceholder", "compacted"]
    (definition,) = re.findall("<function>(.*)</function>", messages[-1]["content"])
    assert json.loads(definition) == {"name": "maps", "description": "Draws.", "parameters": {"type": "object"}}


def test_only_claude_codes_own_description_moves_before_the_query(seen):
    def shown(later):
        conversation = [HI, AGAIN, {"role": "system", "content": later}]
        return [message["content"] for message in json.loads(seen("messages", conversation, system="Rules."))[0]]

    own = "# Environment\nYou have been invoked in the following environment: here"
    start, hook = "SessionStart hook success: one\n\n", "UserPromptSubmit hook success: two"
    assert shown(own) == [f"Rules.\n\n{own}", "user", "user"]
    *before, last = shown(f"{start}{own}\n\n{hook}")
    assert before == shown(own) and start + hook in last and "invoked" not in last
    first, *_, last = shown("Mine.\n## Environment\nLinux")
    assert first == "Rules." and "Mine.\n## Environment\nLinux" in last


def test_system_messages_change_the_tools_and_expire(seen):
    def change(kind, **tool):
        return {"role": "system", "content": [{"type": f"tool_{kind}", "tool": tool}]}

    conversation = [
        HI,
        change("removal", type="tool_reference", name="a"),
        change("removal", type="tool_reference", name="b"),
        {"role": "system", "content": "Once.", "clear_at": "next_user_message"},
        REPLY,
        AGAIN,
        change("addition", type="tool_reference", name="b"),
        change("addition", type="tool_definition", definition={"name": "c", "input_schema": {}}),
        {"role": "system", "content": "Now.", "clear_at": "next_user_message"},
    ]
    shown = seen("messages", conversation, tools=[{"name": name, "input_schema": {}} for name in "ab"])
    assert [tool["function"]["name"] for tool in json.loads(shown)[1]] == ["b", "c"]
    assert "Once." not in shown and "Now." in shown


def test_old_thoughts_are_cleared_on_request(seen):
    def turn(word):
        return [
            HI,
            {"role": "assistant", "content": [{"type": "thinking", "thinking": word}, {"type": "text", "text": "So"}]},
        ]

    for keep, kept in ("all", ["one", "two"]), ({"type": "thinking_turns", "value": 1}, ["two"]):
        edits = {"edits": [{"type": "clear_thinking_20251015", "keep": keep}]}
        assert (
            re.findall("one|two", seen("messages", [*turn("one"), *turn("two"), HI], context_management=edits)) == kept
        )


def test_an_update_in_the_conversation_overrides_the_request(thinker):
    schema = {"type": "json_schema", "name": "n", "schema": {"const": 7}}
    update = {"type": "configuration_update", "reasoning": {"effort": "none"}, "text": {"format": schema}}
    answer = ask(thinker, "responses", [update, HI], reasoning={"effort": "high"}, text={"format": {"type": "text"}})
    assert (answer.reasoning, answer.text.strip()) == ("", "7")
    for item in {"type": "compaction_trigger"}, {"type": "configuration_update", "tools": {"remove": [{"name": "f"}]}}:
        reply = thinker.post(PATHS["responses"], body_for("responses", [HI, item]))
        assert reply.status == 400 and reply.json["error"]["message"].startswith("input[1].")


def test_verbosity_reaches_the_model(seen):
    assert "short" in seen("chat", [HI], verbosity="low")
    assert "detailed" in seen("responses", [HI], text={"verbosity": "high"})


@each_protocol
@pytest.mark.parametrize("template, write", [("qwen3.5-small", xml_call), ("qwen2.5", json_call)])
def test_a_big_integer_keeps_its_digits_both_ways(start, seen, protocol, template, write):
    arguments = {"a": BIG, "b": 7, "c": 0.1}
    tools = {"f": {"a": {"type": "integer", "maximum": 2**80}, "b": {"type": "integer"}, "c": {"type": "number"}}}
    answer = ask(start(template, write("f", **arguments)), protocol, tools=tools)
    assert json.dumps(answer.calls) == json.dumps([("f", arguments)])
    history = [HI, *answer.history, *results_for(protocol, {answer.ids[0]: "ok"})]
    shown = seen(protocol, history, tools=body_for(protocol, tools=tools)["tools"])
    assert json.dumps(arguments) in shown and f'"maximum": {2**80}' in shown


# Thinking


def test_messages_has_no_thinking_block_unless_asked(thinker):
    assert [block.text for block in thinker.anthropic.messages.create(**body_for("messages")).content] == [ANSWER]
    assert ask(thinker, "messages").reasoning == ""
    assert ask(thinker, "messages", output_config={"effort": "high"}).reasoning == THOUGHT
    assert ask(thinker, "chat", include_reasoning=False).reasoning == ""


@pytest.mark.parametrize("stream", [False, True])
def test_an_omitted_thought_comes_back_in_its_signature(thinker, seen, stream):
    request = body_for("messages", thinking={"type": "adaptive", "display": "omitted"})
    if stream:
        with thinker.anthropic.messages.stream(**request) as running:
            reply = running.get_final_message()
    else:
        reply = thinker.anthropic.messages.create(**request)
    assert (reply.content[0].thinking, reply.content[1].text) == ("", ANSWER)
    said = {"role": "assistant", "content": [block.model_dump() for block in reply.content]}
    assert json.loads(seen("messages", [HI, said, AGAIN]))[0][1]["reasoning_content"] == THOUGHT


def test_a_summary_repeats_the_thought(thinker):
    request = body_for("responses", reasoning={"effort": "low", "summary": "auto"})
    with thinker.openai.responses.stream(**request) as running:
        events = list(running)
    own = [event for event in events if event.type.startswith("response.reasoning_summary_")]
    assert [event.type.split("summary_")[1] for event in (own[0], *own[-2:])] == [
        "part.added",
        "text.done",
        "part.done",
    ]
    assert "".join(event.delta for event in own[1:-2]) == own[-2].text == own[-1].part.text == THOUGHT
    for reply in events[-1].response, thinker.openai.responses.create(**request):
        assert [part.text for part in reply.output[0].summary] == [THOUGHT]


@each_protocol
def test_a_thought_that_was_cut_is_a_notice(thinker, protocol):
    for stream in False, True:
        assert (
            '"type":"thought_cut"'
            in thinker.post(PATHS[protocol], body_for(protocol, thinking_budget=2, stream=stream)).text
        )
        assert "notices" not in thinker.post(PATHS[protocol], body_for(protocol, stream=stream)).text


# References


def references(output):
    return [{"type": "item_reference", "id": item["id"]} for item in output]


@pytest.mark.parametrize("stream", [False, True])
def test_a_reference_stands_for_its_item(thinker, stream):
    reply = thinker.post(PATHS["responses"], body_for("responses", [HI], stream=stream))
    output = (reply.events[-1]["response"] if stream else reply.json)["output"]

    def count(items, **more):
        request = body_for("responses", [HI, *items, AGAIN], reasoning={"context": "all_turns"}, **more)
        return thinker.ask("/v1/responses/input_tokens", **request)["input_tokens"]

    assert count(references(output)) == count([{"id": item["id"]} for item in output]) == count(output)
    assert count(output) > count(output[1:]) and count(references(output), cache_salt="other") != count(output)


@pytest.mark.parametrize("more", [{"store": False}, {"cache_prompt": False}, {"cache_salt": "other"}])
def test_an_item_that_is_not_there_leaves_a_note(thinker, more):
    output = thinker.ask(PATHS["responses"], **body_for("responses", [HI], **more))["output"]
    reply = thinker.ask(PATHS["responses"], **body_for("responses", [HI, *references(output), AGAIN]))
    assert [item["id"] in notice["message"] for item, notice in zip(output, reply["notices"], strict=True)] == [
        True,
        True,
    ]


@pytest.mark.slow
def test_the_store_forgets_its_oldest_items(start):
    server = start("qwen2.5", "Hi.", flags=("-c", 256))
    outputs = [server.ask(PATHS["responses"], input="x", max_output_tokens=1)["output"] for _ in range(1025)]
    known = [
        "notices" not in server.ask(PATHS["responses"], input=[HI, *references(o), AGAIN], store=False)
        for o in outputs[:2]
    ]
    assert known == [False, True]


# Calls

SEARCH = {"type": "tool_search", "execution": "client", "description": "Finds.", "parameters": {"type": "object"}}


def test_the_client_searches_for_tools(start, seen):
    server = start("qwen3.6", OPENING + xml_call("tool_search", query="maps"))
    request = body_for("responses", [HI]) | {"tools": [SEARCH]}
    events = list(server.openai.responses.create(**request, stream=True))
    done = [event.item for event in events if event.type == "response.output_item.done"]
    for _, call in done, server.openai.responses.create(**request).output:
        assert (call.type, call.execution, call.arguments) == ("tool_search_call", "client", {"query": "maps"})
    route = {"type": "function", "name": "route", "description": "Plans a trip.", "defer_loading": True}
    found = [{"type": "namespace", "name": "geo", "description": "About maps.", "tools": [route]}]
    history = [HI, call.model_dump(), {"type": "tool_search_output", "call_id": call.call_id, "tools": found}]
    messages, tools = json.loads(seen("responses", history, tools=[SEARCH]))
    assert (
        "geo__route" in messages[-1]["content"]
        and tools[1]["function"]["description"] == "About maps.\n\nPlans a trip."
    )
    last = (
        start("qwen3.6", OPENING + xml_call("geo__route"))
        .openai.responses.create(**request | {"input": history})
        .output[-1]
    )
    assert (last.type, last.namespace, last.name) == ("function_call", "geo", "route")


def calls_on_the_wire(server, protocol, request):
    """(the ending, the arguments of each call that a client would be handed), whole and from the stream."""
    whole, events = (
        server.ask(PATHS[protocol], **request),
        server.post(PATHS[protocol], request | {"stream": True}).events,
    )
    if protocol == "chat":
        (choice,), parts = whole["choices"], [event["choices"][0] for event in events]
        yield (
            choice["finish_reason"],
            [call["function"]["arguments"] for call in choice["message"].get("tool_calls", [])],
        )
        deltas = [call for part in parts for call in part["delta"].get("tool_calls", [])]
        texts = [
            "".join(d["function"]["arguments"] for d in deltas if d["index"] == i) for i in {d["index"] for d in deltas}
        ]
        yield parts[-1]["finish_reason"], texts
    elif protocol == "messages":
        yield whole["stop_reason"], [json.dumps(block["input"]) for block in whole["content"] if "input" in block]
        starts = [event["index"] for event in events if event.get("content_block", {}).get("type") == "tool_use"]
        texts = [
            "".join(e.get("delta", {}).get("partial_json", "") for e in events if e.get("index") == i) for i in starts
        ]
        stopped = [event["index"] for event in events if event["type"] == "content_block_stop"]
        assert [index in stopped for index in starts] == [is_whole(text) for text in texts]
        yield events[-2]["delta"]["stop_reason"], texts
    else:
        for response in whole, events[-1]["response"]:
            calls = [item for item in response["output"] if "call_id" in item]
            yield response["status"], [call["arguments"] if call["type"] == "function_call" else "{}" for call in calls]
        done = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        assert [item for item in done if "call_id" in item] == [call for call in calls if call["status"] == "completed"]


def is_whole(arguments):
    """Clients take an empty text for an empty object."""
    try:
        json.loads(arguments or "{}")
    except json.JSONDecodeError:
        return False
    return True


@pytest.mark.parametrize("protocol, custom", [*((protocol, False) for protocol in PATHS), ("responses", True)])
@pytest.mark.parametrize("template, write", [("qwen3.5-small", xml_call), ("qwen2.5", json_call)])
@pytest.mark.parametrize("stride", [6, pytest.param(1, marks=pytest.mark.slow)])
def test_a_call_that_is_cut_anywhere_never_looks_whole(start, protocol, custom, template, write, stride):
    arguments = {"input": "rm -rf /tmp/build", "dry": "yes"}
    server = start(template, write("shell", **arguments))
    request = body_for(protocol, tools={"shell": {key: {"type": "string"} for key in arguments}})
    if custom:
        request["tools"] = [{"type": "custom", "name": "shell"}]
    length, wholes = server.ask(PATHS[protocol], **request)["timings"]["predicted_n"], []
    for limit in range(length - 1, 0, -stride):
        for ending, texts in calls_on_the_wire(server, protocol, request | {"max_completion_tokens": limit}):
            assert ending in ("length", "max_tokens", "incomplete")
            wholes += [(limit, json.loads(text or "{}")) for text in texts if is_whole(text)]
    # A call is whole once the model has written all of it but its closing tags.
    assert wholes and all(limit > length * 0.7 and (custom or value == arguments) for limit, value in wholes)


@each_protocol
def test_a_model_that_stops_inside_a_second_call_is_cut_off(start, protocol):
    server = start(
        "qwen3.5-small", xml_call("list") + "\n<tool_call>\n<function=shell>\n<parameter=command>\nrm -rf /tmp/b"
    )
    request = body_for(protocol, tools={"list": {}, "shell": {"command": {"type": "string"}}})
    for ending, texts in calls_on_the_wire(server, protocol, request):
        assert ending in ("length", "max_tokens", "incomplete") and list(filter(is_whole, texts)) == ["{}"]


# Endings and choices


def test_a_full_context_is_named(start):
    server = start("qwen2.5", "Hi.", flags=("-c", 256))
    reply = server.anthropic.messages.create(**body_for("messages"), extra_body={"ignore_eos": True})
    assert reply.stop_reason == "model_context_window_exceeded"
    with pytest.raises(openai.BadRequestError) as caught:
        server.openai.chat.completions.create(**body_for("chat", "x" * 300))
    for phrase in "prompt is too long", "context_length_exceeded", "exceeds the available context size":
        assert phrase in caught.value.body["message"]


def test_truncation_is_refused_only_when_it_would_have_to_act(start):
    responses = start("qwen2.5", "Hi.", flags=("-c", 256)).openai.responses
    assert responses.create(model="any", input="x", truncation="auto").output_text == "Hi."
    with pytest.raises(openai.BadRequestError, match="context_length_exceeded.*truncation: "):
        responses.create(model="any", input="x" * 300, truncation="auto")
    # In a stream, LangChain knows an overflow only by this exception with this phrase.
    with pytest.raises(openai.APIError, match="exceeds the context window.*truncation: "):
        list(responses.create(model="any", input="x" * 300, truncation="auto", stream=True))


@pytest.mark.parametrize("usage_apart", [False, True])
def test_choices_of_unequal_length_add_up(serve, fixtures, usage_apart):
    server = serve(fixtures / "dense-1bit-Q1_0.gguf")
    request = {
        "prompt": "x",
        "n": 6,
        "seed": 1,
        "temperature": 100,
        "top_k": 3,
        "top_p": 1,
        "min_p": 0,
        "max_tokens": 30,
        "logprobs": 1,
        "stop": ["c"],
    }
    request["logit_bias"] = {"64": 500, "65": 500, "66": 500}
    whole = server.ask("/v1/completions", **request)
    assert len({len(choice["text"]) for choice in whole["choices"]}) > 2
    reply = server.post("/v1/completions", request | {"stream": True, "stream_options": {"include_usage": usage_apart}})
    for choice in whole["choices"]:
        own = [part for event in reply.events for part in event["choices"] if part["index"] == choice["index"]]
        assert "".join(part["text"] for part in own) == choice["text"]
        assert [offset for part in own for offset in part["logprobs"]["text_offset"]] == choice["logprobs"][
            "text_offset"
        ]
        assert [part["finish_reason"] for part in own] == [None] * (len(own) - 1) + [choice["finish_reason"]]
    assert [event for event in reply.events if "usage" in event] == reply.events[-1:]
    assert reply.events[-1]["usage"]["completion_tokens"] == whole["usage"]["completion_tokens"]
    assert all(block.startswith("data: ") for block in reply.text.split("\n\n")[:-1])
