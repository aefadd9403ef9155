"""`trit serve` and its sockets, descriptors, threads, signals and log. Needs Linux's /proc."""

import contextlib
import http.client
import itertools
import json
import os
import re
import resource
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
import variants
from clients import PATHS, write_thinker
from served import PATIENCE, RUNNING, Endpoint, raw_request, read_reply, until

SHORT = {"prompt": "x", "n_predict": 2, "ignore_eos": True}
HEALTH = b"GET /health HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("connections") / "model.gguf", "qwen3")


@pytest.fixture(scope="module")
def server(serve_module, model):
    return serve_module(model, "--timeout", 600)


def status_of(server, name):
    return re.search(rf"{name}:\s*(\w+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]


@contextlib.contextmanager
def asleep(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        until(lambda: status_of(server, "State") == "T")
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


# Many at once


def test_64_streams_share_their_passes_and_hold_no_threads(serve, tmp_path):
    server = serve(variants.gguf().write(tmp_path / "m.gguf"), "-t", 2, "-np", 64, "--spec", "off", "--timeout", 600)
    bodies = [{"prompt": [i], "seed": i, "ignore_eos": True, "return_tokens": True} for i in range(64)]
    alone = [server.ask("/completion", **body, n_predict=24)["tokens"] for body in bodies]

    def counts():
        metrics = server.metrics()
        return metrics["trit:passes_total"], metrics["trit:pass_requests_total"]

    def first_tokens(stream):
        events = (json.loads(line[6:]) for line in stream if line.startswith(b"data: "))
        return list(itertools.islice((token for event in events for token in event["tokens"]), 24))

    with contextlib.ExitStack() as stack:
        sent = [server.send("POST", "/completion", body | {"stream": True}) for body in bodies]
        streams = [stack.enter_context(stack.enter_context(contextlib.closing(c)).getresponse()) for c in sent]
        server.wait_for_metric(RUNNING, 64)
        before = counts()
        until(lambda: counts()[0] >= before[0] + 100)
        passes, requests = (now - then for now, then in zip(counts(), before, strict=True))
        assert requests / passes >= 60
        assert int(status_of(server, "Threads")) <= 16
        assert [first_tokens(stream) for stream in streams] == alone
    assert len(set(map(tuple, alone))) == 64


def test_the_choices_of_a_stream_interleave(server):
    body = {"prompt": "x", "n": 3, "max_tokens": 20, "ignore_eos": True, "stream": True, "logit_bias": {"64": 1000}}
    order = [c["index"] for event in server.post("/v1/completions", body).events for c in event["choices"] if c["text"]]
    assert set(order) == {0, 1, 2} and order != sorted(order)


def test_a_request_with_many_choices_leaves_the_other_places_free(server):
    with server.stalled(n=16):
        assert server.post("/completion", SHORT).status == 200


def test_200_short_chats_wait_their_turn(server):
    body = {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2}
    assert {reply.status for reply in server.ask_at_once(PATHS["chat"], [body] * 200)} == {200}


def test_only_the_connections_past_the_limit_are_refused(serve, model):
    server = serve(model, "--timeout", 600)
    with contextlib.ExitStack() as stack:
        with asleep(server):
            socks = [stack.enter_context(server.connect()) for _ in range(515)]
            for sock in socks:
                sock.sendall(HEALTH)
        assert sorted(read_reply(sock).status for sock in socks) == [200] * 512 + [503] * 3


def test_without_descriptors_the_server_pauses_and_then_goes_on(serve, model):
    server = serve(model, "--timeout", 600)
    pid = server.process.pid
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (32, 32))
    with contextlib.ExitStack() as stack:
        socks = [stack.enter_context(server.connect()) for _ in range(50)]
        socks[-1].sendall(HEALTH)
        until(lambda: len(os.listdir(f"/proc/{pid}/fd")) == 32)
        until(lambda: status_of(server, "State") == "S")  # a thread that spins never sleeps
        for sock in socks[:-1]:
            sock.close()
        assert read_reply(socks[-1]).status == 200


# Time and signals


def test_a_request_that_came_during_a_sleep_is_answered(serve, model):
    server = serve(model, "--timeout", 0.5)
    with server.connect() as sock:
        sock.sendall(HEALTH)
        assert read_reply(sock).status == 200
        with asleep(server):
            time.sleep(0.7)
            sock.sendall(raw_request("/completion", SHORT))
        assert read_reply(sock).status == 200


def test_a_hang_up_of_the_terminal_drains_and_saves(serve, model, tmp_path):
    server, prompt = serve(model, "--cache-dir", tmp_path, "--timeout", 600), [7] * 200
    with server.stalled(prompt=prompt, n_predict=600) as running:
        assert server.metrics()[RUNNING] == 1
        for _ in range(2):
            server.process.send_signal(signal.SIGHUP)
            server.wait_for_log("^stopping")
        assert read_reply(running).events[-1]["tokens_predicted"] == 600
    server.wait()
    assert serve(model, "--cache-dir", tmp_path).ask("/completion", prompt=prompt, n_predict=1)["tokens_cached"] > 0


def test_a_log_that_nobody_reads_holds_nothing_up(trit, model):
    with subprocess.Popen([trit.path, "serve", model, "--port", "0"], env=trit.env, stderr=subprocess.PIPE) as process:
        try:
            server = Endpoint()
            server.port = int(process.stderr.readline().rsplit(b":", 1)[1])
            with server.connect() as sock:
                for _ in range(2000):
                    sock.sendall(b"GET /health HTTP/1.1\r\nHost: " + b"x" * 200 + b"\r\n\r\n")
                    assert read_reply(sock).status == 403
            assert re.search(r"\ntrit:log_lines_dropped_total [1-9]", server.get("/metrics").text)
            process.terminate()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


# Addresses and bodies


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6(), reason="the machine has no IPv6 loopback")
def test_both_loopback_addresses_answer(server, trit, model):
    with contextlib.closing(http.client.HTTPConnection("::1", server.port)) as connection:
        connection.request("GET", "/health")
        assert connection.getresponse().status == server.get("/health").status == 200
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as other:
        assert "::1 port" in trit.refuses("serve", model, "--port", other.getsockname()[1])


@pytest.mark.parametrize("protocol", PATHS)
def test_a_body_past_the_limit_gets_the_protocols_own_error(server, protocol):
    with server.connect() as sock:
        sock.sendall(f"POST {PATHS[protocol]}?a=b HTTP/1.1\r\ncontent-length: {1 << 40}\r\n\r\n".encode())
        reply = read_reply(sock)
    assert reply.status == 413 and re.search(r"limit of \d+ bytes", reply.json["error"]["message"])
    assert (reply.json["error"]["type"] == "request_too_large") == (protocol == "messages")


def test_a_body_in_chunks_has_the_same_limit(server):
    def post(mebibytes):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
            connection.request("POST", "/tokenize", iter([b'{"content": "a"}', *[b" " * 2**20] * mebibytes]))
            response = connection.getresponse()
            return response.status, json.load(response)

    assert post(1) == (200, {"tokens": [64]})
    status, body = post(17)
    assert status == 413 and "16.0 MiB" in body["error"]["message"]
