"""What scaling.py measures with: tiny random-weight models, and the cost of a command or of some requests.

Linux only. A cost is processor time and peak memory, which other work on the machine hardly changes.
"""

import contextlib
import ctypes
import functools
import http.client
import itertools
import json
import os
import re
import string
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

from results import BenchError

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/tools"))

import fixtures
import packing
import synth
import vision_fixture

CONTEXT = 262144
TEMPLATES = synth.DATA / "templates"
SHAPES = {
    "dense": fixtures.Spec("qwen3", ("Q1_0",), (), 128, 128, 1, heads=1, kv_heads=1, head_dim=128, vocab=4096),
    # With no attention, a token costs the same at any position: whatever grows is not the model's doing.
    "recurrent": fixtures.Spec("qwen35", ("Q1_0",), (), 128, 128, 1, vocab=4096, key_heads=1, value_heads=1),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: int
    refusal: str = ""  # what trit said, if it did not do the job


def vocabulary(size: int, pre: str) -> packing.Metadata:
    """Qwen3.5's tags and template, with merges for each pair of letters and for long runs of "a"."""
    keys = synth.vocabulary(size, pre)
    pairs = [*itertools.product(string.ascii_lowercase, repeat=2), *(("a" * 2**i,) * 2 for i in range(1, 6))]
    words = ["".join(pair) for pair in pairs] + vision_fixture.WORDS
    keys["tokenizer.ggml.tokens"][257 : 257 + len(words)] = words
    keys["tokenizer.ggml.token_type"][257 + len(pairs) : 257 + len(words)] = [4] * len(vision_fixture.WORDS)
    keys["tokenizer.ggml.merges"] += [" ".join(pair) for pair in pairs]
    return keys | {"tokenizer.chat_template": (TEMPLATES / "qwen3.5.jinja").read_text()}


@functools.cache
def model_parts(shape: str) -> tuple[packing.Metadata, packing.Tensors]:
    spec = SHAPES[shape]
    with mock.patch.object(fixtures, "vocabulary", vocabulary):
        metadata, tensors = fixtures.Model(shape, spec).gguf("Q1_0")
    return metadata | {f"{spec.arch}.context_length": CONTEXT}, tensors


def processor_seconds(pid: int) -> float:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise BenchError("the server has gone")
    return time.clock_gettime(clock.value)


class Server:
    """`cost()` is what it has spent since `begin()`."""

    def __init__(self, process: subprocess.Popen[bytes], port: int) -> None:
        self.process, self.port = process, port
        self.begin()

    def memory(self, field: str) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])

    def begin(self) -> None:
        Path(f"/proc/{self.process.pid}/clear_refs").write_text("5")  # forgets the peak so far
        self.refusal, self.seconds, self.bytes = "", processor_seconds(self.process.pid), self.memory("VmRSS")

    def cost(self) -> Cost:
        seconds = processor_seconds(self.process.pid) - self.seconds
        return Cost(seconds, max(0, self.memory("VmHWM") - self.bytes), self.refusal)

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port)

    def ask(self, path: str, body: Any = None, connection: http.client.HTTPConnection | None = None) -> bytes:
        """A GET if there is no body. A connection that is given stays open. A refusal's time counts alone."""
        before = processor_seconds(self.process.pid)
        with contextlib.nullcontext(connection) if connection else contextlib.closing(self.connect()) as link:
            with contextlib.suppress(ConnectionError):  # a refusal may come before all is sent
                link.request("GET" if body is None else "POST", path, None if body is None else json.dumps(body))
            reply = link.getresponse()
            text = reply.read()
        if reply.status != 200:
            self.refusal, self.seconds = f"{reply.status} {text[:300].decode(errors='replace')}", before
        return text


class Rig:
    """The program, and a scratch folder that is also its home."""

    def __init__(self, trit: Path, folder: Path) -> None:
        self.trit, self.folder = trit.resolve(), folder

    def fresh(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def file(self, content: str, name: str = "input") -> Path:
        path = self.fresh() / name
        path.write_text(content)
        return path

    def model(
        self, shape: str = "dense", keys: packing.Metadata | None = None, tensors: packing.Tensors | None = None
    ) -> Path:
        own_keys, own_tensors = model_parts(shape)
        path = self.fresh() / "model.gguf"
        packing.write_gguf(path, own_keys | (keys or {}), own_tensors | (tensors or {}))
        return path

    @functools.cached_property
    def seeing_model(self) -> Path:
        return vision_fixture.write(self.fresh()) / "mlx"

    def environment(self, home: Path | None) -> dict[str, str]:
        return {"PATH": os.environ["PATH"], "HOME": str(home or self.folder), "HF_HUB_OFFLINE": "1"}

    def run(self, *words: object, stdin: Path = Path(os.devnull), home: Path | None = None) -> Cost:
        """All of a command. GNU time reads the peak, since a child of Python would inherit Python's."""
        report, log = self.folder / "peak", self.folder / "log"
        command = ["time", "-q", "-f", "%M", "-o", str(report), str(self.trit), *map(str, words)]
        with stdin.open() as source, log.open("w") as errors:
            process = subprocess.Popen(
                command, env=self.environment(home), stdin=source, stdout=subprocess.DEVNULL, stderr=errors
            )
            _, process.returncode, usage = os.wait4(process.pid, 0)
        refusal = f"trit: {log.read_text().rpartition('trit: ')[2].strip()}" if process.returncode else ""
        return Cost(usage.ru_utime + usage.ru_stime, 1024 * int(report.read_text()), refusal)

    @contextlib.contextmanager
    def serve(self, *words: object, home: Path | None = None) -> Iterator[Server]:
        log = self.file("", "log")
        command = [str(self.trit), "serve", "--port", "0", "-t", "1", "--device", "cpu", *map(str, words)]
        with log.open("w") as errors, subprocess.Popen(command, env=self.environment(home), stderr=errors) as process:
            try:
                while not (found := re.search(r"listening on \S+:(\d+).*^ready", log.read_text(), re.M | re.S)):
                    if process.poll() is not None:
                        raise BenchError(f"the server did not start: {log.read_text().strip()}")
                    time.sleep(0.01)
                yield Server(process, int(found[1]))
            finally:
                process.terminate()

    def request(self, path: str, body: Any, *words: object) -> Cost:
        """One request to a new server, by default of the dense model."""
        with self.serve(*(words or [self.model()])) as server:
            server.ask(path, body)
            return server.cost()
