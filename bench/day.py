#!/usr/bin/env python3
"""Check what the prompt cache makes of a coding agent's day, on a hybrid model with random weights.

    bench/day.py                  a tiny model, whose state and KV are in the 2B's proportion
    bench/day.py --model 2b       the shapes of bonsai2-2b

The day has tool loops, follow-up questions, side requests, subagents, a compaction and two restarts. The least that it
could compute is found from Python's Jinja, for a cache that keeps everything and resumes at any token. Linux only. A
missed target gives exit status 1.
"""

import argparse
import contextlib
import json
import random
import re
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import jinja2.sandbox
import toolchain
import workload
from results import BenchError
from scaling_rig import TEMPLATES, Rig, Server

# isort: split
import fixtures  # workload has put its folder on the path
import packing
import synth
import vision_fixture

Message = dict[str, Any]
Trie = dict[str, "Trie"]
Figure = tuple[str, float, float | None]  # what, its value, and the most that it may be

TEMPLATE = TEMPLATES / "qwen3.6.jinja"
TOOLS = [{"type": "function", "function": {"name": "ls", "parameters": {"type": "object", "properties": {}}}}]
FIRST_TAG = 257  # The tags follow the bytes and the one merge.
# A random model would think in broken characters and spell its tags, and no client could send those tokens back.
TAGS = {FIRST_TAG + vision_fixture.WORDS.index(tag): 50 for tag in ("<tool_call>", "</tool_call>")}
BIASES = TAGS | {list(synth.SPELLING).index(ord("a")): 100}
THINKS = {"thinking_budget": 2, "reasoning_budget_message": ".", "logit_bias": BIASES, "temperature": 0}
CALLS = {"tool_choice": "required", "parallel_tool_calls": False}
TOKEN = re.compile("|".join([r"<\|im_\w+\|>", *vision_fixture.WORDS, " t", "."]), re.S)  # The vocabulary's, in ASCII.
CACHE_TOKENS = 60_000  # The cache has the bytes of so much KV, which is 700 MiB in the 2B.
SAVING_PAUSE = 1.2  # The server starts to save after a second.


@dataclass(frozen=True)
class Model:
    path: Path
    kv_bytes: int  # for each token


def vocabulary(size: int, pre: str, plain: Any = synth.vocabulary) -> packing.Metadata:
    keys: packing.Metadata = plain(size, pre)
    tags = slice(FIRST_TAG, FIRST_TAG + len(vision_fixture.WORDS))
    keys["tokenizer.ggml.tokens"][tags] = vision_fixture.WORDS
    keys["tokenizer.ggml.token_type"][tags] = [4] * len(vision_fixture.WORDS)
    return keys | {"tokenizer.chat_template": TEMPLATE.read_text()}


def tiny_model(folder: Path) -> Model:
    spec = fixtures.Spec("qwen35", ("Q1_0",), (), 128, 128, heads=2, kv_heads=1, head_dim=64, key_heads=1)
    with mock.patch.object(fixtures, "vocabulary", vocabulary):
        metadata, tensors = fixtures.Model("day", spec).gguf("Q1_0")
    packing.write_gguf(folder / "tiny.gguf", metadata | {"qwen35.context_length": 262144}, tensors)
    return Model(folder / "tiny.gguf", 2 * spec.head_dim * workload.KV_VALUE_BYTES)


def real_shapes(folder: Path) -> Model:
    shape = synth.SHAPES["bonsai2-2b"]
    with mock.patch.object(synth, "vocabulary", vocabulary):
        path = workload.ensure(folder / "bonsai2-2b-PQ2_0-tags.gguf", "bonsai2-2b", shape, "PQ2_0")
    return Model(path, shape["kv_values_per_token"] * workload.KV_VALUE_BYTES)


class PerfectCache:
    """It counts the tokens that it has not seen, of prompts and of replies."""

    def __init__(self) -> None:
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True)
        environment.filters["tojson"] = json.dumps
        self.template = environment.from_string(TEMPLATE.read_text())
        self.root: Trie = {}
        self.computed = self.decoded = 0

    def add(self, messages: list[Message], reply: Message, tools: list[Message], reply_tokens: int) -> int:
        """Returns the length of the prompt. A reply's last token is picked, but never run."""
        text = self.template.render(messages=[*messages, reply], tools=tools)
        tokens, node = TOKEN.findall(text), self.root
        length = len(tokens) - len(TOKEN.findall(text.rpartition("assistant\n<think>\n")[2]))
        for position, token in enumerate(tokens[: length + reply_tokens - 1]):
            if token not in node:
                node[token] = {}
                self.computed += position < length
                self.decoded += position >= length
            node = node[token]
        return length


@dataclass
class Totals:
    waited_for: int = 0  # Requests computed these tokens,
    ahead: int = 0  # and the idle server these.
    written: int = 0
    overheads: list[float] = field(default_factory=list)  # for each turn, in seconds for each token of its prompt


