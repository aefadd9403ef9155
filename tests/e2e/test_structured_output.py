"""Constrained decoding through the server, judged by the jsonschema package.

A model with random weights, sampled hot, takes a random walk through whatever the constraint allows."""

import json
from datetime import datetime, time

import pytest
from conftest import DATA
from jsonschema import Draft202012Validator, FormatChecker, validators

FORMATS = FormatChecker()
FORMATS.checks("date-time", ValueError)(lambda text: datetime.fromisoformat(text).tzinfo is not None)
FORMATS.checks("time", ValueError)(lambda text: time.fromisoformat(text).tzinfo is not None)


def validator(schema):
    return validators.validator_for(schema, Draft202012Validator)(schema, format_checker=FORMATS)


def refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


def load(text):
    return json.loads(text, parse_constant=refuse_constant)


def read_cases():
    """Each schema with its marked texts, but for the string formats that the oracle has no check for."""
    cases = []
    for line in (DATA / "schemas.txt").read_text(encoding="utf-8").splitlines():
        if line.startswith(("+", "-", "~")):
            cases[-1][1].append((line[0], line[2:]))
        elif line and not line.startswith("#"):
            cases.append((json.loads(line), []))
    return [
        case
        for case in cases
        if case[0] is True or "pattern" in case[0] or case[0].get("format") not in ("hostname", "uri", "duration")
    ]


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def text(longest, **more):
    return {"type": "string", "maxLength": longest, **more}


