"""`trit serve` while requests arrive: slow ones hold up no other, and odd ones pass no limit."""

import contextlib
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import write_thinker
from served import PATIENCE, raw_request, read_reply, until

MIB = 1 << 20
KEY = {"Authorization": "Bearer a"}
# Its claim on the memory is large enough to take turns with others.
LARGE = {"content": "a" * 100_000}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("uploads") / "model.gguf", "qwen3")


@pytest.fixture(scope="module")
def server(serve_module, model):
    flags = ["--api-key", "a", "--allow-origin", "http://localhost:1", "--memory-limit", 64]
    return serve_module(model, *flags, "--timeout", 10 * PATIENCE)


def head(*lines):
    return "\r\n".join(["POST /tokenize HTTP/1.1", *lines, "", ""]).encode()


def test_a_stalled_upload_holds_up_no_other_request(server):
    body = json.dumps({"content": "a"}).encode().ljust(12 * MIB)
    with server.connect() as stalled:
        stalled.sendall(head("x-api-key: a", f"Content-Length: {len(body)}", "Expect: 100-continue"))
        assert stalled.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        stalled.sendall(body[:MIB])
        assert server.post("/tokenize", LARGE, KEY).status == 200
        stalled.sendall(body[MIB:])
        assert read_reply(stalled).json == {"tokens": [64]}


def test_a_body_in_chunks_waits_for_its_turn(server):
    with server.connect() as first:
        first.sendall(head("x-api-key: a", f"Content-Length: {12 * MIB}", "Expect: 100-continue"))
        assert b"100 Continue" in first.recv(100)
        with server.connect() as second:
            data = b'{"content": "a"}'.ljust(3 * MIB)
            second.sendall(
                head("x-api-key: a", "Transfer-Encoding: chunked") + b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
            )
            assert read_reply(second).json == {"tokens": [64]}


def test_a_queue_of_large_requests_holds_up_no_ordinary_one(serve, model):
    """The large ones wait for the memory of replies that nobody reads."""
    server = serve(model, "--memory-limit", 16, "--timeout", 10 * PATIENCE)
    request = raw_request("/tokenize", {"content": "ab c" * 90_000})
    with ThreadPoolExecutor(20) as pool, contextlib.ExitStack() as stack:
        for _ in range(20):
            sock = stack.enter_context(server.slow_reader())
            pool.submit(sock.sendall, request)
            stack.callback(sock.shutdown, socket.SHUT_RDWR)
        server.wait_for_log("/tokenize 200")
        assert server.post("/tokenize", {"content": "a" * 6000}).status == 200
        assert sum("/tokenize" in line for line in server.log) < 20


def test_a_slow_image_link_holds_up_no_other_request(serve, fixtures):
    model, tower = (fixtures / "vision" / f"{name}.gguf" for name in ("model-PQ2_0", "mmproj-F16"))
    flags = ["--allow-image-host", "127.0.0.1", "--memory-limit", 64, "--timeout", 10 * PATIENCE]
    server = serve(model, "--mmproj", tower, *flags, env={"no_proxy": "*"})
    with socket.create_server(("127.0.0.1", 0)) as host:
        host.settimeout(PATIENCE)
        part = {"type": "image_url", "image_url": f"http://127.0.0.1:{host.getsockname()[1]}/a.png"}
        waiting = server.send("POST", "/v1/chat/completions", {"messages": [{"role": "user", "content": [part]}]})
        with contextlib.closing(waiting), host.accept()[0]:
            assert server.post("/tokenize", LARGE).status == 200


def test_unread_files_of_the_page_take_no_memory(serve, model):
    server = serve(model, "--timeout", 10 * PATIENCE)
    name = "/page/lib/libraries.js"
    count = 6 * MIB // len(server.get(name).text)  # The first 4 MiB of claims are outside the figure.
    idle = server.metrics()["trit:memory_used_bytes"]
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(server.slow_reader()).sendall(f"GET {name} HTTP/1.1\r\n\r\n".encode())
        until(lambda: sum(f"{name} 200" in line for line in server.log) == count + 1)
        assert server.metrics()["trit:memory_used_bytes"] == idle


@pytest.mark.parametrize(
    "start",
    [
        head(f"Content-Length: {MIB}", *["a:b"] * 20_000),
        head(f"Content-Length: {MIB}", "\0a")[:-2],
        head("a:b", " ", f"Content-Length: {MIB}"),
        head("Content-Length: 1", "Transfer-Encoding: chunked") + b"%x\r\n" % MIB,
        head(f"Content-Length: +{MIB}", "Content-Length: 1").replace(b"\r", b""),
    ],
    ids=["many lines", "a NUL", "a folded line", "a length and chunks", "two lengths"],
)
def test_an_odd_head_lets_no_body_past_the_limit(server, start):
    """The body is never finished, so only the limit can bring an answer."""
    with server.connect() as sock:
        sock.sendall(start + b" " * (MIB // 8))
        assert read_reply(sock).status in (400, 401)


def test_an_early_refusal_has_the_usual_headers(server):
    for size in (1, 100_000):
        reply = server.post("/tokenize", {"content": "a" * size}, {"Origin": "http://localhost:1"})
        assert (reply.status, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert reply.headers["Access-Control-Allow-Origin"] == "http://localhost:1"
    assert (
        "Access-Control-Allow-Origin" not in server.post("/tokenize", LARGE, {"Origin": "http://localhost:2"}).headers
    )


def test_requests_that_are_sent_together_are_answered_in_order(server):
    sizes = [1, 200_000, 3, 70_000]
    with server.connect() as sock, sock.makefile("rb") as replies:
        requests = [raw_request("/tokenize", {"content": "a", "pad": " " * n}, "x-api-key: a") for n in sizes]
        sock.sendall(b"".join(requests) + b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        text = replies.read()
    assert text.count(b'{"tokens":[64]}') == len(sizes) and text.endswith(b'{"status":"ok"}')


def test_a_stream_reaches_an_old_client_that_asks_to_keep_its_connection(server):
    body = {"prompt": "x", "n_predict": 3, "ignore_eos": True, "stream": True}
    request = raw_request("/completion", body, "x-api-key: a", "Connection: keep-alive")
    with server.connect() as sock:
        sock.sendall(request.replace(b"HTTP/1.1", b"HTTP/1.0"))
        assert read_reply(sock).events[-1]["tokens_predicted"] == 3
