"""What clients can make `trit serve` hold stays within --memory-limit. Needs Linux's /proc."""

import base64
import contextlib
import json
import re
import struct
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clients import PATHS, write_puppet, write_thinker
from conftest import DATA
from served import raw_request, read_reply, until

MIB = 1 << 20
LIMIT = 64
CHAT = PATHS["chat"]
HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("memory") / "model.gguf", "qwen3")


def mebibytes(server, name):
    return int(re.search(rf"{name}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024


@contextlib.contextmanager
def within_limit(server):
    """The program itself is outside the limit, and so is what a sanitizer keeps."""
    idle = mebibytes(server, "VmRSS")
    yield
    if not re.search("lib[at]san", Path(f"/proc/{server.process.pid}/maps").read_text()):
        assert mebibytes(server, "VmHWM") - idle <= LIMIT


def seeing(serve, fixtures, *flags):
    model, tower = (fixtures / "vision" / f"{name}.gguf" for name in ("model-PQ2_0", "mmproj-F16"))
    return serve(model, "--mmproj", tower, "--image-min-tokens", 1, "--image-max-tokens", 4, *flags)


def photo(padding=0, side=None):
    """A progressive JPEG. With `side`, its header claims that many pixels each way."""
    file = bytearray((DATA / "images" / "good" / "progressive.jpg").read_bytes())
    if side:
        struct.pack_into(">HH", file, file.index(b"\xff\xc2") + 5, side, side)
    url = "data:image/jpeg;base64," + base64.b64encode(file + bytes(padding)).decode()
    return {"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}


LOGPROBS = {"messages": HI, "think": False, "ignore_eos": True, "logprobs": True, "top_logprobs": 20, "n": 3}


def test_log_probabilities_that_would_not_fit_are_refused(serve, model):
    server = serve(model, "--memory-limit", 8)
    refusal = server.post(CHAT, LOGPROBS | {"max_tokens": 3000})
    assert refusal.status == 507 and "--memory-limit" in refusal.text
    assert [choice["finish_reason"] for choice in server.ask(CHAT, **LOGPROBS)["choices"]] == ["length"] * 3


@pytest.mark.slow
def test_replies_with_log_probabilities_take_turns(serve, model):
    server = serve(model, "--memory-limit", LIMIT)
    with within_limit(server):
        replies = server.ask_at_once(CHAT, [LOGPROBS | {"max_tokens": 3000}] * 2)
    assert [len(choice["logprobs"]["content"]) for r in replies for choice in r.json["choices"]] == [3000] * 6


@pytest.mark.release
def test_large_schemas_take_turns(serve, model):
    server = serve(model, "--memory-limit", LIMIT)
    schema = {"type": "object", "properties": {f"p{i}": {"type": "string"} for i in range(30_000)}}
    body = {"prompt": "x", "n_predict": 1, "json_schema": schema}
    with within_limit(server), ThreadPoolExecutor(6) as pool:
        statuses = set(pool.map(lambda _: server.post("/completion", body).status, range(6)))
    assert statuses == {200}


@pytest.mark.release
def test_a_long_enum_fits(serve, model):
    server, values = serve(model, "--memory-limit", LIMIT), [f"v{i}" for i in range(100_000)]
    with within_limit(server):
        reply = server.ask("/completion", prompt="x", json_schema={"enum": values})
    assert json.loads(reply["content"]) in values


@pytest.mark.release
def test_pages_that_the_cache_gives_up_go_back_to_the_system(serve, fixtures):
    server = serve(fixtures / "dense-1bit-Q1_0.gguf", "--memory-limit", LIMIT - 8, "--spec", "off")
    with within_limit(server), ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda i: server.ask("/completion", prompt=[i] * 400, n_predict=2), range(64)))
    assert server.metrics()["trit:cache_tokens"] < 64 * 400


def test_stored_items_take_a_small_part_of_the_memory(serve, tmp_path):
    model = write_puppet(tmp_path / "puppet.gguf", "qwen2.5", "".join(f"{i} " for i in range(12_000)))
    server, path = serve(model, "--memory-limit", LIMIT, "--temp", 0), PATHS["responses"]
    items = [server.ask(path, input="x")["output"][0] for _ in range(20)]
    assert sum(len(item["content"][0]["text"]) for item in items) > LIMIT * MIB / 64
    counts = [
        server.ask(f"{path}/input_tokens", input=[*HI, {"type": "item_reference", "id": item["id"]}, *HI])
        for item in (items[0], items[-1])
    ]
    assert counts[0]["input_tokens"] < 1000 < counts[1]["input_tokens"]


def test_an_image_is_measured_before_it_is_decoded(serve, fixtures):
    server = seeing(serve, fixtures, "--memory-limit", LIMIT)
    huge, small = photo(side=10_000), photo()
    with within_limit(server):
        refusal = server.post(CHAT, {"messages": [huge], "max_tokens": 1})
        assert refusal.status == 400 and "scale it down" in refusal.text
        later = server.ask(CHAT, messages=[huge, {"role": "assistant", "content": "Grey."}, small], max_tokens=1)
    assert "the memory for" in later["notices"][0]["message"]


def test_a_conversation_of_photos_is_limited_by_the_memory_alone(serve, fixtures):
    turns = [photo(padding=3 * MIB), {"role": "assistant", "content": "Grey."}] * 5
    body = {"messages": turns[:-1], "max_tokens": 1}
    roomy = seeing(serve, fixtures)
    assert "notices" not in roomy.ask(CHAT, **body)
    roomy.wait_for_log("; 5 images;")
    refusal = seeing(serve, fixtures, "--memory-limit", LIMIT).post(CHAT, body)
    assert refusal.status == 413 and "the server's memory" in refusal.json["error"]["message"]


@pytest.mark.slow
def test_unsent_replies_are_counted_and_bounded(serve, model):
    server = serve(model, "--memory-limit", LIMIT, "--timeout", 600)
    request = raw_request("/detokenize", {"tokens": server.ask("/tokenize", content="\1" * 50_000)["tokens"]})
    idle, mark = server.metrics()["trit:memory_used_bytes"], len(server.log)
    with within_limit(server), contextlib.ExitStack() as stack:
        socks = [stack.enter_context(server.slow_reader()) for _ in range(300)]
        with ThreadPoolExecutor(len(socks)) as pool:
            sending = [pool.submit(sock.sendall, request) for sock in socks]
            until(lambda: server.metrics()["trit:memory_used_bytes"] - idle > LIMIT / 2 * MIB)
            assert server.post("/tokenize", {"content": "a"}).status == 200
            assert sum("/detokenize 200" in line for line in server.log[mark:]) < len(socks)
            replies = list(pool.map(read_reply, socks))
        assert all(done.exception() is None for done in sending)
    assert {reply.status for reply in replies} == {200}


def test_two_models_finish_the_replies_that_they_would_make_alone(serve, fixtures, tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.gguf").write_bytes((fixtures / "dense-1bit-Q1_0.gguf").read_bytes())
    body = {"prompt": "x", "n_predict": 700, "seed": 1, "ignore_eos": True, "n_probs": 20, "stream": True}
    roomy = serve(tmp_path / "a.gguf")
    one = roomy.metrics()["trit:memory_used_bytes"]
    alone = roomy.post("/completion", body).events
    reply_bytes = roomy.metrics()["trit:cache_bytes"]

    limit = 2 * one + 1.5 * reply_bytes
    server = serve("--models-root", tmp_path, "--memory-limit", limit / MIB, "--timeout", 600)
    with (
        server.stalled(**body, model="a", logit_bias=None) as first,
        server.stalled(**body, model="b", logit_bias=None) as second,
        ThreadPoolExecutor() as pool,
    ):
        replies = list(pool.map(read_reply, [first, second]))
    for reply in replies:
        said, expected = ([e.get("completion_probabilities") for e in events] for events in (reply.events, alone))
        assert said == expected and reply.events[-1]["tokens_predicted"] == 700
    metrics = server.metrics()
    assert metrics["trit:set_aside_total"] > 0 and metrics["trit:memory_used_bytes"] <= limit
