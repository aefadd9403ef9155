"""Every field of a request is honoured, refused by name or harmless, as docs/fields.md says."""

import json
import re

import pytest
from clients import PATHS, ask, body_for, stage, xml_call
from conftest import ROOT
from sdk_types import BODIES, Examples, fields, objects

ROUTES = PATHS | {"completions": "/v1/completions", "llama": "/completion"}
each_route = pytest.mark.parametrize("route", ROUTES)
each_protocol = pytest.mark.parametrize("protocol", PATHS)


def documented():
    """{field: "Honoured", "Refused" or "Ignored"}"""
    tables = re.findall(
        r"(?m)^\| (Honoured|Refused|Ignored) \|.*\n((?:\|.*\n)+)", (ROOT / "docs/fields.md").read_text()
    )
    cells = [(kind, row.split("|")[1]) for kind, rows in tables for row in rows.splitlines()]
    return {name: kind for kind, cell in cells for name in re.findall(r"`(.*?)`", cell)}


KINDS = documented()


def named(kind):
    return [name for name in KINDS if KINDS[name] == kind]


@pytest.fixture(scope="module")
def start(serve_module, tmp_path_factory):
    return stage(serve_module, tmp_path_factory)


@pytest.fixture
def speaker(start):
    return start("qwen2.5", "Perhaps so, my friend.")


@pytest.fixture(scope="module")
def babbler(serve_module, fixtures):
    return serve_module(fixtures / "dense-1bit-Q1_0.gguf")


def body(route, **more):
    return body_for(route, **more) if route in PATHS else {"prompt": "<|im_start|>assistant\n", "max_tokens": 40} | more


def at(path, value):
    head, _, rest = path.partition(".")
    return {head: at(rest, value) if rest else value}


def text(server, route, **more):
    reply = server.ask(ROUTES[route], **body(route, **more))
    return {
        "chat": lambda: reply["choices"][0]["message"]["content"],
        "responses": lambda: reply["output"][-1]["content"][0]["text"],
        "messages": lambda: reply["content"][0]["text"],
        "completions": lambda: reply["choices"][0]["text"],
        "llama": lambda: reply["content"],
    }[route]()


def refusal(server, route, request):
    reply = server.post(ROUTES[route], request)
    assert reply.status == 400, request
    return reply.json["error"]["message"]


# The tables


def is_classified(name, hint):
    """An object may be classified member by member."""
    members = [f"{name}.{key}" for holder in objects(hint) for key in fields(holder)]
    return name in KINDS or (members and all(member in KINDS for member in members)) or name == "resumption"


@pytest.mark.parametrize("route, request_type", BODIES)
def test_every_field_of_the_official_clients_is_classified(route, request_type):
    assert [name for name, hint in fields(request_type).items() if not is_classified(name, hint)] == []


def test_every_member_of_an_honoured_setting_is_known():
    """A new member of one of these objects needs a decision, as a new field does."""
    known = {
        "stream_options": "include_usage include_obfuscation",
        "reasoning": "context effort experimental generate_summary mode summary",
        "text": "format verbosity",
        "output_config": "effort format task_budget",
        "thinking": "type budget_tokens display block_binding",
    }
    for _, request_type in BODIES:
        for name in known.keys() & fields(request_type).keys():
            members = {key for holder in objects(fields(request_type)[name]) for key in fields(holder)}
            assert members <= set(known[name].split()), name


@pytest.mark.parametrize("route, request_type", BODIES)
def test_the_clients_own_values_are_refused_or_change_nothing(speaker, route, request_type):
    plain = speaker.ask(ROUTES[route], **body(route))
    for name, hint in fields(request_type).items():
        value = {"best_of": 3, "function_call": {"name": "f"}}.get(name) or Examples().make(hint)
        if KINDS.get(name) == "Refused":
            assert refusal(speaker, route, body(route) | {name: value}).startswith(f"{name}: ")
        elif KINDS.get(name) == "Ignored":
            value = {key: value[key] for key in value if key != "prewarm"} if isinstance(value, dict) else value
            reply = speaker.ask(ROUTES[route], **body(route) | {name: value})
            assert reply["timings"]["predicted_n"] == plain["timings"]["predicted_n"] and "notices" not in reply


@each_route
def test_a_refused_field_is_named(speaker, route):
    for name in named("Refused"):
        assert refusal(speaker, route, body(route) | at(name, 3)).startswith(f"{name}: ")


