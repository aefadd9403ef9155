"""`trit serve` among clients that wait, leave, dawdle, send too much or are not welcome."""

import contextlib
import json
import re
import signal

import pytest
import variants
from conftest import DATA
from served import RUNNING, WAITING, Reply, raw_request, read_reply

SHORT = {"prompt": "x", "n_predict": 2, "ignore_eos": True}
ENDLESS = {"prompt": "x", "n": 16, "ignore_eos": True}  # half a million tokens
MIB = 1 << 20


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    template = (DATA / "templates" / "qwen3.5.jinja").read_text()
    path = tmp_path_factory.mktemp("clients") / "model.gguf"
    return variants.gguf().write(path, **{"tokenizer.chat_template": template})


@pytest.fixture(scope="module")
def server(serve_module, model):
    return serve_module(model, "-np", 1, "--max-queue", 2, "--timeout", 600)


def read_to_end(sock):
    return b"".join(iter(lambda: sock.recv(1 << 16), b""))


# Waiting and leaving


def test_a_busy_server_answers_queues_and_beats(server):
    with server.stalled():
        queued = server.send("POST", "/completion", SHORT | {"stream": True})
        stream = queued.getresponse()
        assert stream.status == 200
        leaver = server.send("POST", "/completion", SHORT)
        server.wait_for_metric(WAITING, 2)
        assert server.get("/health").status == 200
        assert server.ask("/tokenize", content="abc")["tokens"] == [64, 65, 66]
        assert any(slot["is_processing"] for slot in server.get("/slots").json)
        assert 0 < server.metrics()["vllm:kv_cache_usage_perc"] <= 1

        full = server.post("/completion", SHORT | {"stream": True})
        assert (full.status, full.headers["Retry-After"]) == (503, "1") and "--max-queue" in full.text
        leaver.close()
        server.wait_for_metric(WAITING, 1)
        assert json.loads(stream.readline().removeprefix(b"data: "))["content"] == ""
    assert Reply(stream).events[-1]["tokens_predicted"] == 2
    queued.close()


@pytest.mark.parametrize("stream", [False, True])
def test_a_hang_up_stops_the_reply(server, stream):
    mark = len(server.log)
    connection = server.send("POST", "/completion", ENDLESS | {"stream": stream})
    server.wait_for_metric(RUNNING, 1)
    connection.close()
    server.wait_for_log(r"^POST /completion 499 .*; unfinished", mark)
    server.wait_for_metric(RUNNING, 0)


def test_a_hang_up_stops_the_prefill_and_keeps_it(server):
    mark = len(server.log)
    body = {"prompt": [9] * 32000, "n_predict": 1, "stream": True, "return_progress": True}

    def leave_after(processed):
        with contextlib.closing(server.send("POST", "/completion", body)) as c, c.getresponse() as response:
            events = (json.loads(line[6:]) for line in response if line.startswith(b"data: "))
            return next(e["prompt_progress"] for e in events if e["prompt_progress"]["processed"] >= processed)

    leave_after(256)
    computed = int(server.wait_for_log(r" 499 .*prompt 32000 \(0 cached, (\d+) computed", mark)[1])
    assert 256 <= computed < 32000
    assert computed <= leave_after(0)["cache"] < 32000  # the engine may be ahead of the events


def test_a_slow_reader_gets_every_token(server):
    with server.stalled(n_predict=600) as sock:
        assert server.metrics()[RUNNING] == 1
        events = read_reply(sock).events
    assert "".join(event["content"] for event in events) == "a" * 600


def test_thinking_can_be_ended_from_outside(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "stream": True, "max_tokens": 400, "ignore_eos": True}
    control = "/v1/chat/completions/control"
    with server.stalled():
        connection = server.send("POST", "/v1/chat/completions", body | {"logit_bias": {"64": 1000}})
        stream = connection.getresponse()
        name = next(json.loads(line[6:])["id"] for line in stream if line.startswith(b"data: "))
        assert server.ask(control, id=name, action="reasoning_end") == {"success": True}
    deltas = [choice["delta"] for event in Reply(stream).events for choice in event["choices"]]
    connection.close()
    assert "".join(delta.get("reasoning_content") or "" for delta in deltas).startswith("I have thought enough")
    assert not server.ask(control, id=name, action="reasoning_end")["success"]
    assert server.post(control, {"id": name, "action": "explode"}).status == 400