CASES = read_cases()
BOUNDED = [
    record(name=text(20, minLength=1), age={"type": "integer", "minimum": 0, "maximum": 120}),
    record(city=text(16), unit={"enum": ["celsius", "fahrenheit"]}, day={"type": "string", "format": "date"}),
    record(tags={"type": "array", "items": text(8), "minItems": 1, "maxItems": 3}, urgent={"type": "boolean"}),
    record(code=text(6, pattern="^[A-Z]{2}[0-9]+$"), score={"type": "number", "minimum": 0, "maximum": 1}),
    record(
        owner={"anyOf": [{"$ref": "#/$defs/person"}, {"type": "null"}]},
        note={"type": ["string", "null"], "maxLength": 12},
    )
    | {"$defs": {"person": record(name=text(12), id={"type": "integer", "minimum": 1, "maximum": 9999})}},
]
TOOLS = [{"type": "function", "function": {"name": f"tool_{i}", "parameters": s}} for i, s in enumerate(BOUNDED)]
QUESTIONS = ["Describe Ada Lovelace.", "What is the weather in Oslo?", "Sort my mail.", "Grade this.", "Who owns it?"]
HOT = {"temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0}


def schema_format(schema, strict=True):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": strict}}


def question(content="Go.", **body):
    return {"messages": [{"role": "user", "content": content}], "max_tokens": 400, **body}


def choice(server, *args, **body):
    return server.ask("/v1/chat/completions", **question(*args, **body))["choices"][0]


def check_calls(answer, names):
    assert answer["finish_reason"] == "tool_calls", answer
    assert answer["message"]["tool_calls"] and not answer["message"]["content"], answer
    for call in answer["message"]["tool_calls"]:
        assert call["function"]["name"] in names
        validator(BOUNDED[int(call["function"]["name"][-1])]).validate(load(call["function"]["arguments"]))


def force(index):
    return {"type": "function", "function": {"name": f"tool_{index}"}}


def start(serve_module, model, template):
    return serve_module("-m", model, "-c", 8192, "--chat-template-file", DATA / "templates" / f"{template}.jinja")


@pytest.fixture(scope="module")
def walker(serve_module, fixtures):
    return start(serve_module, fixtures / "qwen2-mixed.gguf", "qwen2.5")


@pytest.fixture(scope="module")
def xml_walker(serve_module, fixtures):
    return start(serve_module, fixtures / "qwen2-mixed.gguf", "qwen3.5-small")


@pytest.fixture(scope="module")
def smol(serve_module, smollm2):
    return start(serve_module, smollm2, "qwen2.5")


def test_the_marks_of_the_unit_tests_are_right():
    for schema, texts in CASES:
        for mark, instance in texts:
            try:
                valid = validator(schema).is_valid(load(instance))
            except ValueError:
                valid = False
            assert valid == (mark != "-"), (schema, instance)


@pytest.mark.parametrize("walks", [4, pytest.param(60, marks=pytest.mark.slow)])
def test_random_walks_validate(walker, walks):
    closers = {str(walker.ask("/tokenize", content=c)["tokens"][0]): 4 for c in '"]}\\'}
    ended = 0
    for schema, _ in CASES:
        for seed in range(walks):
            body = {"response_format": schema_format(schema), "logit_bias": closers, "max_tokens": 200}
            answer = choice(walker, seed=seed, **body, **HOT)
            if answer["finish_reason"] == "stop":
                validator(schema).validate(load(answer["message"]["content"]))
                ended += 1
    assert ended > 0.75 * walks * len(CASES)


@pytest.mark.release
@pytest.mark.parametrize("server", ["walker", "xml_walker"])
def test_random_calls_validate(request, server):
    server = request.getfixturevalue(server)
    names = [tool["function"]["name"] for tool in TOOLS]
    for seed in range(15):
        index, named = seed % len(TOOLS), seed < 10
        body = {"tools": TOOLS, "tool_choice": force(index) if named else "required"}
        answer = choice(server, seed=seed, parallel_tool_calls=False, **body, **HOT)
        check_calls(answer, [names[index]] if named else names)
        assert len(answer["message"]["tool_calls"]) == 1


@pytest.mark.parametrize("server", ["walker", "xml_walker"])
def test_parallel_calls_validate(request, server):
    server = request.getfixturevalue(server)
    answers = [
        choice(server, seed=seed, tools=TOOLS[1:2], tool_choice="required", max_tokens=2000, **HOT) for seed in range(6)
    ]
    whole = [answer for answer in answers if answer["finish_reason"] != "length"]
    for answer in whole:
        check_calls(answer, ["tool_1"])
    assert any(len(answer["message"]["tool_calls"]) > 1 for answer in whole)


def test_the_constraint_starts_after_thinking(xml_walker):
    body = {"enable_thinking": True, "thinking_budget_tokens": 12, "response_format": schema_format(BOUNDED[0])}
    message = choice(xml_walker, seed=1, **body, **HOT)["message"]
    assert message["reasoning_content"]
    validator(BOUNDED[0]).validate(load(message["content"]))


def test_a_keyword_that_is_not_enforced_is_refused_or_named(walker):
    schema = {"type": "array", "maxItems": 0, "not": {"const": 1}}
    refused = walker.post("/v1/chat/completions", question(response_format=schema_format(schema)))
    assert refused.status == 400 and "'not'" in refused.json["error"]["message"]
    loose = walker.post("/v1/chat/completions", question(response_format=schema_format(schema, strict=False)))
    assert loose.status == 200
    walker.wait_for_log("not enforced: 'not'")


def trials(few):
    return [pytest.param(range(few), id="few"), pytest.param(range(few, 50), id="rest", marks=pytest.mark.slow)]


@pytest.mark.release
@pytest.mark.parametrize("seeds", trials(2))
def test_smollm2_replies_validate(smol, seeds):
    for seed in seeds:
        index = seed % len(BOUNDED)
        answer = choice(smol, QUESTIONS[index], seed=seed, response_format=schema_format(BOUNDED[index]))
        assert answer["finish_reason"] == "stop", answer
        validator(BOUNDED[index]).validate(load(answer["message"]["content"]))


@pytest.mark.release
@pytest.mark.parametrize("seeds", trials(1))
def test_smollm2_forced_calls_validate(smol, seeds):
    for seed in seeds:
        index = seed // 10  # ten in a row share their prompt, which is then cached
        body = {"tools": [TOOLS[index]], "tool_choice": force(index) if seed % 2 else "required"}
        check_calls(choice(smol, QUESTIONS[index], seed=seed, parallel_tool_calls=False, **body), [f"tool_{index}"])
