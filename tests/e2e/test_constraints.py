"""Generated schemas, strict tools, GBNF and DRY, through the server and the command.

Pydantic judges what a model with random weights writes under the schemas of its own types."""

import datetime
import enum
import fractions
import ipaddress
import json
import pathlib
import re
import uuid
from typing import Annotated

import pydantic
import pytest
from clients import json_call, stage, write_puppet, xml_call
from conftest import DATA
from jsonschema import Draft202012Validator
from pydantic import Field, TypeAdapter

CHAT = "/v1/chat/completions"
HOT = {"temperature": 2, "top_k": 0, "top_p": 1, "min_p": 0}
YES_OR_NO = 'root ::= "yes" | "no"'


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Point(pydantic.BaseModel, frozen=True):
    seen: bool
    colour: Colour = Colour.RED


# Pydantic accepts whatever fits the schemas of these types.
EXACT = [
    datetime.date,
    datetime.time,
    pydantic.AwareDatetime,
    uuid.UUID,
    pydantic.UUID1,
    pydantic.UUID4,
    pydantic.UUID7,
    ipaddress.IPv4Address,
    ipaddress.IPv6Address,
    ipaddress.IPv4Interface,
    pydantic.IPvAnyAddress,
    pydantic.IPvAnyInterface,
    pydantic.Base64Bytes,
    pydantic.Base64UrlBytes,
    pydantic.SecretStr,
    pathlib.Path,
    bytes,
    fractions.Fraction,
    re.Pattern,
    tuple[bool, Colour],
    Annotated[int, Field(multiple_of=7, gt=0, lt=100)],
    Annotated[set[Annotated[int, Field(ge=0, le=3)]], Field(min_length=4)],
    Annotated[set[Colour], Field(min_length=2)],
    frozenset[Point],
    dict[Colour, bool],
    Annotated[dict[Annotated[str, Field(pattern="^[ab]$")], bool], Field(min_length=2)],
]
# It asks more of these than their schemas say, such as a file that exists or a scheme.
LOOSE = [
    datetime.timedelta,
    ipaddress.IPv4Network,
    pydantic.IPvAnyNetwork,
    pydantic.HttpUrl,
    pydantic.PostgresDsn,
    pydantic.FilePath,
    pydantic.DirectoryPath,
    pydantic.ByteSize,
    pydantic.Json[list[int]],
    dict[uuid.UUID, bool],
]


def question(**body):
    return {"messages": [{"role": "user", "content": "Go."}], "max_tokens": 200, **body}


def strict(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema, "strict": True}}


@pytest.fixture(scope="module")
def walker(serve_module, fixtures):
    template = DATA / "templates" / "qwen2.5.jinja"
    return serve_module("-m", fixtures / "qwen2-mixed.gguf", "-c", 8192, "--chat-template-file", template)


@pytest.fixture(scope="module")
def says(serve_module, tmp_path_factory):
    return stage(serve_module, tmp_path_factory)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_pydantic_accepts_what_is_written_under_its_schemas(walker):
    closers = {str(walker.ask("/tokenize", content=c)["tokens"][0]): 5 for c in '"]}'}
    judged = 0
    for kind in EXACT + LOOSE:
        adapter = TypeAdapter(kind)
        schema = adapter.json_schema()
        body = question(response_format=strict(schema), logit_bias=closers, n=3, seed=1, **HOT)
        whole = [c["message"]["content"] for c in walker.ask(CHAT, **body)["choices"] if c["finish_reason"] == "stop"]
        judged += len(whole)
        for text in whole:
            Draft202012Validator(schema).validate(json.loads(text))
            if kind in EXACT:
                adapter.validate_json(text)
    assert judged > 2 * len(EXACT + LOOSE)


def paint(strict):
    schema = {"type": "object", "properties": {"colour": {"enum": ["red", "green"]}}, "required": ["colour"]}
    return [{"type": "function", "function": {"name": "paint", "parameters": schema, "strict": strict}}]


@pytest.mark.parametrize(("template", "call"), [("qwen3.6", xml_call), ("qwen3", json_call)])
def test_a_strict_tool_is_enforced_without_a_tool_choice(says, template, call):
    weighed = ("<think>\n" if template == "qwen3" else "") + f"Not\n{call('paint', colour='blue')}\nso.\n</think>\n\n"
    prose = f"Never:\n```\n{call('paint', colour='pink')}\n```\nBut:"
    server = says(template, f"{weighed}{prose}\n{call('paint', colour='purple')}")
    for is_strict, colours in [(False, ["purple"]), (True, ["red", "green"])]:
        body = question(tools=paint(is_strict), parallel_tool_calls=False, max_tokens=900, temperature=0)
        (choice,) = server.ask(CHAT, **body)["choices"]
        (made,) = choice["message"]["tool_calls"]
        assert json.loads(made["function"]["arguments"])["colour"] in colours
        assert (choice["message"]["content"], choice["finish_reason"]) == (prose, "tool_calls")
        assert "blue" in choice["message"]["reasoning_content"]


@pytest.mark.parametrize(("template", "call"), [("qwen3.6", xml_call), ("qwen3", json_call)])
@pytest.mark.parametrize(("second", "returned"), [("green", ["red", "green"]), ("purple", [])])
def test_strict_calls_that_end_an_unclosed_thought_count_if_they_are_valid(says, template, call, second, returned):
    calls = f"{call('paint', colour='red')}\n{call('paint', colour=second)}"
    server = says(template, ("<think>\n" if template == "qwen3" else "") + f"So.\n{calls}")
    body = question(tools=paint(True), max_tokens=900, temperature=0, stop="So.")
    message = server.ask(CHAT, **body)["choices"][0]["message"]
    assert [json.loads(made["function"]["arguments"])["colour"] for made in message.get("tool_calls", [])] == returned
    assert ("purple" in message["reasoning_content"]) == (not returned)


