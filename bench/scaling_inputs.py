"""The kinds of input that scaling.py tries. Each function gives the cost of an input of size n."""

import base64
import contextlib
import hashlib
import json
import random
import string
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scaling_rig import TEMPLATES, Cost, Rig, Server, model_parts

# isort: split
import numpy as np
import vision_fixture

KIB, MIB = 1 << 10, 1 << 20
CHAT, COUNT = "/v1/chat/completions", "/v1/chat/completions/input_tokens"
HELLO = [{"role": "user", "content": "Hello"}]
LETTER_A = 64  # a token id
CPU = ("-t", 1, "--device", "cpu")

Measure = Callable[[Rig, int], Cost]


@dataclass(frozen=True)
class Input:
    name: str
    unit: str
    usual: int
    measure: Measure
    past: int = 0  # a size that must be refused, if there is one
    cause: str = ""  # words of that refusal


INPUTS: list[Input] = []


def kind(name: str, unit: str, usual: int, past: int = 0, cause: str = "") -> Callable[[Measure], Measure]:
    """Enters the function below it as an Input."""

    def enter(measure: Measure) -> Measure:
        INPUTS.append(Input(name, unit, usual, measure, past, cause))
        return measure

    return enter


def letters(n: int, alphabet: str = string.ascii_lowercase + " " * 5, seed: int = 0) -> str:
    return "".join(random.Random(seed).choices(alphabet, k=n))


# Text

