"""Puppets behind a server, and one way to ask them through each of the official clients."""

import functools
import json
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import anthropic
import fixtures
import jinja2.sandbox
import openai
import puppet
import vision_fixture

TEMPLATES = Path(__file__).resolve().parents[1] / "data" / "templates"
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
ENDINGS = {"end_turn": "stop", "stop_sequence": "stop", "tool_use": "tool_calls", "max_tokens": "length"}


def write_puppet(path, template, *lines):
    puppet.write(path, TEMPLATES / f"{template}.jinja", *lines)
    return path


def with_clients(server):
    # With strict validation, a reply must have every field that the client's types require.
    options = {"api_key": "none", "max_retries": 0, "timeout": 120, "_strict_response_validation": True}
    server.openai = openai.OpenAI(
        base_url=f"{server.url}/v1", http_client=openai.DefaultHttpxClient(trust_env=False), **options
    )
    server.anthropic = anthropic.Anthropic(
        base_url=server.url, http_client=anthropic.DefaultHttpxClient(trust_env=False), **options
    )
    return server


def oracle(template):
    """render(messages, **variables) by Python's Jinja."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    compiled = environment.from_string((TEMPLATES / f"{template}.jinja").read_text())
    return lambda messages, **variables: compiled.render(messages=messages, add_generation_prompt=True, **variables)


def write_thinker(path, architecture):
    """A random model, qwen3 or the hybrid qwen35, with Qwen3.6's template and the tags that it writes."""
    shape = {"embd": 128, "ff": 128, "layers": 2, "interval": 2, "heads": 2, "kv_heads": 1, "head_dim": 64}
    spec = fixtures.Spec(architecture, ("Q1_0",), (), key_heads=1, value_heads=1, **shape)
    template = {"tokenizer.chat_template": (TEMPLATES / "qwen3.6.jinja").read_text()}
    with mock.patch.object(fixtures, "vocabulary", lambda *args: vision_fixture.vocabulary(*args) | template):
        fixtures.Model("thinker", spec).write_gguf(path, "Q1_0")
    return path


def stage(serve, folder):
    """start(template, *lines, flags=()) gives a server for that puppet, and the same one the next time."""

    @functools.cache
    def start(template, *lines, flags=()):
        model = write_puppet(folder.mktemp("puppet") / "puppet.gguf", template, *lines)
        return with_clients(serve(model, "--temp", 0, *flags))

    return start


def json_call(name, **arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def xml_call(name, **arguments):
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def body_for(protocol, prompt="Hi", tools=None, **fields):
    """A request in the protocol's own form. `tools` maps names to the properties of their parameters."""
    schemas = {name: {"type": "object", "properties": properties} for name, properties in (tools or {}).items()}
    declared = {
        "chat": [{"type": "function", "function": {"name": n, "parameters": s}} for n, s in schemas.items()],
        "responses": [{"type": "function", "name": n, "parameters": s} for n, s in schemas.items()],
        "messages": [{"name": n, "input_schema": s} for n, s in schemas.items()],
    }[protocol]
    messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
    body = {"model": "any", "input" if protocol == "responses" else "messages": messages}
    body["max_output_tokens" if protocol == "responses" else "max_tokens"] = fields.pop("limit", 1000)
    return body | ({"tools": declared} if declared else {}) | fields


@dataclass
class Answer:
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments)
    ending: str = ""  # as Chat Completions says it
    prompt_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = field(default=0, compare=False)
    history: list = field(default_factory=list, compare=False)  # what a client sends back
    ids: list = field(default_factory=list, compare=False)


def _chat(server, body, extra, stream):
    completions = server.openai.chat.completions
    if stream:
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in completions.create(**body, extra_body=extra, stream=True, stream_options={"include_usage": True}):
            state.handle_chunk(chunk)
        reply = state.current_completion_snapshot
    else:
        reply = completions.create(**body, extra_body=extra)
    (choice,), usage = reply.choices, reply.usage
    message, calls = choice.message, choice.message.tool_calls or []
    return Answer(
        getattr(message, "reasoning_content", ""),
        message.content or "",
        [(call.function.name, json.loads(call.function.arguments)) for call in calls],
        choice.finish_reason,
        usage.prompt_tokens,
        usage.completion_tokens,
        usage.prompt_tokens_details.cached_tokens,
        [message.model_dump()],
        [call.id for call in calls],
    )


def _check_deltas(events, output):
    """Each item was announced, streamed and finished, and the three agree with the final response."""
    assert [event.sequence_number for event in events] == list(range(len(events)))
    for index, item in enumerate(output):
        own = [event for event in events if getattr(event, "output_index", None) == index]
        assert (own[0].type, own[0].item.id) == ("response.output_item.added", item.id)
        assert (own[-1].type, own[-1].item.id) == ("response.output_item.done", item.id)
        whole = item.arguments if item.type == "function_call" else item.content[0].text
        assert "".join(event.delta for event in own if event.type.endswith(".delta")) == whole


def _responses(server, body, extra, stream):
    if stream:
        with server.openai.responses.stream(**body, extra_body=extra) as running:
            events = list(running)
        reply = events[-1].response
        assert events[-1].type == f"response.{reply.status}"
        _check_deltas(events, reply.output)
    else:
        reply = server.openai.responses.create(**body, extra_body=extra)
    calls = [item for item in reply.output if item.type == "function_call"]
    assert reply.usage.total_tokens == reply.usage.input_tokens + reply.usage.output_tokens
    return Answer(
        "".join(item.content[0].text for item in reply.output if item.type == "reasoning"),
        reply.output_text,
        [(call.name, json.loads(call.arguments)) for call in calls],
        "length" if reply.status == "incomplete" else "tool_calls" if calls else "stop",
        reply.usage.input_tokens,
        reply.usage.output_tokens,
        reply.usage.input_tokens_details.cached_tokens,
        [item.model_dump(warnings=False) for item in reply.output],
        [call.call_id for call in calls],
    )


def _messages(server, body, extra, stream):
    if stream:
        with server.anthropic.messages.stream(**body, extra_body=extra) as running:
            reply = running.get_final_message()
    else:
        reply = server.anthropic.messages.create(**body, extra_body=extra)
    thoughts, texts, calls = ([b for b in reply.content if b.type == t] for t in ("thinking", "text", "tool_use"))
    assert all(block.signature for block in thoughts)
    return Answer(
        "".join(block.thinking for block in thoughts),
        "".join(block.text for block in texts),
        [(call.name, call.input) for call in calls],
        ENDINGS[reply.stop_reason],
        reply.usage.input_tokens + reply.usage.cache_read_input_tokens,
        reply.usage.output_tokens,
        reply.usage.cache_read_input_tokens,
        [{"role": "assistant", "content": [block.model_dump() for block in reply.content]}],
        [call.id for call in calls],
    )


def ask(server, protocol, *args, **fields):
    """Asks through the official client, plainly and as a stream. The two must agree; gives the first."""
    extra = body_for(protocol, *args, **fields)
    body = {key: extra.pop(key) for key in ("model", "messages", "input", "max_tokens") if key in extra}
    client = {"chat": _chat, "responses": _responses, "messages": _messages}[protocol]
    plain, streamed = (client(server, body, extra, stream) for stream in (False, True))
    assert plain == streamed
    return plain


def results_for(protocol, results):
    """What follows the history, for {call id: text}."""
    if protocol == "chat":
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results.items()]
    if protocol == "responses":
        return [{"type": "function_call_output", "call_id": id, "output": text} for id, text in results.items()]
    blocks = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, text in results.items()]
    return [{"role": "user", "content": blocks}]