class Day:
    def __init__(self, rig: Rig, model: Model, turns: int, threads: int) -> None:
        self.rig, self.turns, self.random = rig, turns, random.Random(1)
        cache_ram = CACHE_TOKENS * model.kv_bytes >> 20
        self.words = [model.path, "-t", threads, "--cache-dir", rig.fresh(), "--cache-ram", cache_ram]
        self.running = contextlib.ExitStack()
        self.server: Server = self.running.enter_context(rig.serve(*self.words))
        self.perfect, self.totals = PerfectCache(), Totals()
        self.system, self.subagent, self.titles = (self.message("system", size) for size in (2000, 600, 100))

    def text(self, size: int) -> str:
        return "".join(self.random.choices("abcdefghijklmnopqrstuvwxyz_", k=size))

    def message(self, role: str, size: int) -> Message:
        return {"role": role, "content": self.text(size)}

    def ask(self, path: str, body: Any = None) -> bytes:
        reply = self.server.ask(path, body)
        if self.server.refusal:
            raise BenchError(f"the server answered {self.server.refusal}")
        return reply

    def metric(self, name: str) -> int:
        return int(self.ask("/metrics").partition(f"\n{name} ".encode())[2].split()[0])

    def stop(self) -> None:
        """Unloading saves what stopping would, and leaves the process to be asked what it has written."""
        self.totals.ahead += self.metric("trit:prompt_tokens_ahead_total")
        self.ask("/models/unload", {"model": json.loads(self.ask("/v1/models"))["data"][0]["id"]})
        self.totals.written += int(Path(f"/proc/{self.server.process.pid}/io").read_text().split()[3])
        self.running.close()

    def restart(self) -> None:
        self.stop()
        self.server = self.running.enter_context(self.rig.serve(*self.words))

    def reply(self, messages: list[Message], size: int | None, tools: list[Message]) -> float:
        """Appends an answer of this size, or a call. Returns the turn's overhead."""
        wanted = CALLS if size is None else {"grammar": f'root ::= "{self.text(size)}"', "tool_choice": "none"}
        started = time.monotonic()
        body = {"messages": messages, "tools": tools, "max_tokens": 999} | THINKS | wanted
        answer = json.loads(self.ask("/v1/chat/completions", body))
        timings, reply = answer["timings"], answer["choices"][0]["message"]
        overhead: float = time.monotonic() - started - (timings["prompt_ms"] + timings["predicted_ms"]) / 1000
        for call in reply.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
        length = self.perfect.add(messages, reply, tools, answer["usage"]["completion_tokens"])
        if length != answer["usage"]["prompt_tokens"]:
            raise BenchError(f"a prompt has {answer['usage']['prompt_tokens']} tokens, and Jinja's {length}")
        self.totals.waited_for += timings["prompt_n"]
        messages.append(reply)
        return overhead / length

    def turn(self, messages: list[Message], size: int | None = None) -> None:
        self.totals.overheads.append(self.reply(messages, size, TOOLS))
        if len(self.totals.overheads) == self.turns // 3:  # This one may well come within a tool loop.
            self.restart()

    def work(self, messages: list[Message], delegates: bool = False) -> str:
        """Asks a question, runs the tool loop, and returns the answer."""
        messages.append(self.message("user", 30))
        for step in range(self.random.randint(2, 9)):
            self.turn(messages)
            result = self.work([self.subagent]) if delegates and step == 1 else self.text(self.random.randint(5, 35))
            messages.append({"role": "tool", "tool_call_id": messages[-1]["tool_calls"][0]["id"], "content": result})
        self.turn(messages, 24)
        return str(messages[-1]["content"])

    def let_user_read(self, seconds: float) -> None:
        while self.metric("trit:prompts_ahead"):
            time.sleep(0.02)
        time.sleep(seconds)

    def run(self) -> None:
        messages, done = [self.system], self.totals.overheads
        compacted = restarted = False
        for question in range(self.turns):
            answer = self.work(messages, delegates=question % 5 == 1)
            if len(done) >= self.turns:
                break
            if question % 3 == 0:
                self.reply([self.titles, {"role": "user", "content": answer}], 8, [])
            self.let_user_read(SAVING_PAUSE * (question % 4 == 3))
            if not compacted and len(done) >= self.turns // 2:
                messages.append(self.message("user", 100))
                self.turn(messages, 200)
                summary = {"role": "user", "content": messages[-1]["content"]}
                messages, compacted = [self.system, summary], True
            elif not restarted and len(done) >= 2 * self.turns // 3:
                self.restart()
                restarted = True
        self.stop()


def measure(rig: Rig, model: Model, turns: int, threads: int) -> list[Figure]:
    day = Day(rig, model, turns, threads)
    with day.running:
        day.run()
    totals, least, tenth = day.totals, day.perfect.computed, turns // 10
    early, late = median(totals.overheads[tenth : 2 * tenth]), median(totals.overheads[-tenth:])
    return [
        ("turns", len(totals.overheads), None),
        ("prompt tokens, at the least", least, None),
        ("computed while a request waited", totals.waited_for, None),
        ("computed ahead", totals.ahead, None),
        ("computed, over the least", (totals.waited_for + totals.ahead) / least, 1.05),
        ("bytes written, over those of the KV", totals.written / ((least + day.perfect.decoded) * model.kv_bytes), 4),
        ("last turns' overhead, in µs for a token", 1e6 * late, None),
        ("that, over the early turns'", late / early, 1.5),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", choices=["tiny", "2b"], default="tiny")
    parser.add_argument("--turns", type=int, default=500)
    parser.add_argument("--trit", type=Path, default=toolchain.ROOT / "build/trit")
    parser.add_argument("--models", type=Path, default=toolchain.ROOT / "build/bench-models", help="for the 2B's file")
    parser.add_argument("--threads", type=int, default=toolchain.usable_cpus())
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        model = real_shapes(args.models) if args.model == "2b" else tiny_model(Path(folder))
        figures = measure(Rig(args.trit, Path(folder)), model, args.turns, args.threads)
    for what, value, most in figures:
        verdict = "" if most is None else f"{most} or less{': missed' if value > most else ''}"
        print(f"{what:42} {value:10.{0 if isinstance(value, int) else 3}f}  {verdict}")
    sys.exit(any(most is not None and value > most for _, value, most in figures))


if __name__ == "__main__":
    main()
