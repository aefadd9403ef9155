"""A `trit serve` on a free loopback port, and plain ways to talk to it. The `serve` fixture starts one."""

import contextlib
import http.client
import json
import re
import signal
import socket
import subprocess
import threading
import time

PATIENCE = 120  # seconds before a test gives up on something that should be at once
WORDY = {"prompt": "x", "stream": True, "n_probs": 20, "ignore_eos": True, "logit_bias": {"64": 1000}}
RUNNING, WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"


def raw_request(path, body, *headers):
    data = json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(data)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + data


def read_reply(sock):
    response = http.client.HTTPResponse(sock)
    response.begin()
    return Reply(response)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Reply:
    def __init__(self, response):
        self.status, self.headers, self.text = response.status, response.headers, response.read().decode()

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        """The data of each server-sent event, parsed, but for [DONE]."""
        data = [line[6:] for line in self.text.split("\n") if line.startswith("data: ")]
        return [json.loads(item) for item in data if item != "[DONE]"]


class Endpoint:
    """Whatever answers HTTP at `port` on loopback."""

    port: int

    def send(self, method, path, body=None, headers=None):
        """The connection, with the request on its way. A body that is not bytes is sent as JSON."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        connection.request(method, path, data, {"Content-Type": "application/json"} | (headers or {}))
        return connection

    def request(self, method, path, body=None, headers=None):
        connection = self.send(method, path, body, headers)
        try:
            return Reply(connection.getresponse())
        finally:
            connection.close()

    def get(self, path, headers=None):
        return self.request("GET", path, None, headers)

    def post(self, path, body=None, headers=None):
        return self.request("POST", path, body, headers)

    def ask(self, path, **body):
        """The JSON reply to a POST that must succeed."""
        reply = self.post(path, body)
        assert reply.status == 200, reply.text
        return reply.json

    def ask_at_once(self, path, bodies):
        """The replies to requests that are all sent before any is read."""
        with contextlib.ExitStack() as stack:
            sent = [stack.enter_context(contextlib.closing(self.send("POST", path, body))) for body in bodies]
            return [Reply(connection.getresponse()) for connection in sent]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), PATIENCE)


class Server(Endpoint):
    """Ready once constructed. `url` is its root, and `log` the lines of its standard error so far."""

    def __init__(self, trit, *args, env=None):
        self.process = subprocess.Popen(
            [trit.path, "serve", "--port", "0", "-t", "1", *map(str, args)],
            env=trit.env | {name: str(value) for name, value in (env or {}).items()},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        self.expected_status = 0
        self.log, self.ended, self.changed = [], False, threading.Condition()
        self.reader = threading.Thread(target=self._read_log, daemon=True)
        self.reader.start()
        try:
            self.port = int(self.wait_for_log(r"^listening on http://.*:(\d+)")[1])
            self.wait_for_log(r"^ready")
        except BaseException:
            self.process.kill()
            self.process.wait()
            raise
        self.url = f"http://127.0.0.1:{self.port}"

    def _read_log(self):
        for line in self.process.stderr:
            with self.changed:
                self.log.append(line.decode(errors="replace").rstrip("\n"))
                self.changed.notify_all()
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def wait_for_log(self, pattern, start=0):
        """The first match among the log's lines from `start` on."""

        def find():
            return next(filter(None, (re.search(pattern, line) for line in self.log[start:])), None)

        with self.changed:
            self.changed.wait_for(lambda: find() or self.ended, PATIENCE)
            assert find(), f"no {pattern!r} in the log:\n" + "\n".join(self.log)
            return find()

    def slow_reader(self):
        """A connection whose buffers hold little."""
        sock = socket.socket()
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1024)  # keeps the server's buffer small too
        sock.connect(("127.0.0.1", self.port))
        return sock

    def stalled(self, **body):
        """A stream that is not read. Once the buffers are full it keeps its place, and computes nothing."""
        sock = self.slow_reader()
        sock.sendall(raw_request("/completion", WORDY | body))
        until(lambda: re.search(b'"content"|"error"', sock.recv(1024, socket.MSG_PEEK)))
        assert b'"error"' not in (start := sock.recv(1024, socket.MSG_PEEK)), start
        return sock

    def metrics(self):
        lines = [line.split() for line in self.get("/metrics").text.splitlines() if not line.startswith("#")]
        return {name: float(value) for name, value in lines}

    def wait_for_metric(self, name, value):
        until(lambda: self.metrics()[name] == value)

    def wait(self):
        """Waits for the server to exit, which must be with status 0 unless it was killed."""
        try:
            status = self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self.reader.join()
            self.process.stderr.close()
        assert status == self.expected_status, "\n".join(self.log)

    def kill(self):
        self.expected_status = -signal.SIGKILL
        self.process.kill()
        self.wait()

    def stop(self):
        self.process.terminate()
        self.wait()
