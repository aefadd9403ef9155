"""What surrounds the chat page in its tests, all on loopback: a network that can fail, another
OpenAI-compatible server, and an MCP server."""

import contextlib
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from served import PATIENCE, Endpoint


class Wire:
    """Passes connections on to `port`. After stall(n), an event stream gets no further than n bytes."""

    def __init__(self, port):
        self.port, self.limit, self.sockets = port, None, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self.port))
                except OSError:
                    near.close()
                    continue
                self.sockets += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink):
        room = None
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                if room is None and data.startswith(b"HTTP/") and b"text/event-stream" in data:
                    room, self.limit = self.limit, None
                sink.sendall(data[:room])
                room = None if room is None else max(0, room - len(data))
        self._shut(source, sink)

    @staticmethod
    def _shut(*sockets):
        for sock in sockets:
            with contextlib.suppress(OSError):
                sock.shutdown(socket.SHUT_RDWR)

    def stall(self, size):
        """Applies to the next stream only."""
        self.limit = size

    def cut(self):
        self._shut(*self.sockets)

    def close(self):
        self._shut(self.listener, *self.sockets)
        for sock in (self.listener, *self.sockets):
            sock.close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def start(self, status, kind="application/json", headers=None):
        self.send_response(status)
        for name, value in ({"Content-Type": kind} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()

    def reply(self, status, body, headers=None):
        self.start(status, headers=headers)
        self.wfile.write(json.dumps(body).encode())

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data, ensure_ascii=False)}\r\n\r\n".encode())

    def handle_any(self):
        size = int(self.headers.get("Content-Length", 0))
        self.body = json.loads(self.rfile.read(size)) if size else None
        self.server.requests.append(self)
        with contextlib.suppress(ConnectionError):
            self.server.answer(self)

    do_GET = do_POST = do_OPTIONS = handle_any


class StandIn(ThreadingHTTPServer):
    """Keeps its `requests`, and by itself answers none of them."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def answer(self, request):
        request.reply(404, {})

    def close(self):
        self.shutdown()
        self.server_close()


class Peer(StandIn):
    """Streams the texts and whole chunks of `script`. At a threading.Event it waits, and at None it hangs up."""

    KEY = "peer-secret"

    def __init__(self):
        super().__init__()
        self.script, self.refusal = ["From afar."], None

    def answer(self, request):
        if request.headers["Authorization"] != f"Bearer {self.KEY}":
            return request.reply(401, {"error": {"message": f"wrong key {request.headers['Authorization']}"}})
        if request.path == "/v1/models":
            return request.reply(200, {"data": [{"id": "oracle", "owned_by": "someone"}]})
        if self.refusal:
            return request.reply(*self.refusal)
        request.start(200, "text/event-stream")
        for piece in self.script:
            if piece is None:
                return
            if isinstance(piece, threading.Event):
                piece.wait(PATIENCE)
            elif isinstance(piece, dict):
                request.event(piece)
            else:
                request.event({"id": "far", "choices": [{"delta": {"content": piece}}]})
        request.event({"choices": [{"delta": {}, "finish_reason": "stop"}]})
        tokens = sum(isinstance(piece, str) for piece in self.script)
        request.event({"choices": [], "usage": {"prompt_tokens": 7, "completion_tokens": tokens}})
        request.wfile.write(b"data: [DONE]\n\n")


class Mcp(StandIn):
    """Has two tools, on two pages. It answers a call as an event stream, and the rest as JSON."""

    CORS = {
        "Access-Control-Allow-Origin": "*",
        "Access-Control-Allow-Headers": "authorization, content-type, mcp-session-id, mcp-protocol-version",
        "Access-Control-Expose-Headers": "Mcp-Session-Id",
    }
    SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}

    def __init__(self):
        super().__init__()
        self.session, self.calls, self.pages = "first", [], 2
        self.result = {"content": [{"type": "text", "text": "<b>12</b> degrees"}]}

    def answer(self, request):
        if request.command == "OPTIONS":
            return request.start(204, headers=self.CORS)
        method, params = request.body["method"], request.body.get("params")
        envelope = {"jsonrpc": "2.0", "id": request.body.get("id")}
        if method == "initialize":
            result = {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}}
            request.reply(200, envelope | {"result": result}, self.CORS | {"Mcp-Session-Id": self.session})
        elif request.headers["Mcp-Session-Id"] != self.session or not request.headers["MCP-Protocol-Version"]:
            request.reply(404, {}, self.CORS)
        elif method == "notifications/initialized":
            request.start(202, headers=self.CORS)
        elif method == "tools/list":
            tools = {"tools": [{"name": "weather" if params else "clock.now", "inputSchema": self.SCHEMA}]}
            page = int(params["cursor"]) if params else 1
            more = {"nextCursor": str(page + 1)} if page < self.pages else {}
            request.reply(200, envelope | {"result": tools | more}, self.CORS)
        else:
            self.calls.append(params)
            request.start(200, "text/event-stream", self.CORS)
            request.event({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progress": 1}})
            request.event(envelope | {"result": self.result})


class HostRewriter(StandIn):
    """Passes /chat/... on to `port` as nginx does by default: with that server's address for the Host."""

    def __init__(self, port):
        super().__init__()
        self.target = Endpoint()
        self.target.port = port

    def answer(self, request):
        headers = {name: request.headers[name] for name in ("Accept", "Origin") if name in request.headers}
        reply = self.target.request(request.command, request.path.removeprefix("/chat"), request.body, headers)
        request.start(reply.status, reply.headers["Content-Type"])
        request.wfile.write(reply.text.encode())