TEXTS: dict[str, Callable[[int], str]] = {
    "words": letters,
    "no spaces": lambda n: letters(n, string.ascii_lowercase),
    "one letter": lambda n: "a" * n,
    "only spaces": lambda n: " " * n,
    "combining marks": lambda n: "a" + letters(n // 2, "\u0301\u0316\u0327\u0345"),  # which NFC has to sort
}


def prompt_of(text: Callable[[int], str]) -> Measure:
    return lambda rig, n: rig.request(COUNT, {"messages": [{"role": "user", "content": f"<{text(n * KIB)}>"}]})


for name, text in TEXTS.items():
    INPUTS.append(Input(f"Prompt: {name}", "KiB", 100, prompt_of(text), 4 * KIB + 1, "context"))


@kind("`tokenize`", "KiB", 1000, 256 * KIB + 1, "limit")
def tokenize(rig: Rig, n: int) -> Cost:
    return rig.run("tokenize", rig.model(), stdin=rig.file(letters(KIB) * n))


@kind("`perplexity`", "KiB", 10, 64 * KIB + 1, "limit")
def perplexity(rig: Rig, n: int) -> Cost:
    return rig.run("perplexity", rig.model(), "-f", rig.file(letters(KIB) * n), "-c", 512, *CPU)


# Requests


def record(n: int) -> dict[str, Any]:
    fields = {f"field_{i}": {"type": "string", "maxLength": 1 + i} for i in range(n)}
    return {"type": "object", "properties": fields, "required": list(fields)[::2]}


def tool(name: str, parameters: dict[str, Any]) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def constrained(rig: Rig, schema: dict[str, Any]) -> Cost:
    return rig.request("/completion", {"prompt": "a", "json_schema": schema, "n_predict": 16, "seed": 1})


@kind("Body", "KiB", 1000, 16 * KIB + 1, "413")
def body(rig: Rig, n: int) -> Cost:
    return rig.request("/tokenize", {"content": "Hello", "metadata": {f"{i:08}": "x" * 48 for i in range(16 * n)}})


@kind("Messages", "", 1000, 100_000, "arrays and objects")
def messages(rig: Rig, n: int) -> Cost:
    turns = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "Because."}]
    return rig.request(COUNT, {"messages": turns * (n // 2) + HELLO})


@kind("Tool calls in a conversation", "", 500, 25_000, "arrays and objects")
def calls(rig: Rig, n: int) -> Cost:
    turns: list[dict[str, Any]] = [*HELLO]
    for i in range(n):
        call = {"id": f"c{i}", "type": "function", "function": {"name": "f", "arguments": '{"field_0": "a"}'}}
        turns += [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{i}", "content": "b"},
        ]
    return rig.request(COUNT, {"messages": turns, "tools": [tool("f", record(1))]})


@kind("Tools, with a call required", "", 50, 12_000, "arrays and objects")
def tools(rig: Rig, n: int) -> Cost:
    declared = [tool(f"tool_{i}", record(4)) for i in range(n)]
    request = {"messages": HELLO, "tools": declared, "tool_choice": "required", "think": False, "max_tokens": 30}
    return rig.request(CHAT, request, rig.model("recurrent"))


@kind("Schema: properties", "", 500, 100_000, "arrays and objects")
def properties(rig: Rig, n: int) -> Cost:
    return constrained(rig, record(n))


@kind("Schema: `enum`", "values", 1000, 900_000, "too large")
def enum(rig: Rig, n: int) -> Cost:
    return constrained(rig, {"enum": [f"value {i}" for i in range(n)]})


@kind("Stop strings", "", 6, 65, "64 strings")
def stop_strings(rig: Rig, n: int) -> Cost:
    request = {"prompt": "a", "n_predict": 1000, "ignore_eos": True, "logit_bias": {LETTER_A: 1000}}
    return rig.request("/completion", request | {"stop": ["a" * 500 + f"b{i}" for i in range(n)]})


@kind("Logit biases", "", 300, 100_000, "arrays and objects")
def biases(rig: Rig, n: int) -> Cost:
    pairs = [[i % 4096, 0.1] for i in range(n)]
    return rig.request("/completion", {"prompt": "a", "n_predict": 1000, "ignore_eos": True, "logit_bias": pairs})


def look(rig: Rig, path: str, pictures: list[bytes]) -> Cost:
    urls = [f"data:image/png;base64,{base64.b64encode(data).decode()}" for data in pictures]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    request = {"messages": [{"role": "user", "content": parts}], "max_tokens": 1}
    return rig.request(path, request, rig.seeing_model, "--image-max-tokens", 16)


@kind("Images", "", 10, 101, "may have 100")
def images(rig: Rig, n: int) -> Cost:
    return look(rig, CHAT, [vision_fixture.png(vision_fixture.picture(128, 128, seed)) for seed in range(n)])


@kind("Pixels of an image", "million", 10, 121, "120 million")
def pixels(rig: Rig, n: int) -> Cost:
    return look(rig, COUNT, [vision_fixture.black_png(4000, 250 * n)])


@kind("Connections", "", 50, 513, "connections")
def connections(rig: Rig, n: int) -> Cost:
    with rig.serve(rig.model()) as server, contextlib.ExitStack() as stack:
        for _ in range(n):
            server.ask("/tokenize", {"content": "a"}, stack.enter_context(contextlib.closing(server.connect())))
        return server.cost()


# Replies


def reply(rig: Rig, n: int, template: str = "qwen3.5", **fields: Any) -> Cost:
    request = {"messages": HELLO, "max_tokens": n, "ignore_eos": True, "stream": True, "think": False, "seed": 1}
    model = rig.model("recurrent"), "--chat-template-file", TEMPLATES / f"{template}.jinja"
    return rig.request(CHAT, request | fields, *model)


@kind("Reply, streamed", "tokens", 1000)
def long_reply(rig: Rig, n: int) -> Cost:
    return reply(rig, n)


@kind("Reply, with penalties on all of it", "tokens", 1000)
def penalised_reply(rig: Rig, n: int) -> Cost:
    return reply(rig, n, presence_penalty=0.1, repeat_last_n=-1)


def argument_of(template: str, schema: Callable[[int], dict[str, Any]]) -> Measure:
    """The schema keeps the model inside the one argument to the end of its reply."""

    def measure(rig: Rig, n: int) -> Cost:
        parameters = {"type": "object", "properties": {"x": schema(n)}, "required": ["x"]}
        return reply(rig, n, template, tools=[tool("f", parameters)], tool_choice="required")

    return measure


for name, template in ("JSON", "qwen3"), ("XML", "qwen3.5"):
    kind(f"Tool argument: {name} string", "tokens", 1000)(
        argument_of(template, lambda n: {"type": "string", "minLength": 100 * n})
    )
    kind(f"Tool argument: {name} array", "tokens", 1000)(
        argument_of(template, lambda n: {"type": "array", "items": {"type": "boolean"}, "minItems": n})
    )


# Model files


@kind("Chat template", "KiB", 100, KIB + 1, "limit")
def chat_template(rig: Rig, n: int) -> Cost:
    lines = [f"{{% set v{i % 50} = 1 %}}{{% if not v{i % 50} %}}".ljust(53) + "{% endif %}" for i in range(16 * n)]
    source = rig.file("".join(lines) + "Hello")
    return rig.run("run", rig.model(), "--chat-template-file", source, "-n", 1, *CPU, "Hello")


@kind("GGUF keys", "", 6000, 65537, "65536")
def keys(rig: Rig, n: int) -> Cost:
    return rig.run("run", rig.model(keys={f"extra.{i}": i for i in range(n)}), "-n", 1, *CPU, "Hello")


@kind("GGUF tensors", "", 6000, 65537, "65536")
def tensors(rig: Rig, n: int) -> Cost:
    return rig.run("tokenize", rig.model(tensors={f"extra.{i}": (np.zeros(8), "F32") for i in range(n)}))


@kind("Layers", "", 50, 513, "512 layers")
def layers(rig: Rig, n: int) -> Cost:
    block = {name: tensor for name, tensor in model_parts("dense")[1].items() if name.startswith("blk.0.")}
    copies = {name.replace(".0.", f".{i}."): tensor for i in range(n) for name, tensor in block.items()}
    return rig.run("run", rig.model(keys={"qwen3.block_count": n}, tensors=copies), "-n", 1, *CPU, "Hello")


# What is stored


def fill_cache(server: Server, first: int, count: int) -> None:
    """Prompts of 100 tokens, which share the first 64."""
    for i in range(first, first + count):
        prompt = [LETTER_A] * 64 + random.Random(i).choices(range(4000), k=36)
        server.ask("/completion", {"prompt": prompt, "n_predict": 1})


def await_saving(server: Server) -> None:
    while b"trit:cache_unsaved 0\n" not in server.ask("/metrics"):
        time.sleep(0.25)


@kind("Prompts cached in memory", "", 100)
def cached_prompts(rig: Rig, n: int) -> Cost:
    """The cache has room for half of them."""
    with rig.serve(rig.model(), "--cache-ram", max(1, n // 64)) as server:
        fill_cache(server, 0, n)
        return server.cost()


@kind("Prompts saved to disk, then evicted", "", 100)
def saved_prompts(rig: Rig, n: int) -> Cost:
    with rig.serve(rig.model(), "--cache-dir", rig.fresh()) as server:
        fill_cache(server, 0, n)
        await_saving(server)
        server.ask("/cache/evict", {"prompt": [LETTER_A] * 64})
        return server.cost()


def hub_cache(rig: Rig, repositories: int, files: int) -> Path:
    """A home whose Hugging Face cache has that many repositories, of that many GGUF files each."""
    home, commit = rig.fresh(), "c" * 40
    for i in range(repositories):
        folder = home / f".cache/huggingface/hub/models--owner--model-{i}"
        for part in "refs", "blobs", f"snapshots/{commit}":
            (folder / part).mkdir(parents=True)
        (folder / "refs/main").write_text(commit)
        for k in range(files):
            blob = hashlib.sha256(f"{i} {k}".encode()).hexdigest()
            (folder / "blobs" / blob).write_bytes(b"GGUF")
            (folder / f"snapshots/{commit}/model-Q{k}_0.gguf").symlink_to(f"../../blobs/{blob}")
    return home


@kind("`list`: repositories", "", 200)
def repositories(rig: Rig, n: int) -> Cost:
    return rig.run("list", home=hub_cache(rig, n, 1))


@kind("`list`: models of one repository", "", 10)
def packings(rig: Rig, n: int) -> Cost:
    return rig.run("list", home=hub_cache(rig, 1, n))


@kind("`/v1/models`", "models", 200)
def served_models(rig: Rig, n: int) -> Cost:
    with rig.serve(rig.model(), home=hub_cache(rig, n, 1)) as server:
        server.ask("/v1/models")
        return server.cost()


@kind("`eval`: cases", "", 100, 100_001, "100000")
def eval_cases(rig: Rig, n: int) -> Cost:
    """The cost of the command alone, without its server."""
    cases = [{"id": f"case-{i}", "prompt": "Hello", "expect": {"exact": "Hi"}} for i in range(n)]
    suite, out = rig.file("\n".join(map(json.dumps, cases)), "suite.jsonl"), rig.fresh()
    with rig.serve(rig.model()) as server:
        url = f"http://127.0.0.1:{server.port}/v1"
        return rig.run("eval", suite, "--url", url, "-n", 1, "-o", out / "receipt", "--html", out / "report")
