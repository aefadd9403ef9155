"""An OpenAI-compatible server on a loopback port, whose replies a test chooses."""

import contextlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def call(name, **arguments):
    return {"name": name, "arguments": json.dumps(arguments)}


def events(chunks):
    return "".join(f"data: {json.dumps(chunk)}\r\n\r\n" for chunk in chunks)


def deltas(reply):
    """Text and arguments come in two pieces each, as a stream has them."""

    def halves(text):
        return text[: len(text) // 2], text[len(text) // 2 :]

    yield {"role": "assistant", "content": None}
    yield {"reasoning_content": reply.get("reasoning", "")}
    yield from ({"content": piece} for piece in halves(reply.get("content", "")))
    for i, made in enumerate(reply.get("calls", [])):
        yield {"tool_calls": [{"index": i, "id": f"id-{i}", "function": {"name": made["name"]}}]}
        for piece in halves(made["arguments"]):
            yield {"tool_calls": [{"index": i, "function": {"arguments": piece}}]}


def stream(reply):
    chunks = [{"choices": [{"delta": delta}]} for delta in deltas(reply)]
    chunks.append({"choices": [{"delta": {}, "finish_reason": reply.get("finish_reason", "stop")}]})
    chunks.append({"choices": [], "usage": reply.get("usage"), "timings": reply.get("timings")})
    return ": a comment\r\n\r\n" + events(chunks) + "data: [DONE]\r\n\r\n"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def reply(self, status, text):
        data = text.encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(data)

    def do_GET(self):
        if self.path == "/v1/models":
            self.reply(200, json.dumps({"data": [{"id": "fake"}]}))
        elif self.path.startswith("/props?") and self.server.props:
            self.reply(200, json.dumps(self.server.props))
        else:
            self.reply(404, "not here")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.authorization = self.headers["Authorization"]
        reply = self.server.answer(request) if self.path == "/v1/chat/completions" else (404, "not here")
        if not isinstance(reply, tuple):
            kind = {str: "content", list: "calls"}.get(type(reply))
            reply = 200, stream({kind: reply} if kind else reply)
        self.reply(*reply)


class FakeModel(ThreadingHTTPServer):
    """`answer(request)` gives a text, a list of calls, a dict as for stream(), or (status, body)."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.props, self.authorization = [], None, None
        self.answer = lambda request: "yes"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def say(self, *replies):
        """Gives these replies in turn."""
        rest = iter(replies)
        self.answer = lambda request: next(rest)
