"""`trit serve` with API keys: no client learns of another's requests, or can stop them."""

import contextlib
import json
import secrets
import shutil

import pytest
from clients import TEMPLATES, with_clients, write_puppet, write_thinker
from served import RUNNING, Reply

A, B, ADMIN = ({"Authorization": f"Bearer {key}"} for key in ("a", "b", "root"))
CHAT = "/v1/chat/completions"
HELLO = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
ENDLESS = HELLO | {"ignore_eos": True, "logit_bias": {"64": 1000}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("keys") / "thinker.gguf", "qwen3")


@pytest.fixture(scope="module")
def server(serve_module, model):
    return serve_module(model, "--api-key", "a,b", "--admin-key", "root")


def cached(server, headers, prompt, **body):
    return server.post("/completion", {"prompt": prompt, "n_predict": 1} | body, headers).json["tokens_cached"]


def test_each_key_and_each_salt_has_its_own_cache(server):
    secret = "My PIN is 4821"
    askers = [(A, {}), (B, {}), (ADMIN, {}), (A, {"cache_salt": "x"}), (B, {"cache_salt": "x"})]
    assert [cached(server, key, secret, **salt) for key, salt in askers] == [0] * 5
    assert [cached(server, key, secret, **salt) for key, salt in askers] == [len(secret) - 1] * 5
    assert cached(server, {"x-api-key": "a"}, secret) == len(secret) - 1

    assert server.post("/cache/evict", {"prompt": secret}, B).json["tokens_freed"] > 0
    assert (cached(server, A, secret), cached(server, B, secret)) == (len(secret) - 1, 0)


def test_a_server_with_one_key_finds_what_one_without_has_saved(serve, model, tmp_path):
    first, prompt = serve(model, "--cache-dir", tmp_path), [7] * 200
    assert cached(first, {}, prompt) == 0
    first.stop()
    assert cached(serve(model, "--cache-dir", tmp_path, "--api-key", "a,a"), A, prompt) > 0
    assert cached(serve(model, "--cache-dir", tmp_path, "--api-key", "a,b"), A, prompt) == 0


def test_a_reply_under_way_is_its_own_keys_business(server):
    name = secrets.token_hex(16)
    with contextlib.closing(server.send("POST", f"{CHAT}?resume={name}", ENDLESS, A)) as connection:
        stream = connection.getresponse()
        events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
        reply_id = next(e["id"] for e in events if e["choices"][0]["delta"].get("reasoning_content"))

        assert server.get(f"/replies?resume={name}", B).status == 404
        assert server.post(f"{CHAT}?resume={name}", ENDLESS, B).status == 404
        assert server.post(f"/replies/stop?resume={name}", None, B).status == 404
        control = {"id": reply_id, "action": "reasoning_end"}
        assert not server.post(f"{CHAT}/control", control, B).json["success"]
        own, other = ([s for s in server.get("/slots", key).json if s["is_processing"]] for key in (A, B))
        assert own[0]["n_prompt_tokens"] > 0 and own[0]["n_decoded"] > 0
        assert [other[0][key] for key in ("n_prompt_tokens", "n_decoded", "memory_bytes")] == [0, 0, 0]

        assert server.post(f"{CHAT}/control", control, A).json["success"]
        assert server.request("HEAD", f"/replies?resume={name}", None, A).status == 200
        assert server.post(f"/replies/stop?resume={name}", None, A).status == 200
        assert "[DONE]" not in Reply(stream).text


def test_only_the_operator_sees_the_counts_of_tokens(server):
    client, operator = (server.get("/metrics", key).text for key in (B, ADMIN))
    assert f"\n{RUNNING} " in client and "tokens" not in client
    assert "\ntrit:prompt_tokens_cached_total " in operator


def test_a_refused_request_is_not_replayed_as_an_empty_stream(server):
    path = f"{CHAT}?resume={secrets.token_hex(16)}"
    assert [server.post(path, HELLO | {"n": 0}, A).status for _ in range(2)] == [400, 400]
    assert "[DONE]" in server.post(path, HELLO | {"max_tokens": 2}, A).text


def test_one_long_recording_leaves_those_of_another_key(serve, model):
    server, name = serve(model, "--api-key", "a,b", "--memory-limit", 4), secrets.token_hex(16)
    whole = server.post(f"{CHAT}?resume={name}", HELLO | {"max_tokens": 2}, A).text
    wordy = ENDLESS | {"think": False, "max_tokens": 100, "n": 16, "top_logprobs": 20}
    assert len(server.post(f"{CHAT}?resume={secrets.token_hex(16)}", wordy, B).text) > 2 << 20
    assert server.get(f"/replies?resume={name}", A).text == whole


