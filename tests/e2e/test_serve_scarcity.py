"""A running server with tests/scarcity preloaded: allocations fail, or memory or the disk is short."""

import ctypes
import http.client
import json
import mmap
from pathlib import Path

import pytest
from clients import PATHS, body_for
from conftest import ROOT
from served import RUNNING, WAITING, until

VARYING = ("id", "item_id", "created", "created_at", "completed_at", "timings", "usage")


class Scarcity(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64) for name in ("countdown", "lasting", "failures", "free_memory", "free_disk")
    )


@pytest.fixture
def scarcity(trit, tmp_path):
    """A server's environment, and the struct that steers it."""
    path = tmp_path / "scarcity"
    path.write_bytes(bytes(Scarcity()))
    with path.open("r+b") as file:
        control = Scarcity.from_buffer(mmap.mmap(file.fileno(), 0))
    env = {
        "LD_PRELOAD": Path(trit.path).with_name("libscarcity.so"),
        "TRIT_SCARCITY": path,
        "ASAN_OPTIONS": trit.env["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
    return env, control


@pytest.fixture
def starved(serve, fixtures, scarcity):
    env, control = scarcity
    return serve(fixtures / "chat" / "tiny.gguf", "--temp", 9, "--seed", 1, "--timeout", 1, env=env), control


def lasting(value):
    """Without what differs from one reply to the next."""
    if isinstance(value, dict):
        return {key: lasting(item) for key, item in value.items() if key not in VARYING}
    return [lasting(item) for item in value] if isinstance(value, list) else value


def outcome(server, path, body):
    """What the reply says, or None if the client can tell that it failed."""
    try:
        reply = server.post(path, body)
    except (ConnectionError, http.client.HTTPException):
        return None
    if reply.status != 200:
        return None
    said = reply.events if body["stream"] else [reply.json]
    failed = any(e.get("error") or e.get("type") in ("error", "response.failed") for e in said)
    return None if failed else lasting(said)


def sweep(server, control, path, body, stride):
    good = outcome(server, path, body)
    assert good
    refused = 0
    for n in range(1, 1 << 20, stride):
        control.failures, control.countdown = 0, n
        got = outcome(server, path, body)
        control.countdown = 0
        assert got is None or got == good, f"allocation {n}"
        refused += got is None
        if not control.failures:
            break
    assert refused and outcome(server, path, body) == good
    server.wait_for_metric(RUNNING, 0)
    server.wait_for_metric(WAITING, 0)


@pytest.mark.parametrize("stride", [37, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("protocol", "stream"), [("chat", False), ("responses", True), ("messages", True)])
def test_a_request_fails_openly_or_not_at_all(starved, protocol, stream, stride):
    server, control = starved
    body = body_for(protocol, "Weather?", {"weather": {"city": {"type": "string"}}}, limit=3, stream=stream)
    sweep(server, control, PATHS[protocol], body, stride)


@pytest.mark.parametrize("stride", [101, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("protocol", PATHS)
def test_no_part_of_a_request_is_lost(starved, protocol, stride):
    """The fuzzer's first request has the most kinds of field, item and part."""
    body = json.loads((ROOT / "tests/fuzz/requests.json").read_text())[protocol][0] | {"stream": False}
    if protocol == "responses":
        body["input"].remove({"type": "item_reference", "id": "kept"})
    sweep(*starved, PATHS[protocol] + ("/count_tokens" if protocol == "messages" else "/input_tokens"), body, stride)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/v1/completions", "/completion"])
@pytest.mark.parametrize("stream", [False, True])
def test_no_log_probability_is_lost(starved, path, stream):
    sweep(*starved, path, {"prompt": "Hi", "max_tokens": 2, "logprobs": 1, "cache_prompt": False, "stream": stream}, 1)


def test_the_context_follows_the_memory(serve, fixtures, scarcity):
    env, control = scarcity
    control.free_memory = 20 << 20
    server = serve(fixtures / "hybrid-1bit-Q1_0.gguf", "--spec", "off", env=env)

    def context():
        return server.get("/props").json["default_generation_settings"]["n_ctx"]

    short, full = context(), server.get("/v1/models").json["data"][0]["meta"]["n_ctx_train"]
    body = {"prompt": [7] * short, "n_predict": 1}
    assert short < full and server.post("/completion", body).status == 400
    control.free_memory = 8 << 30
    until(lambda: context() == full)
    assert server.post("/completion", body).status == 200


def test_the_cache_folder_leaves_its_disk_a_reserve(serve, fixtures, scarcity, tmp_path):
    env, control = scarcity
    for gibibytes, saves in [(1, False), (3, True)]:
        control.free_disk = gibibytes << 30
        server = serve(fixtures / "dense-1bit-Q1_0.gguf", "--cache-dir", tmp_path / "cache", env=env)
        server.ask("/completion", prompt=[7] * 200, n_predict=1)
        server.stop()
        assert any((tmp_path / "cache").glob("*.p*")) == saves
        assert any("nearly full" in line for line in server.log) != saves
