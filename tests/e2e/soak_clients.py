"""What the soak's clients do, and what each expects. soak.py runs them."""

import base64
import http.client
import json
import random
import shutil
import socket
import struct
import time
from collections import Counter

import jsonschema
from clients import PATHS, body_for, json_call, write_puppet, write_thinker
from served import PATIENCE, Reply, raw_request
from vision_fixture import picture, png

MAIN, DENSE, SEEING, DRAFTED, PUPPET = MODELS = "hybrid", "dense", "seeing/model", "drafted/model", "puppet"
CONTEXT = 2048
WORDS = ["the", "tree", "leaf", "grows", "slowly", "in", "its", "pot,", "盆栽", "été", "🌱", "<|im_end|>\n"]
PARAMETERS = {"path": {"enum": ["a.c", "b.c"]}}
PROPERTIES = {"kind": {"enum": ["oak", "pine"]}, "old": {"type": "boolean"}, "name": {"type": "string", "maxLength": 5}}
SCHEMA = {"type": "object", "properties": PROPERTIES, "required": [*PROPERTIES], "additionalProperties": False}
HELLO = [{"role": "user", "content": "Hello"}]
NO_IMAGE = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]}]

# Path, body and status.
MISTAKES = [
    (PATHS["chat"], b'{"messages": [', 400),
    (PATHS["chat"], b"[" * 1000, 400),
    (PATHS["chat"], {"messages": [{"role": "king", "content": "x"}], "stream": True}, 400),
    (PATHS["chat"], {"messages": HELLO, "temperature": "hot"}, 400),
    (PATHS["chat"], {"messages": HELLO, "tool_choice": "required"}, 400),
    (PATHS["chat"], {"messages": NO_IMAGE, "model": SEEING}, 400),
    (PATHS["chat"], {"messages": NO_IMAGE, "model": DENSE}, 400),
    (PATHS["responses"], {"input": "x", "previous_response_id": "resp_1"}, 400),
    (PATHS["messages"], body_for("messages", "far too long " * CONTEXT, model=MAIN), 400),
    ("/completion", {"prompt": [1, 2, 10**9]}, 400),
    ("/completion", b"\xff\xfe\0", 400),
    ("/models/load", {"model": "oak"}, 404),
    ("/metrics", {}, 405),
    ("/nowhere", {}, 404),
]


def write_models(root, fixtures):
    """Five tiny models. All but the puppet have random weights."""
    write_thinker(root / f"{MAIN}.gguf", "qwen35")
    write_thinker(root / f"{DENSE}.gguf", "qwen3")
    write_puppet(root / f"{PUPPET}.gguf", "qwen2.5", json_call("read", path="a.c"))
    for name, source in {
        SEEING: "vision/model-PQ2_0",
        "seeing/mmproj": "vision/mmproj-Q8_0",
        DRAFTED: "dense-1bit-Q1_0",
        "drafted/dspark": "dense-1bit-dspark",
    }.items():
        (root / name).parent.mkdir(exist_ok=True)
        shutil.copy(fixtures / f"{source}.gguf", root / f"{name}.gguf")


def answer_of(protocol, reply):
    """The text, the calls' arguments and whether the model ended them, from a reply that is whole or streamed."""
    if reply.headers["Content-Type"].startswith("text/event-stream"):
        return answer_of_stream(protocol, reply)
    whole = reply.json
    if protocol == "chat":
        (choice,) = whole["choices"]
        calls = [call["function"]["arguments"] for call in choice["message"].get("tool_calls", [])]
        return choice["message"]["content"] or "", "".join(calls), choice["finish_reason"] != "length"
    if protocol == "responses":
        return answer_of_response(whole)
    text = "".join(block.get("text", "") for block in whole["content"])
    calls = [json.dumps(block["input"]) for block in whole["content"] if block["type"] == "tool_use"]
    return text, "".join(calls), whole["stop_reason"] in ("end_turn", "tool_use")


def answer_of_response(whole):
    text = "".join(item["content"][0]["text"] for item in whole["output"] if item["type"] == "message")
    return text, "".join(item.get("arguments", "") for item in whole["output"]), whole["status"] == "completed"