# HTTP


def test_unknown_routes_and_methods(server):
    assert [server.get(path).status for path in ("/v2/models", "/healthy", "/v1/models/none", "/v1")] == [404] * 4
    assert server.post("/v1/embeddings", {}).json["error"]["type"] == "not_found_error"
    for method, path, allowed in [("GET", "/shutdown", "POST"), ("PUT", "/completion", "POST")]:
        reply = server.request(method, path)
        assert (reply.status, reply.headers["Allow"]) == (405, allowed)
    assert server.post("/health").status == 405


def test_requests_may_follow_one_another_on_a_connection(server):
    with server.connect() as sock:
        sock.sendall(b"HEAD /health HTTP/1.1\r\n\r\n" + raw_request("/completion", SHORT | {"stream": True}))
        sock.sendall(
            raw_request("/completion", SHORT) + raw_request("/tokenize", {"content": "a"}, "Connection: close")
        )
        text = read_to_end(sock)
    assert re.findall(rb"HTTP/1.1 (\d+)", text) == [b"200"] * 4
    assert b'"status"' not in text and text.endswith(b'{"tokens":[64]}')


def test_what_is_not_http_is_turned_away(server):
    for data in (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", b"hello\r\n\r\n", b"GET / HTTP/1.1\r\nA: " + b"a" * 70000):
        with server.connect() as sock:
            sock.sendall(data)
            assert re.match(rb"HTTP/1\.\d 4\d\d ", read_to_end(sock))


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        (b"", "not valid JSON"),
        (b'{"content": "\xff"}', "not valid JSON"),
        (b'{"content": "\\', "not valid JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"a":' + b"[" * 128 + b"]" * 128 + b"}", "nested more than 128 deep"),
        (b'{"a":[' + b"{}," * 100000 + b"0]}", "100000 arrays and objects"),
    ],
    ids=range(6),
)
def test_a_bad_body(server, body, complaint):
    reply = server.post("/tokenize", body)
    assert reply.status == 400 and complaint in reply.json["error"]["message"]


def test_json_as_clients_write_it(server):
    text = rb'{"content": "\ud83d[\ud83c\udf4e\\ud83d\ude00", "maximum": 18446744073709551615, "a": '
    tokens = server.post("/tokenize", b"\xef\xbb\xbf" + text + b"[" * 127 + b"]" * 127 + b"}").json["tokens"]
    assert server.ask("/detokenize", tokens=tokens)["content"] == "\ufffd[🍎\\ud83d\ufffd"


