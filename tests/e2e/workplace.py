"""A scratch home with the real coding agents on its PATH, and a provider that they must not reach."""

import contextlib
import importlib.util
import json
import os
import re
import subprocess
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import codex_cli_bin
import cued_puppet
from clients import TEMPLATES

CLAUDE = Path(importlib.util.find_spec("claude_agent_sdk").origin).parent / "_bundled" / "claude"
AIDER = Path(__file__).resolve().parents[2] / "build/aider/bin/aider"


class Recorder(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.requestline)
        self.send_error(400)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def other_provider():
    """The address of another provider or proxy, which must get nothing."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Recorder) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
    assert server.requests == []


@dataclass
class Request:
    prompt: str
    tokens: int
    cached: int


def requests_in(log):
    """Those that were answered, from the log of a server that had one at a time."""
    prompts = re.findall(r"(?m)^the prompt of .*\n((?:\| .*\n)+)", log)
    lines = re.findall(r"(?m)^POST /v1/(?:messages|responses|chat/completions) .*", log)
    counts = (re.search(r"; prompt (\d+) \((\d+) cached", line) for line in lines)
    pairs = zip(prompts, counts, strict=False)
    return [Request(re.sub(r"(?m)^\| ", "", text), int(count[1]), int(count[2])) for text, count in pairs if count]


class Workplace:
    def __init__(self, trit, folder):
        self.trit, self.folder, self.home = trit, folder, folder / "home"
        self.model, self.saved = folder / "puppet.gguf", {}
        self.home.mkdir()
        (folder / "tmp").mkdir()  # Codex behaves otherwise if its home is within the temporary folder.
        path = [CLAUDE.parent, codex_cli_bin.bundled_codex_path().parent, AIDER.parent, os.defpath]
        trit.env = {name: value for name, value in trit.env.items() if name.endswith("SAN_OPTIONS")}
        trit.env |= {"HOME": str(self.home), "PATH": ":".join(map(str, path)), "DISABLE_AUTOUPDATER": "1"}
        trit.env |= {"TMPDIR": str(folder / "tmp"), "LC_ALL": "C.UTF-8"}
        self.save(self.home / ".gitconfig", "[user]\nname = A\nemail = a@example.invalid\n")
        self.save(self.home / ".codex/config.toml", "features.plugins = false\n")  # It would fetch their list.
        self.project = self.new_project("project")

    def new_project(self, name):
        project = self.folder / name
        project.mkdir()
        (project / "fruit.py").write_text('def fruit():\n    return "unripe"\n\n\nprint("The fruit is", fruit())\n')
        for words in ["init", "-q"], ["add", "."], ["commit", "-qm", f"Start {name}"]:
            subprocess.run(["git", *words], cwd=project, env=self.trit.env, check=True)
        return project

    def save(self, path, content):
        """Writes a file of the user's, which no launch may change."""
        path.parent.mkdir(parents=True, exist_ok=True)
        self.saved[path] = content if isinstance(content, str) else json.dumps(content)
        path.write_text(self.saved[path])

    def script(self, replies, template="qwen3.6"):
        cued_puppet.write(self.model, TEMPLATES / f"{template}.jinja", replies)

    def run(self, agent, arguments, options=(), status=0, **kwargs):
        """The finished launch. Its `requests` are what the agent asked of the model."""
        log = self.folder / "log"
        log.unlink(missing_ok=True)
        words = ["launch", agent, self.model, "-t", 1, "-v", "--log-file", log, *options, "--", *arguments]
        done = self.trit(*words, **{"cwd": self.project, "timeout": 150, "status": None} | kwargs)
        assert done.returncode == status, re.sub(r"(?m)^\| .*\n", "", done.stderr) + done.stdout[-2000:]
        assert {path: path.read_text() for path in self.saved} == self.saved
        done.requests = requests_in(log.read_text())
        return done