def answer_of_stream(protocol, reply):
    events = reply.events
    if protocol == "responses":
        assert events[-1]["type"] in ("response.completed", "response.incomplete"), events[-1]
        return answer_of_response(events[-1]["response"])
    if protocol == "messages":
        assert events[-1]["type"] == "message_stop", events[-1]
        deltas = [event["delta"] for event in events if "delta" in event]
        text, calls = ("".join(delta.get(key, "") for delta in deltas) for key in ("text", "partial_json"))
        return text, calls, deltas[-1]["stop_reason"] in ("end_turn", "tool_use")
    assert reply.text.endswith("data: [DONE]\n\n") and "choices" in events[-1], events[-1]
    choices = [choice for event in events for choice in event["choices"]]
    calls = [call["function"].get("arguments", "") for c in choices for call in c["delta"].get("tool_calls", [])]
    text = "".join(choice["delta"].get("content") or "" for choice in choices)
    return text, "".join(calls), choices[-1]["finish_reason"] != "length"


class Busy(Exception):
    """The documented 503."""


class Client:
    """One user with a connection that is kept alive. `known` holds the first reply that each probe got, from anyone."""

    def __init__(self, port, seed, known):
        self.port, self.random, self.known = port, random.Random(seed), known
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
        self.history, self.actions = [], []
        self.done, self.statuses, self.slowest = Counter(), Counter(), 0.0

    def step(self):
        """Actions are dealt from a shuffled deck, so that even a short run has them all."""
        if not self.actions:
            self.actions = [action for action, share in ACTIONS.items() for _ in range(share)]
            self.random.shuffle(self.actions)
        self.run(self.actions.pop())

    def run(self, action):
        try:
            action(self)
            self.done[action.__name__] += 1
        except Busy:
            time.sleep(0.1)

    # Asking

    def request(self, path, body=None, status=200):
        start = time.monotonic()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        self.connection.request("GET" if body is None else "POST", path, data)
        reply = Reply(self.connection.getresponse())
        self.slowest = max(self.slowest, time.monotonic() - start)
        self.statuses[reply.status] += 1
        if reply.status == 503 and "the queue is full" in reply.text and reply.headers["Retry-After"]:
            raise Busy
        assert reply.status == status, f"{path}: {reply.status} {reply.text}"
        return reply

    def ask(self, protocol, *args, **fields):
        fields = {"model": MAIN, "stream": self.random.random() < 0.5, "thinking_budget": 4} | fields
        return answer_of(protocol, self.request(PATHS[protocol], body_for(protocol, *args, **fields)))

    def text(self, most):
        return " ".join(self.random.choices(WORDS, k=self.random.randint(1, most)))

    def protocol(self):
        return self.random.choice([*PATHS])

    def open(self, data):
        sock = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        sock.sendall(data)
        return sock

    # Actions

    def converse(self):
        if not self.history or len(self.history) > 10:
            self.history = [{"role": "system", "content": f"You tend trees, {self.random.randrange(3)}. " * 5}]
        self.history.append({"role": "user", "content": self.text(12)})
        text, _, _ = self.ask(self.protocol(), self.history, limit=self.random.randint(1, 48))
        self.history.append({"role": "assistant", "content": text})

    def call_a_tool(self):
        """The puppet calls of its own accord, and the random model because it must."""
        protocol = self.protocol()
        forced = {"tool_choice": {"type": "any"} if protocol == "messages" else "required"}
        if protocol == "messages":
            forced["tool_choice"]["disable_parallel_tool_use"] = True
        else:
            forced["parallel_tool_calls"] = False
        fields = {"model": PUPPET, "temperature": 0} if self.random.random() < 0.1 else forced
        _, arguments, ended = self.ask(protocol, self.text(3), {"read": PARAMETERS}, limit=150, **fields)
        if ended:
            jsonschema.validate(json.loads(arguments), {"type": "object", "properties": PARAMETERS})
            self.done["calls checked"] += 1

    def follow_a_schema(self):
        protocol, shape = self.protocol(), {"type": "json_schema", "name": "tree", "schema": SCHEMA}
        fields = {
            "chat": {"response_format": {"type": "json_schema", "json_schema": shape}},
            "responses": {"text": {"format": shape}},
            "messages": {"output_config": {"format": shape}},
        }[protocol]
        text, _, ended = self.ask(protocol, self.text(6), limit=150, model=self.random.choice([MAIN, DENSE]), **fields)
        if ended:
            jsonschema.validate(json.loads(text), SCHEMA)
            self.done["schemas checked"] += 1

    def show_an_image(self):
        protocol = self.protocol()
        data = base64.b64encode(png(picture(self.random.choice([32, 96]), 64, self.random.randrange(20)))).decode()
        part = {
            "chat": {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
            "responses": {"type": "input_image", "image_url": f"data:image/png;base64,{data}"},
            "messages": {"type": "image", "source": {"type": "base64", "data": data}},
        }[protocol]
        self.ask(protocol, [{"role": "user", "content": [part]}], limit=6, model=SEEING)

    def complete(self):
        n = self.random.randint(1, 3)
        body = {"prompt": self.text(40), "max_tokens": 16, "n": n, "logprobs": 2, "stop": ["e"]}
        reply = self.request("/v1/completions", body | {"model": self.random.choice([MAIN, DENSE, DRAFTED])})
        assert len(reply.json["choices"]) == n

    def probe(self):
        """Whatever else goes on, and whatever is cached where, a seeded request gets the same tokens."""
        model, seed = key = self.random.choice([MAIN, DENSE, DRAFTED]), self.random.randrange(3)
        body = {"model": model, "prompt": [7] * 70 + [seed] * 50, "seed": seed, "n_predict": 24, "ignore_eos": True}
        reply = self.request("/completion", body | {"return_tokens": True}).json
        if not reply["truncated"]:
            assert reply["tokens"] == self.known.setdefault(key, reply["tokens"]) and len(reply["tokens"]) == 24

    def hang_up(self):
        """While sending, waiting or reading; with a reset or without."""
        protocol, model = self.protocol(), self.random.choice([MAIN] * 10 + [*MODELS])
        fields = {"model": model, "stream": self.random.random() < 0.7, "ignore_eos": True}
        data = raw_request(PATHS[protocol], body_for(protocol, self.text(60), **fields))
        moment = self.random.choice(["sending", "waiting", "reading" if fields["stream"] else "waiting"])
        with self.open(data[: self.random.randrange(len(data))] if moment == "sending" else data) as sock:
            for _ in range(4 * (moment == "reading")):
                if b'"error"' in sock.recv(256):
                    break
            time.sleep(self.random.random() / 20)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", self.random.randrange(2), 0))

    def reconnect(self):
        """As the chat page does: the reply goes on without its client, who then reads it from the start."""
        name = f"{self.random.getrandbits(96):024x}"
        body = body_for("chat", self.text(9), model=MAIN, stream=True, limit=30)
        with self.open(raw_request(f"{PATHS['chat']}?resume={name}", body)) as sock:
            if b" 503 " in sock.recv(15, socket.MSG_WAITALL):
                raise Busy
        answer_of("chat", self.request(f"/replies?resume={name}"))
        self.request(f"/replies/stop?resume={name}", b"")

    def make_a_mistake(self):
        if self.random.random() < 0.9:
            assert self.request(*self.random.choice(MISTAKES)).json["error"]["message"]
            return
        with self.open(b"This is not HTTP\r\n\r\n") as sock:
            assert sock.recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 400"

    def switch_models(self):
        self.request(self.random.choice(["/models/load", "/models/unload"]), {"model": self.random.choice(MODELS[1:])})

    def evict(self):
        self.request("/cache/evict", {"model": self.random.choice([MAIN, DENSE]), "prompt": [7] * 70 + [1]})

    def look_around(self):
        self.request(self.random.choice(["/health", "/metrics", "/slots", "/props", "/v1/models", "/"]))
        self.request(PATHS["messages"] + "/count_tokens", body_for("messages", model=self.random.choice(MODELS)))


ACTIONS = {
    Client.converse: 14,
    Client.call_a_tool: 3,
    Client.follow_a_schema: 3,
    Client.show_an_image: 1,
    Client.complete: 2,
    Client.probe: 3,
    Client.hang_up: 5,
    Client.reconnect: 1,
    Client.make_a_mistake: 4,
    Client.switch_models: 1,
    Client.evict: 1,
    Client.look_around: 2,
}
