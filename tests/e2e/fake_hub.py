"""A Hugging Face hub on loopback, with its file store on a second port, that misbehaves on request."""

import hashlib
import json
import re
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit

ROUTE = re.compile(r"(/api/models)?/(?P<repo>[^/]+/[^/]+)(/(?P<route>\w+)/(?P<revision>\w+)(/(?P<path>.*))?)?")


def is_lfs(path):
    return path.lower().endswith((".gguf", ".safetensors", ".bin"))


def git_sha1(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def digest(path, data):
    return hashlib.sha256(data).hexdigest() if is_lfs(path) else git_sha1(data)


@dataclass
class Seen:
    route: str  # revision, tree, head, resolve (a GET), or file (a GET that the bytes answer)
    path: str
    headers: dict
    at_store: bool


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def start(self, status, length, headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, str(value))
        if length is None:
            self.close_connection = True
        else:
            self.send_header("Content-Length", str(length))
        self.end_headers()

    def reply(self, status, body=b"", headers=None):
        self.start(status, len(body), headers)
        if self.command != "HEAD":
            self.wfile.write(body)

    def start_file(self, data):
        """Sends the headers of an honest reply, and returns the body that is due."""
        first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
        start, end = int(first), int(last) + 1 if last else len(data)
        if start or last:
            self.start(206, end - start, {"Content-Range": f"bytes {start}-{end - 1}/{len(data)}"})
        else:
            self.start(200, len(data))
        return data[start:end]

    def do_GET(self):
        self.server.hub.serve(self)

    do_HEAD = do_GET


class Server(ThreadingHTTPServer):
    def __init__(self, hub, tls):
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.hub, self.url = hub, f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """Clients hang up here all the time."""


class FakeHub:
    """`faults[route]` is a queue of functions (handler, the file's bytes), each of which answers one request."""

    def __init__(self, tls=None):
        self.commits, self.main, self.seen = {}, {}, []
        self.faults = defaultdict(list)
        self.redirects, self.page_size = True, 1000
        self.stalled, self.resume = threading.Event(), threading.Event()
        self.servers = Server(self, tls), Server(self, tls)
        self.url, self.store_url = (server.url for server in self.servers)

    def close(self):
        self.resume.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    def point(self, trit, cache):
        """Makes this the hub that `trit` downloads from, into `cache`."""
        trit.env = {name: value for name, value in trit.env.items() if not name.lower().endswith("_proxy")}
        trit.env |= {"HF_ENDPOINT": self.url, "HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": ""}

    def publish(self, repo, files, commit=None, main=True):
        commit = commit or hashlib.sha1(repr((repo, len(self.commits))).encode()).hexdigest()
        self.commits[repo, commit] = files
        if main:
            self.main[repo] = commit
        return commit

    def requests(self, route):
        return [seen for seen in self.seen if seen.route == route]

    def ranges(self):
        return [seen.headers.get("Range") for seen in self.requests("file")]

    def bytes_asked(self, files):
        sizes = [len(files[unquote(urlsplit(seen.path).path.split("/", 5)[5])]) for seen in self.requests("file")]
        return sum(sizes) - sum(int(asked[len("bytes=") : -1]) for asked in self.ranges() if asked)

    def faulted(self, route, h, data=None):
        self.seen.append(Seen(route, h.path, dict(h.headers), h.server is self.servers[1]))
        fault = self.faults[route].pop(0) if self.faults[route] else None
        if fault:
            fault(h, data)
        return fault is not None

    def serve(self, h):
        url = urlsplit(h.path)
        parts = ROUTE.fullmatch(url.path)
        repo, path = parts["repo"], unquote(parts["path"] or "")
        route, revision = parts["route"] or "revision", parts["revision"] or "main"
        commit = self.main.get(repo) if revision == "main" else revision
        files = self.commits.get((repo, commit))
        if route == "resolve" and h.command == "HEAD":
            route = "head"
        if route != "stored" and self.faulted(route, h):
            return
        if repo not in self.main:
            h.reply(401, headers={"X-Error-Code": "RepoNotFound"})
        elif files is None:
            h.reply(404, headers={"X-Error-Code": "RevisionNotFound"})
        elif route == "tree":
            self.serve_tree(h, files, url)
        elif route == "revision":
            info = {"id": repo, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
            h.reply(200, json.dumps(info).encode())
        elif path not in files:
            h.reply(404, headers={"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            self.serve_file(h, route, f"/{repo}/stored/{commit}/{quote(path)}", commit, path, files[path])

    def serve_tree(self, h, files, url):
        entries = [{"type": "directory", "path": "folder.gguf", "size": 0, "oid": "0" * 40}]
        for path, data in files.items():
            entries.append({"type": "file", "path": path, "size": len(data), "oid": git_sha1(data)})
            if is_lfs(path):
                entries[-1]["lfs"] = {"oid": digest(path, data), "size": len(data), "pointerSize": 134}
        start = int(url.query.partition("cursor=")[2].split("&")[0] or 0)
        end = start + self.page_size
        link = {"Link": f'<{self.url}{url.path}?cursor={end}>; rel="next"'} if end < len(entries) else {}
        h.reply(200, json.dumps(entries[start:end]).encode(), link)

    def serve_file(self, h, route, stored, commit, path, data):
        etag = f'"{digest(path, data)}"'
        if route != "stored" and is_lfs(path) and self.redirects:
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": len(data), "ETag": f'W/"{"f" * 64}"'}
            location = f"{self.store_url}{stored}?signature=secret{len(self.seen)}"
            h.reply(302, b"Found", {"Location": location, "X-Repo-Commit": commit} | linked)
        elif h.command == "HEAD":
            h.start(200, len(data), {"ETag": etag, "X-Repo-Commit": commit})
        elif not self.faulted("file", h, data):
            h.wfile.write(h.start_file(data))

    def stall(self, after):
        """Sends `after` bytes, and the rest once `resume` is set."""

        def fault(h, data):
            body = h.start_file(data)
            h.wfile.write(body[:after])
            self.stalled.set()
            self.resume.wait()
            h.wfile.write(body[after:])

        return fault


def cut(after):
    """Hangs up after `after` bytes of an honest reply."""

    def fault(h, data):
        h.wfile.write(h.start_file(data)[:after])
        h.close_connection = True

    return fault


def answer(status, body=b"", headers=None):
    """Asks for no delay before a retry, so that tests need not wait."""
    return lambda h, data: h.reply(status, body, {"Retry-After": 0} | (headers or {}))


def ignore_range(h, data):
    h.reply(200, data)