@pytest.mark.parametrize(
    ("template", "call"),
    [
        ("qwen2.5", '<tool_call>{"name":"paint","arguments":{"colour":"purple"}}</tool_call>'),
        ("qwen2.5", "<tool_call> {'name': 'point', 'arguments': {'colour': 'purple'}}</tool_call>"),
        ("qwen3.6", "<tool_call><function=point><parameter=colour>purple</parameter></function></tool_call>"),
        ("qwen3.6", '<tool_call>{"name": "paint", "arguments": {"colour": "purple"}}</tool_call>'),
        ("qwen3.6", "<function=paint><parameter=colour>purple</parameter></function>"),
    ],
)
def test_a_strict_call_that_opens_in_mid_line_is_held_too(says, template, call):
    prose = "I use <tool_call> tags, so:"
    server = says(template, ("Hm.\n</think>\n\n" if template == "qwen3.6" else "") + f"{prose} {call}")
    (choice,) = server.ask(CHAT, **question(tools=paint(True), parallel_tool_calls=False))["choices"]
    (made,) = (call["function"] for call in choice["message"]["tool_calls"])
    assert made["name"] == "paint" and json.loads(made["arguments"])["colour"] in ("red", "green")
    assert (choice["message"]["content"], choice["finish_reason"]) == (prose, "tool_calls")


@pytest.mark.parametrize(("template", "call"), [("qwen3.6", xml_call), ("qwen2.5", json_call)])
def test_a_custom_tools_regex_is_enforced_and_its_lark_is_not(says, template, call):
    server = says(template, ("Hm.\n</think>\n\n" if template == "qwen3.6" else "") + call("paint", input="purple"))

    def ask_with(syntax, definition):
        form = {"type": "grammar", "syntax": syntax, "definition": definition}
        tools = [{"type": "custom", "name": "paint", "format": form}]
        return server.post("/v1/responses", {"input": "Go.", "tools": tools, "parallel_tool_calls": False})

    held, free = ask_with("regex", "red|green").json, ask_with("lark", 'start: "red"').json
    assert held["output"][-1]["input"] in ("red", "green") and "notices" not in held
    assert free["output"][-1]["input"] == "purple" and "not enforced" in free["notices"][0]["message"]
    assert ask_with("regex", r"(a)\1").status == 400


def test_json_within_a_string_is_said_not_to_be_enforced(walker):
    schema = pydantic.create_model("Holder", numbers=pydantic.Json[list[int]]).model_json_schema()
    tools = [{"type": "function", "function": {"name": "f", "parameters": schema, "strict": True}}]
    for fields in ({"response_format": strict(schema)}, {"tools": tools}, {"tools": tools, "tool_choice": "required"}):
        (notice,) = walker.ask(CHAT, **question(max_tokens=1, **fields))["notices"]
        assert notice["type"] == "schema_not_enforced" and "contentSchema" in notice["message"]


def test_a_grammar_holds_the_answer(says):
    server = says("qwen3.6", "Let me see.\n</think>\n\nPerhaps.")
    (choice,) = server.ask(CHAT, **question(grammar=YES_OR_NO))["choices"]
    assert choice["message"]["content"] in ("yes", "no") and choice["finish_reason"] == "stop"
    assert server.ask("/completion", prompt="Well?", grammar=YES_OR_NO)["content"] in ("yes", "no")
    refused = server.post(CHAT, question(grammar='root ::= root "a"'))
    assert refused.status == 400 and "left recursion" in refused.json["error"]["message"]


def test_run_takes_a_grammar(trit, tmp_path):
    model, file = tmp_path / "puppet.gguf", tmp_path / "answer.gbnf"
    write_puppet(model, "qwen2.5", "Perhaps.")
    file.write_text(f"\ufeff# Answers\r\n\r\n{YES_OR_NO}\r\n", encoding="utf-8", newline="")
    for flags in (["--grammar", YES_OR_NO], ["--grammar-file", file]):
        assert trit("run", model, "Well?", *flags).stdout.strip() in ("yes", "no")
    assert "line 1" in trit.refuses("run", model, "Well?", "--grammar", "root = 1", status=2)


def test_dry_breaks_a_run_but_not_of_a_breaker(walker):
    (token,) = walker.ask("/tokenize", content="a")["tokens"]
    body = {"prompt": "Go.", "n_predict": 16, "temperature": 0, "logit_bias": [[token, 60]], "dry_multiplier": 4}
    assert walker.ask("/completion", **body)["content"] != "a" * 16
    assert walker.ask("/completion", **body, dry_sequence_breakers=["a"])["content"] == "a" * 16


def test_the_flags_of_dry_reach_the_sampler(trit, serve, fixtures, walker):
    (token,) = walker.ask("/tokenize", content="a")["tokens"]
    flags = ["-m", fixtures / "qwen2-mixed.gguf", "--temp", 0, "-n", 16, "--dry-multiplier", 4]
    for breakers, unbroken in [(["a"], True), (["a", "none"], False)]:
        more = [word for breaker in breakers for word in ("--dry-sequence-breaker", breaker)]
        served = serve(*flags, *more).ask("/completion", prompt="Go.", logit_bias=[[token, 60]])["content"]
        run = trit("run", *flags, *more, "--raw", "-p", "Go.", "-l", f"{token}+60").stdout
        assert ["a" * 16 in text for text in (served, run)] == [unbroken] * 2
