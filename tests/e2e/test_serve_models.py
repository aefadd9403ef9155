"""`trit serve` with many models, and with too little memory."""

import base64
import contextlib
import re
import shutil
from pathlib import Path

import puppet
import pytest
import variants
from conftest import DATA
from fake_hub import FakeHub
from served import WAITING, Reply, read_reply
from vision_fixture import picture, png

NAMES = ["ash", "birch", "grove/cedar"]
USED = "trit:memory_used_bytes"
MIB = 1 << 20
KV_PER_TOKEN = 2 * 896 * 2  # a puppet's keys and values, as 16-bit floats


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Puppets that say their names, among files that are not models. Another lies just outside."""
    root = tmp_path_factory.mktemp("models") / "root"
    (root / "grove").mkdir(parents=True)
    for name in [*NAMES, "../outside"]:
        puppet.write(root / f"{name}.gguf", DATA / "templates" / "smollm2.jinja", f"I am {Path(name).name}.")
    (root / "mmproj-ash.gguf").touch()
    (root / "notes.txt").touch()
    return root


@pytest.fixture(scope="module")
def footprint(serve_module, root):
    """The MiB that the server sets aside for one puppet."""
    return serve_module(root / "ash.gguf").metrics()[USED] / MIB


def speaker(server, name=None):
    return server.ask("/completion", prompt="?", model=name)["content"]


def loaded(server):
    return sorted(m["id"] for m in server.get("/v1/models").json["data"] if m["status"]["value"] == "loaded")


def test_models_load_on_first_use_and_switch(serve, root):
    server = serve("--models-root", root, "--models-max", 2)
    assert [model["id"] for model in server.get("/v1/models").json["data"]] == NAMES
    unnamed = server.post("/completion", {"prompt": "?"})
    assert unnamed.status == 404 and "/v1/models" in unnamed.text
    server.ask("/tokenize", content="x", model="birch")
    assert loaded(server) == []

    assert [speaker(server, name) for name in ("ash", "Birch.GGUF", "ash")] == ["I am ash.", "I am birch.", "I am ash."]
    assert loaded(server) == ["ash", "birch"]
    assert speaker(server, "grove/cedar") == speaker(server) == "I am cedar."
    misspelt = server.post("/completion", {"prompt": "?", "model": "brich"})
    assert misspelt.status == 404 and ", ".join(NAMES) in misspelt.text
    assert loaded(server) == ["ash", "grove/cedar"]
    assert server.get("/v1/models/grove%2Fcedar").json["context_length"] > 0

    for _ in range(2):
        assert server.ask("/models/unload", model="grove/cedar") == server.ask("/models/load", model="birch")
    assert (loaded(server), speaker(server)) == (["ash", "birch"], "I am birch.")
    assert server.post("/models/load", {"model": "oak"}).status == 404
    assert server.post("/models/unload", {}).status == 400


def test_requests_for_several_models_at_once(serve, root):
    server = serve("--models-root", root, "--models-max", 1)
    connections = [(name, server.send("POST", "/completion", {"prompt": "?", "model": name})) for name in NAMES * 2]
    for name, connection in connections:
        assert f'"I am {Path(name).name}."' in connection.getresponse().read().decode()
        connection.close()


def test_the_first_model_is_the_default_and_is_listed_once(serve, root):
    server = serve(root / "birch.gguf", "--alias", "pet", "--models-root", root)
    assert [model["id"] for model in server.get("/v1/models").json["data"]] == ["pet", "ash", "grove/cedar"]
    assert [speaker(server, name) for name in ("ash", None, "birch")] == ["I am ash.", "I am birch.", "I am birch."]
    for name in ("pet", "ash"):
        server.ask("/models/unload", model=name)
    assert (server.metrics()[USED], server.get("/health").status, speaker(server)) == (0, 200, "I am birch.")


def test_a_request_names_only_what_is_listed(serve, root, tmp_path):
    snapshot = tmp_path / "models--someone--oak" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    shutil.copy(root / "birch.gguf", snapshot / "oak-F16.gguf")
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text("a" * 40)
    with contextlib.closing(FakeHub()) as hub:
        hub.publish("someone/else", {"else-F16.gguf": (root / "birch.gguf").read_bytes()})
        online = {"HF_HUB_CACHE": tmp_path, "HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "", "no_proxy": "*"}
        server = serve(root / "ash.gguf", "--models-root", root, env=online)
        for name in ("../outside", "../outside.gguf", str(root.parent / "outside.gguf"), "bonsai-27b", "someone/else"):
            assert server.post("/completion", {"prompt": "?", "model": name}).status == 404
            assert server.post("/models/load", {"model": name}).status == 404
        assert hub.seen == []
    assert speaker(server, "someone/oak:F16") == "I am birch."


def test_a_damaged_model_fails_only_its_own_requests(serve, root, tmp_path):
    (tmp_path / "cut.gguf").write_bytes((root / "ash.gguf").read_bytes()[:99999])
    variants.folder(tmp_path / "folder", "hf")
    server = serve(root / "ash.gguf", "--models-root", tmp_path)
    reply = server.post("/completion", {"prompt": "?", "model": "cut", "stream": True})
    assert reply.status == 500 and "cut.gguf" in reply.text
    assert server.ask("/completion", prompt="?", model="folder", n_predict=1)["model"] == "folder"
    assert speaker(server) == "I am ash."


def test_a_model_that_cannot_fit_is_refused_with_the_figures(serve, trit, root):
    figures = r"ash: needs [\d.]+ MiB \(weights [\d.]+, .* KV [\d.]+ for 64 tokens\), and the server may use 2.0 MiB"
    assert re.search(figures, trit.refuses("serve", root / "ash.gguf", "--port", 0, "--memory-limit", 2))
    server = serve("--models-root", root, "--memory-limit", 2)
    for path in ("/completion", "/models/load"):
        reply = server.post(path, {"prompt": "?", "model": "ash", "stream": True})
        assert reply.status == 507 and re.match(figures, reply.json["error"]["message"])


def test_the_context_is_fitted_to_the_memory(serve, root, footprint):
    server = serve(root / "ash.gguf", "--memory-limit", footprint + 200 * KV_PER_TOKEN / MIB)
    assert server.get("/props").json["default_generation_settings"]["n_ctx"] == 192
    server.wait_for_log(r"context of 192 \(as much as the memory holds\)")


def test_a_context_larger_than_the_memory_is_used_as_far_as_it_fits(serve, root, footprint):
    limit = footprint + 140 * KV_PER_TOKEN / MIB
    server = serve(root / "ash.gguf", "-c", 4096, "--memory-limit", limit)
    reply = server.post("/completion", {"prompt": "x" * 300, "stream": True})
    assert reply.status == 507 and "KV 1.1 for 320 tokens" in reply.text
    assert speaker(server) == "I am ash."
    reply = server.ask("/completion", prompt="x" * 60, ignore_eos=True)
    assert (reply["tokens_predicted"], reply["truncated"]) == (128 - 60, True)
    assert server.metrics()[USED] <= limit * MIB


def test_idle_models_make_way(serve, root, footprint):
    server = serve("--models-root", root, "--memory-limit", 2 * footprint + 0.7)
    for name in NAMES:
        speaker(server, name)
    assert loaded(server) == ["birch", "grove/cedar"]
    server.ask("/completion", prompt="x" * 200, model="birch", n_predict=1)
    assert loaded(server) == ["birch"]


def test_a_model_is_not_unloaded_under_a_reply(serve, root):
    server = serve("--models-root", root, "--models-max", 2, "--timeout", 600)
    with server.stalled(model="ash", n_predict=600) as running:
        assert [speaker(server, name) for name in NAMES] == ["I am ash.", "I am birch.", "I am cedar."]
        assert loaded(server) == ["ash", "grove/cedar"]
        with contextlib.closing(server.send("POST", "/models/unload", {"model": "ash"})) as unloading:
            assert speaker(server, "birch") == "I am birch."
            assert "ash" in loaded(server)
            assert read_reply(running).events[-1]["tokens_predicted"] == 600
            assert unloading.getresponse().status == 200
    assert loaded(server) == ["birch"]


def test_a_model_waits_for_the_place_of_a_busy_one(serve, root):
    server = serve("--models-root", root, "--models-max", 1, "--timeout", 600)
    with server.stalled(model="ash", n_predict=600) as running:
        leaver, stayer = (server.send("POST", "/completion", {"prompt": "?", "model": name}) for name in NAMES[1:])
        server.wait_for_metric(WAITING, 2)
        leaver.close()
        server.wait_for_metric(WAITING, 1)
        assert loaded(server) == ["ash"]
        assert read_reply(running).events[-1]["tokens_predicted"] == 600
    assert Reply(stayer.getresponse()).json["content"] == "I am cedar."
    stayer.close()


def test_a_tower_and_a_long_prompt_take_turns(serve, fixtures):
    """Each fits alone, so neither may be refused."""
    model, tower = (fixtures / "vision" / f"{name}.gguf" for name in ("model-PQ2_0", "mmproj-F16"))
    flags = (model, "--mmproj", tower, "--image-min-tokens", 1, "--image-max-tokens", 4, "--timeout", 600)
    image = base64.b64encode(png(picture(32, 32))).decode()
    seeing = {"prompt": {"prompt_string": "<__media__>", "multimodal_data": [image]}, "n_predict": 1}
    roomy = serve(*flags)
    roomy.ask("/completion", **seeing)
    with_tower = roomy.get("/v1/models").json["data"][0]["memory_bytes"]
    server = serve(*flags, "--memory-limit", with_tower / MIB + 1.5)
    long = [7] * (server.get("/props").json["default_generation_settings"]["n_ctx"] - 500)

    server.ask("/completion", **seeing)
    with (
        server.stalled(prompt=long, n_predict=450) as running,
        contextlib.closing(server.send("POST", "/completion", seeing)) as waiting,
    ):
        server.wait_for_metric(WAITING, 1)
        assert read_reply(running).events[-1]["tokens_predicted"] == 450
        assert waiting.getresponse().status == 200


def test_the_caches_of_all_models_share_the_memory(serve, root, footprint):
    limit = 2 * footprint + 520 * KV_PER_TOKEN / MIB
    server = serve("--models-root", root, "--memory-limit", limit)
    for letter, name in zip("abcdefgh", NAMES[:2] * 4, strict=True):
        server.ask("/completion", prompt=letter * 120, model=name, n_predict=1)
        assert server.metrics()[USED] <= limit * MIB
    assert loaded(server) == NAMES[:2]
    again = [server.ask("/completion", prompt=c * 120, model="ash", n_predict=1)["tokens_cached"] for c in "ga"]
    assert again == [119, 0]


@pytest.mark.release
def test_unloading_returns_the_memory(serve, root):
    server = serve("--models-root", root)

    def resident():
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) << 10

    before = resident()
    for name in NAMES:
        server.ask("/completion", prompt="x" * 1000, model=name, n_predict=1)
    taken = resident() - before
    assert sum((root / f"{name}.gguf").stat().st_size for name in NAMES) < taken
    for name in NAMES:
        server.ask("/models/unload", model=name)
    assert resident() - before < taken / 10