def test_the_limit_on_a_body(server):
    assert server.post("/tokenize", b'{"content": "a"}'.ljust(16 * MIB)).status == 200
    assert server.post("/tokenize", b" " * (16 * MIB + 1)).status == 413
    with server.connect() as sock:
        sock.sendall(b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")
        assert read_reply(sock).status == 413


def test_text_that_could_not_fit_is_not_tokenized(server):
    error = server.post("/completion", {"prompt": "a" * 2 * MIB, "stream": True}).json["error"]
    assert (error["code"], error["n_prompt_tokens"]) == ("context_length_exceeded", MIB // 2)
    assert "send it in parts" in server.post("/tokenize", {"content": "a" * (4 * MIB + 1)}).text


def test_slow_clients_are_let_go(serve, model):
    server = serve(model, "--timeout", 0.5)
    with server.connect() as idle, server.connect() as dawdler, server.stalled() as sleeper:
        dawdler.sendall(raw_request("/completion", SHORT)[:-1])
        assert read_reply(dawdler).status == 408
        assert read_to_end(idle) == b""
        server.wait_for_log(r" 499 .*read too slowly")
        assert b'"stop":true' not in read_to_end(sleeper)


# Who may call


def test_web_pages_and_host_names(serve, server, model):
    def status(target, **headers):
        return target.post("/tokenize", {"content": ""}, headers).status

    for host in ("localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080"):
        assert status(server, Host=host) == status(server, Host=host, Origin=f"http://{host}") == 200
    for host in ("other.example", "localhost.example", "127.0.0.1.example:80", "x" * 300):
        assert status(server, Host=host) == status(server, Host=host, Origin=f"http://{host}") == 403
    for origin in ("https://page.example", "null", "http://127.0.0.1:1", f"{server.url}.example"):
        assert status(server, Origin=origin) == 403
    refusal = server.post("/shutdown", None, {"Origin": "https://page.example"})
    assert "--allow-origin" in refusal.text and "Access-Control-Allow-Origin" not in refusal.headers

    lenient = serve(model, "--allow-origin", "https://Page.example/", "--allow-host", "box.example")
    assert status(lenient, Origin="https://page.example") == status(lenient, Host="box.example:8080") == 200
    assert status(lenient, Origin="https://page.example.org") == status(lenient, Host="box") == 403
    asking = {"Origin": "https://page.example", "Access-Control-Request-Headers": "authorization"}
    preflight = lenient.request("OPTIONS", "/v1/chat/completions", None, asking)
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (204, "https://page.example")
    assert preflight.headers["Access-Control-Allow-Headers"] == "authorization"


def test_api_keys(serve, model):
    server = serve(model, "--api-key", "first,second", "--api-key", "third")
    for good in ({"Authorization": "Bearer first"}, {"authorization": "bearer second"}, {"X-Api-Key": "third"}):
        assert server.get("/props", good).status == 200
    for bad in ("", "firs", "firstt", "first,second", "FIRST"):
        assert server.get("/props", {"Authorization": f"Bearer {bad}", "x-api-key": bad}).status == 401
    assert server.post("/shutdown").status == server.get("/metrics").status == 401
    assert server.post("/v1/messages", {}).json["error"]["type"] == "authentication_error"
    assert server.get("/health").status == 200

    server = serve(model, env={"TRIT_API_KEY": "hidden"})
    assert (server.get("/props").status, server.get("/props", {"x-api-key": "hidden"}).status) == (401, 200)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--host", "0.0.0.0"], "--api-key"),
        (["--host", "::"], "--no-api-key"),
        (["--api-key", ","], "the key is empty"),
        (["--api-key", "k", "--no-api-key"], "a key was also given"),
        (["--models-root", "missing"], "not a folder"),
        (["--chat-template-kwargs", "[]"], "not a JSON object"),
        (["--port", "65536"], "--port"),
        (["--media-path", "missing"], "not a folder"),
    ],
)
def test_wrong_usage(trit, model, flags, complaint):
    assert complaint in trit.refuses("serve", model, "--port", 0, *flags, status=2)


def test_failing_to_start(trit, server, model, tmp_path):
    assert "choose another --host or --port" in trit.refuses("serve", model, "--port", server.port)
    (tmp_path / "cut.gguf").write_bytes(model.read_bytes()[:1000])
    assert "cut.gguf" in trit.refuses("serve", tmp_path / "cut.gguf", "--port", 0)
    assert "none.jinja" in trit.refuses("serve", model, "--port", 0, "--chat-template-file", tmp_path / "none.jinja")
    assert "mmx" in trit.refuses("serve", model, "--port", 0, env={"TRIT_ISA": "mmx"})


# Stopping


@pytest.mark.parametrize("way", ["signal", "route"])
def test_stopping_finishes_what_was_accepted(serve, model, way):
    server = serve(model, "-np", 1, "--timeout", 600)
    with server.connect() as late, server.stalled(n_predict=1000) as running:
        queued = server.send("POST", "/completion", SHORT)
        server.wait_for_metric(WAITING, 1)
        if way == "signal":
            server.process.terminate()
            server.wait_for_log("^stopping")
        else:
            assert server.post("/shutdown").json == {"success": True}
        late.sendall(raw_request("/completion", SHORT))
        assert read_reply(late).status == 503
        assert read_reply(running).events[-1]["tokens_predicted"] == 1000
        assert Reply(queued.getresponse()).json["tokens_predicted"] == 2
        server.wait()
        queued.close()


def test_a_second_signal_does_not_wait(serve, model):
    server = serve(model)
    with contextlib.closing(server.send("POST", "/completion", ENDLESS)):
        server.wait_for_metric(RUNNING, 1)
        server.process.send_signal(signal.SIGINT)
        server.wait_for_log("^stopping")
        server.stop()
