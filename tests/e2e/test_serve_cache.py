"""The server's prompt cache through an agent's day. Positions come from Python's Jinja."""

import copy
import json
import os

import pytest
from clients import oracle, write_thinker

HEADER = "<|im_start|>assistant\n"
PARAMETERS = {"type": "object", "properties": {"path": {"enum": ["a.c", "b.c"]}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": PARAMETERS | {"additionalProperties": False}}}]
DONE = {"grammar": 'root ::= "Done."', "tool_choice": "none"}  # A schema would be shown in the prompt.
SYSTEM = {"role": "system", "content": "You write code."}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    return {name: write_thinker(folder / f"{name}.gguf", name) for name in ("qwen3", "qwen35")}


def user(text):
    return {"role": "user", "content": text}


def cached(reply):
    return reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def shown(messages):
    """The messages as docs/agents.md says that the template gets them."""
    result = [copy.deepcopy(message) for message in messages]
    for before, message in zip(messages, result[1:], strict=False):
        if message["role"] == "system":
            text = f"<system-reminder>\n{message['content']}\n</system-reminder>"
            message |= user(text if before["role"] == "user" else f"<tool_response>\n{text}\n</tool_response>")
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return result


class Agent:
    """Sends back what the model says, and holds each request's cached tokens against the earlier prompts."""

    def __init__(self, server):
        self.server, self.render = server, oracle("qwen3.6")
        self.messages, self.queries, self.sent = [SYSTEM], [], []

    def count(self, text):
        return len(self.server.ask("/tokenize", content=text)["tokens"])

    def request(self, *extra, **fields):
        body = {"messages": [*self.messages, *extra], "tools": TOOLS, "thinking_budget": 6, "max_tokens": 200}
        body |= {"seed": len(self.sent), "top_logprobs": 1, "reasoning_format": "deepseek"}
        return self.server.ask("/v1/chat/completions", **body | fields)

    def step(self, *extra, **fields):
        """`extra` messages are sent this once."""
        text = self.render(shown([*self.messages, *extra]), tools=TOOLS)
        reply = self.request(*extra, **fields)
        assert reply["usage"]["prompt_tokens"] == self.count(text)
        old = [query for query in self.queries if any(query in earlier for earlier in self.sent)]
        if old:
            assert cached(reply) >= self.count(text[: text.index(f"<|im_start|>user\n{old[-1]}")])
        repeated = [head for e in self.sent if text.startswith(head := e[: e.rindex(HEADER) + len(HEADER)])]
        assert cached(reply) >= self.count(max(repeated, key=len, default=""))
        common = max((os.path.commonprefix([text, earlier]) for earlier in self.sent), key=len, default="")
        foreseen = text[: text.index(f"<|im_start|>user\n{self.queries[-1]}")] if old else ""
        assert cached(reply) <= max(self.count(common) + 200 * bool(old), self.count(foreseen))
        self.sent.append(text)
        self.messages.append(reply["choices"][0]["message"])
        return reply

    def turn(self, number):
        self.queries.append(f"Job {number}: look into it.")
        self.messages.append(user(self.queries[-1]))
        reminder = {"role": "system", "content": f"Mind the list, {number}."}
        if number % 7 == 3:
            self.messages.append(reminder)
        for _ in range(number % 3):
            self.step(tool_choice="required", parallel_tool_calls=False)
            (call,) = self.messages[-1]["tool_calls"]
            self.messages.append({"role": "tool", "tool_call_id": call["id"], "content": f"int x{number};"})
            if number % 4 == 1:
                self.messages.append(reminder)
        self.step(*[reminder] * (number % 5 == 4), **DONE)
        if number % 6 == 0:
            title = [{"role": "system", "content": "You write titles."}, user(self.queries[-1])]
            self.server.ask("/v1/chat/completions", messages=title, max_tokens=4)


@pytest.mark.parametrize("turns", [6, pytest.param(20, marks=pytest.mark.release)])
def test_an_agents_conversation_on_a_hybrid_outlives_a_crash(serve, models, tmp_path, turns):
    flags = (models["qwen35"], "--cache-dir", tmp_path / "cache")
    agent = Agent(serve(*flags))
    for number in range(turns):
        agent.turn(number)
    assert sum("reasoning_content" in message for message in agent.messages) > turns
    agent.server.wait_for_metric("trit:cache_unsaved", 0)
    agent.server.kill()

    agent.server = serve(*flags)
    agent.messages.append(user("Go on."))
    restored, cold = agent.request(**DONE), agent.request(**DONE, cache_prompt=False)
    assert cached(restored) >= agent.count(agent.sent[-1].split(agent.queries[-1])[0])
    assert turns < 20 or cached(restored) >= 0.95 * restored["usage"]["prompt_tokens"]
    assert agent.server.metrics()["trit:prompt_tokens_restored_total"] == cached(restored)
    assert cached(cold) == 0 and cold["choices"] == restored["choices"] and cold["choices"][0]["logprobs"]


def reused(server, prompt):
    return server.ask("/completion", prompt=prompt, n_predict=1)["tokens_cached"]


@pytest.mark.parametrize("name", ["qwen3", "qwen35"])
def test_eviction_takes_a_branch_from_memory_and_disk(serve, models, tmp_path, name):
    flags = (models[name], "--cache-dir", tmp_path / "cache")
    kept, poisoned = [7] * 200 + [1] * 100, [7] * 200 + [2] * 100
    server = serve(*flags)
    for prompt in (kept, poisoned):
        reused(server, prompt)
    server.wait_for_metric("trit:cache_unsaved", 0)
    before = server.metrics()["trit:cache_tokens"]
    freed = server.ask("/cache/evict", prompt=poisoned[:250])["tokens_freed"]
    assert freed == before - server.metrics()["trit:cache_tokens"] and freed in (99, 100)
    assert server.ask("/cache/evict", prompt=poisoned) == {"tokens_freed": 0}
    server.kill()

    server = serve(*flags)
    assert reused(server, kept) >= 299 and reused(server, poisoned) <= 200


def test_eviction_by_messages_and_by_text(serve, models):
    server = serve(models["qwen3"])
    first, second = ([SYSTEM, user(letter * 50)] for letter in "QZ")
    shared = len(server.ask("/tokenize", content=oracle("qwen3.6")(first).split("Q")[0])["tokens"])

    def ask(messages):
        return cached(server.ask("/v1/chat/completions", messages=messages, max_tokens=1))

    assert [ask(first), ask(second)] == [0, shared]
    for path, body in (
        ("/cache/evict", {"messages": second}),
        ("/cache/evict", {"prompt": oracle("qwen3.6")(second)}),
        ("/v1/messages/evict", {"system": SYSTEM["content"], "messages": second[1:]}),
        ("/v1/responses/evict", {"input": second}),
    ):
        assert server.ask(path, **body)["tokens_freed"] > 50
        assert ask(second) == shared and ask(first) > shared + 50
    assert [server.post("/cache/evict", body).status for body in ({}, {"prompt": ""}, {"prompt": [-1]})] == [400] * 3


def test_the_cache_outlives_unloading(serve, models, tmp_path):
    server = serve(models["qwen35"], "--cache-dir", tmp_path / "cache")
    assert reused(server, [5] * 300) == 0
    server.ask("/models/unload", model="qwen35")
    assert reused(server, [5] * 300) >= 299