def test_one_key_cannot_sweep_away_the_recordings_of_another(server):
    name = secrets.token_hex(16)
    whole = server.post(f"{CHAT}?resume={name}", HELLO | {"max_tokens": 2}, A).text
    for _ in range(300):
        server.post(f"/replies/stop?resume={secrets.token_hex(16)}", None, B)
    assert server.get(f"/replies?resume={name}", A).text == whole


@pytest.mark.parametrize(
    ("flags", "env", "operator"),
    [
        (["--api-key", "a"], {}, A),
        (["--api-key", "a,b"], {}, None),
        (["--api-key", "a", "--admin-key", "root"], {}, ADMIN),
        ([], {"TRIT_API_KEY": "a,b", "TRIT_ADMIN_KEY": "root"}, ADMIN),
    ],
)
def test_only_the_operator_stops_the_server_or_unloads_a_model(serve, model, flags, env, operator):
    server = serve(model, *flags, env=env)
    for path in ("/models/unload", "/shutdown"):
        if operator is not A:
            refusal = server.post(path, {"model": "thinker"}, A)
            assert refusal.status == 403 and "--admin-key" in refusal.text
        if operator:
            assert server.post(path, {"model": "thinker"}, operator).status == 200
    if operator:
        server.wait()


@pytest.mark.parametrize("text", ["a\r\n", " a ", "\ufeffa\r\nb\r\n", "b , a"])
def test_keys_are_trimmed(serve, model, text):
    assert serve(model, env={"TRIT_API_KEY": text}).get("/props", A).status == 200


@pytest.mark.parametrize(
    ("flags", "env", "complaint"),
    [
        ([], {"TRIT_API_KEY": ""}, "the key is empty"),
        ([], {"TRIT_API_KEY": "\r\n"}, "the key is empty"),
        (["--api-key", "a"], {"TRIT_ADMIN_KEY": ""}, "the key is empty"),
        (["--api-key", "a\x1bb"], {}, "no header can hold"),
        (["--admin-key", "a"], {}, "needs an --api-key"),
        (["--api-key", "a,b", "--admin-key", "a"], {}, "a client has the same key"),
    ],
)
def test_a_useless_key_is_refused_at_the_start(trit, model, flags, env, complaint):
    assert complaint in trit.refuses("serve", model, "--port", 0, *flags, env=env, status=2)


def test_a_stranger_cannot_make_the_server_take_a_large_body(server):
    assert server.post("/tokenize", {"content": "a" * 100_000}).status == 401


def test_a_key_reaches_only_the_models_that_the_operator_chose(serve, tmp_path):
    (tmp_path / "root").mkdir()
    chosen = write_puppet(tmp_path / "root" / "chosen.gguf", "smollm2", "Hello.")
    snapshot = tmp_path / "models--someone--private" / "snapshots" / ("a" * 40)
    snapshot.mkdir(parents=True)
    shutil.copy(chosen, snapshot / "private-F16.gguf")
    (snapshot.parents[1] / "refs").mkdir()
    (snapshot.parents[1] / "refs" / "main").write_text("a" * 40)

    def served(*args):
        server = serve(*args, env={"HF_HUB_CACHE": tmp_path})
        names = [model["id"] for model in server.get("/v1/models", A).json["data"]]
        private = "someone/private:F16"
        assert (server.post("/models/load", {"model": private}, A).status == 200) == (private in names)
        return names

    assert served(chosen, "--api-key", "a") == served("--models-root", chosen.parent, "--api-key", "a") == ["chosen"]
    assert served("--api-key", "a") == ["someone/private:F16"]
    assert served(chosen) == ["chosen", "someone/private:F16"]


def test_the_official_clients_both_read_the_list_of_models(serve, model):
    server = with_clients(serve(model, "-c", 512, "--chat-template-file", TEMPLATES / "smollm2.jinja"))
    (listed,) = server.anthropic.models.list()
    assert (listed.id, listed.display_name, listed.max_input_tokens) == ("thinker", "thinker", 512)
    assert listed.created_at.timestamp() == int(model.stat().st_mtime) == server.openai.models.list().data[0].created
    assert server.anthropic.models.retrieve("thinker") == listed
    assert server.get("/v1/models/none", {"anthropic-version": "2023-06-01"}).json["type"] == "error"