def test_an_honoured_field_is_read(speaker):
    """No field takes this value, so one that is read is refused."""
    homes = {"input": "responses", "instructions": "responses", "include": "responses", "store": "responses"}
    homes |= {"system": "messages", "prompt": "llama", "return_tokens": "llama", "echo": "completions"}
    for name in named("Honoured"):
        route = homes.get(name, "chat")
        value = 0.5 if name in ("include", "prompt") else [[0.5]]
        assert name in refusal(speaker, route, body(route) | at(name, value))


NEUTRAL = {
    "llama-server's page": {
        "samplers": ["penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc", "temperature"],
        **{"dynatemp_range": 0, "dynatemp_exponent": 1, "xtc_probability": 0, "xtc_threshold": 0.1, "typ_p": 1},
        **{"dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1},
        **{"top_n_sigma": -1, "reasoning_format": "auto", "backend_sampling": False, "reasoning_control": True},
    },
    "llama-server's defaults": {
        "samplers": "edskypmxt",
        **{"mirostat": 0, "mirostat_tau": 5.0, "mirostat_eta": 0.1, "adaptive_target": -1, "adaptive_decay": 0.9},
        **{"n_keep": 0, "n_indent": 0, "min_keep": 0, "t_max_predict_ms": -1, "id_slot": -1, "n_probs": 0, "lora": []},
        **{"grammar": "", "grammar_lazy": False, "grammar_triggers": [], "preserved_tokens": [], "seed": 2**32 - 1},
        **{"post_sampling_probs": False, "response_fields": [], "dry_sequence_breakers": ["\n", ":"], "logit_bias": []},
    },
    "SillyTavern": {
        "samplers": ["dry", "top_k", "tfs_z", "typical_p", "top_p", "min_p", "xtc", "temperature", "adaptive_p"],
        **{"tfs_z": 1, "tfs": 1, "typical": 1, "top_a": 0, "rep_pen": 1, "mirostat_mode": 0, "length_penalty": 1},
        **{"dry_multiplier": 0, "dry_sequence_breakers": '["\\n", ":"]', "skip_special_tokens": True, "min_tokens": 0},
        **{"include_stop_str_in_output": False, "spaces_between_special_tokens": True, "best_of": 1, "top_k": -1},
        **{"guided_json": None, "guided_grammar": "", "json_schema": None, "bad_words": [], "stop_token_ids": []},
    },
    "OpenAI's defaults": {
        **{"modalities": ["text"], "verbosity": "medium", "truncation": "disabled", "background": False, "n": 1},
        **{"functions": [], "function_call": "auto", "tools": [], "suffix": "", "echo": False, "logprobs": False},
        **{"response_format": {"type": "text"}, "reasoning": {"mode": "standard", "context": "auto"}},
    },
}


@each_route
@pytest.mark.parametrize("front_end", NEUTRAL)
def test_neutral_values_pass(speaker, route, front_end):
    assert text(speaker, route, **NEUTRAL[front_end]) == "Perhaps so, my friend."


# Sampling


def test_a_changed_order_of_samplers_is_refused(speaker):
    for order in ["temperature", "top_k"], "tk", ["top_k", "top_k"], ["infill"]:
        assert refusal(speaker, "llama", body("llama", samplers=order)).startswith("samplers: ")


def sampled(server, **more):
    request = {"prompt": "x", "n_predict": 16, "seed": 1, "ignore_eos": True, "return_tokens": True}
    return server.ask("/completion", **request | {"temperature": 5, "top_k": 0, "top_p": 1, "min_p": 0} | more)[
        "tokens"
    ]


def test_a_sampler_that_is_not_listed_is_off(babbler):
    assert sampled(babbler, top_k=1, samplers=["temperature"]) == sampled(babbler) != sampled(babbler, top_k=1)


@pytest.mark.parametrize(
    "more", [{"typical_p": 0.1}, {"typ_p": 0.1}, {"top_n_sigma": 0.1}, {"xtc_probability": 1, "xtc_threshold": 0.001}]
)
def test_a_sampler_changes_the_reply(babbler, more):
    assert sampled(babbler, **more) != sampled(babbler)


def test_dry_breaks_a_run_unless_its_token_is_a_breaker(babbler):
    run = {"temperature": 0, "logit_bias": [[64, 60]], "dry_penalty_last_n": 64}
    assert sampled(babbler, **run) == [64] * 16 != sampled(babbler, **run, dry_multiplier=4)
    assert sampled(babbler, **run, dry_multiplier=4, dry_sequence_breakers=["a"]) == [64] * 16


@each_route
def test_stop_tokens_and_the_least_length(speaker, route):
    tokens = speaker.ask("/completion", **body("llama", return_tokens=True))["tokens"]
    opening = speaker.ask("/detokenize", tokens=tokens[:2])["content"]
    assert text(speaker, route, stop_token_ids=[tokens[2]]) == opening
    assert speaker.ask(ROUTES[route], **body(route, min_tokens=30))["timings"]["predicted_n"] >= 30


# Constraints

YES_OR_NO = 'root ::= "yes" | "no"'
ODD_CHOICES = ['a "b"\\\n\tc', "é]"]


@each_route
@pytest.mark.parametrize(
    "more, allowed",
    [
        ({"grammar": YES_OR_NO}, ["yes", "no"]),
        ({"guided_grammar": YES_OR_NO}, ["yes", "no"]),
        ({"structured_outputs": {"grammar": YES_OR_NO}}, ["yes", "no"]),
        ({"guided_choice": ODD_CHOICES[:1]}, ODD_CHOICES[:1]),
        ({"structured_outputs": {"choice": ODD_CHOICES}}, ODD_CHOICES),
        ({"guided_json": '{"const": 7}'}, ["7"]),
        ({"structured_outputs": {"json": {"const": 7}}, "json_schema": {"const": 7}}, ["7"]),
        ({"response_format": {"type": "json_object"}, "guided_json": {"const": 7}}, ["7"]),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": 7}}}}, ["7"]),
        ({"json_schema": {"enum": [10**23 + 1]}}, [str(10**23 + 1)]),
    ],
)
def test_every_spelling_of_a_constraint(speaker, route, more, allowed):
    assert text(speaker, route, **more).strip() in allowed


def test_constraints_that_differ_are_refused(speaker):
    message = refusal(speaker, "chat", body("chat", json_schema={"const": 7}, grammar=YES_OR_NO))
    assert message.startswith("grammar: ") and "json_schema" in message


@each_protocol
def test_a_strict_tool_gets_an_allowed_value(start, protocol):
    server = start("qwen3.6", "Let me see.\n</think>\n\n" + xml_call("paint", colour="purple"))
    request = body_for(protocol, tools={"paint": {"colour": {"type": "string", "enum": ["red", "green"]}}})
    (tool,) = request["tools"]
    function = tool.get("function", tool)
    function.get("parameters", function.get("input_schema"))["required"] = ["colour"]
    for strict, colours in (False, ["purple"]), (True, ["red", "green"]):
        function["strict"] = strict
        reply = json.dumps(server.ask(PATHS[protocol], **request) | {"tools": None})
        assert sum(colour in re.findall(r"\w+", reply) for colour in colours) == 1


@each_route
@pytest.mark.parametrize("stream", [False, True])
def test_a_keyword_that_is_not_enforced_is_a_notice(speaker, route, stream):
    schema = {"type": "array", "maxItems": 1, "items": {"const": 1}, "contains": {"const": 2}}
    reply = speaker.post(ROUTES[route], body(route, json_schema=schema, stream=stream))
    holders = [event.get("response", event) for event in reply.events] if stream else [reply.json]
    ((notice,),) = [holder["notices"] for holder in holders if "notices" in holder]
    assert notice["type"] == "schema_not_enforced" and "contains" in notice["message"]


# Hosted tools

HOSTED = {
    "chat": {"type": "web_search"},
    "responses": {"type": "web_search"},
    "messages": {"type": "web_search_20250305", "name": "web_search"},
}


@pytest.mark.parametrize("route, request_type", [row for row in BODIES if row[0] in PATHS])
def test_a_tool_of_any_type_is_shown_or_refused_by_name(speaker, route, request_type):
    bare = ask(speaker, route).prompt_tokens
    for tool_type in objects(fields(request_type)["tools"]):
        tool = Examples().make(tool_type)
        for function in tool, tool.get("function", {}), *tool.get("tools", []):
            function |= {"allowed_callers": None, "strict": None}
        reply = speaker.post(PATHS[route], body_for(route) | {"tools": [tool]})
        if reply.status == 200:
            assert reply.json["timings"]["cache_n"] + reply.json["timings"]["prompt_n"] > bare, tool
        else:
            assert reply.status == 400 and tool["type"] in reply.json["error"]["message"]


@each_protocol
def test_a_hosted_tool_may_be_offered_but_not_relied_on(speaker, protocol):
    request = body_for(protocol, tools={"read": {}})
    request["tools"].append(HOSTED[protocol])
    (notice,) = speaker.ask(PATHS[protocol], **request)["notices"]
    assert "web_search" in notice["message"]
    choice = {"type": "tool", "name": "web_search"} if protocol == "messages" else HOSTED[protocol]
    for more in (
        {"tool_choice": choice},
        {"tool_choice": {"type": "allowed_tools", "tools": [choice]}},
        {"tools": [HOSTED[protocol]]},
    ):
        assert "web_search" in refusal(speaker, protocol, request | more)
