"""The Windows program and DLL, under Wine. This file is collected only by name, with $TRIT set to trit.exe.

Wine turns SIGINT into Ctrl-C, and a terminal into a console. Its drive Z: is the root of this machine."""

import contextlib
import hashlib
import json
import os
import pty
import random
import re
import select
import shlex
import signal
import ssl
import subprocess
import tty
from pathlib import Path

import pytest
from clients import write_puppet, write_thinker
from conftest import ROOT, Trit
from evaluating import Desk, outcomes, reasons
from fake_hub import FakeHub, cut
from served import PATIENCE, Server, until

WINE = ROOT / "scripts" / "wine.sh"
ODD = "modèles 模型 (x86)"
REPLY = "Grüße.\n模型"


def on_drive(path):
    return "Z:" + str(path).replace("/", "\\")


def runner(home, program):
    """A Trit whose program is one of the Windows build's. It has no GPU unless a test gives it one."""
    trit = Trit(home)
    trit.build, trit.path = Path(trit.path).parent, str(home / program)
    Path(trit.path).write_text(f'#!/bin/sh\nexec {shlex.join([str(WINE), "run", str(trit.build / program)])} "$@"\n')
    Path(trit.path).chmod(0o755)
    foreign = ("_PROXY", "CA_BUNDLE", "CERT_FILE", "CERT_DIR")
    trit.env = {name: value for name, value in trit.env.items() if not name.upper().endswith(foreign)}
    trit.env["WINEDLLOVERRIDES"] = "vulkan-1="
    folders = {"XDG_STATE_HOME": "state", "XDG_CACHE_HOME": "cache", "HF_HUB_CACHE": "hub", "OLLAMA_MODELS": "ollama"}
    trit.env |= {name: on_drive(home / ODD / folder) for name, folder in folders.items()}
    trit.home = home / ODD
    return trit


@pytest.fixture
def trit(tmp_path):
    return runner(tmp_path, "trit.exe")


@pytest.fixture(scope="module")
def puppet(tmp_path_factory):
    return write_puppet(tmp_path_factory.mktemp("model") / f"{ODD}.gguf", "qwen2.5", REPLY)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("model") / "thinker.gguf", "qwen35")


@contextlib.contextmanager
def started(trit, *args, env=None, **kwargs):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([trit.path, *map(str, args)], env=trit.env | (env or {}), **pipes | kwargs) as process:
        try:
            yield process
        finally:
            process.kill()


def read_until(fd, wanted):
    """Wine's console hides and shows the cursor around each write."""
    seen = b""
    while not re.search(wanted.encode(), re.sub(rb"\x1b\[\?25[lh]", b"", seen), re.DOTALL):
        assert select.select([fd], [], [], PATIENCE)[0] and (more := os.read(fd, 4096)), seen
        seen += more
    return seen.decode(errors="replace")


@contextlib.contextmanager
def serving(trit, *args):
    """A server that Ctrl-C stops, with status 0."""
    server = Server(trit, *args)
    try:
        yield server
    finally:
        server.process.send_signal(signal.SIGINT)
        server.wait()


# run


def test_run_takes_and_gives_utf8_unchanged(trit, puppet):
    assert trit("run", on_drive(puppet), "Hi").stdout == REPLY + "\n"
    text = "é模\r\n\x1a🌳"  # A pipe in text mode would drop the CR, and end at the Ctrl-Z.
    assert len(json.loads(trit("tokenize", on_drive(puppet), input=text).stdout)) == len(text.encode())
    assert f"{ODD}\\gone.gguf: no such file" in trit.refuses("run", on_drive(trit.home / "gone.gguf"), "Hi")


def test_a_chat_on_the_console(trit, puppet):
    ours, theirs = pty.openpty()
    tty.setraw(theirs)  # Wine does so only once it reads.
    with started(trit, "run", puppet, stdin=theirs, stdout=theirs, stderr=theirs, start_new_session=True) as chat:
        read_until(ours, ">")
        os.write(ours, "héllo\r".encode())
        read_until(ours, "Grüße.*tok/s.*>")
        os.write(ours, b"\x04")
        assert chat.wait(PATIENCE) == 0
    os.close(ours)
    os.close(theirs)


def test_ctrl_c_ends_a_reply_and_keeps_the_cache(trit, thinker):
    endless = ["run", thinker, "--raw", "a" * 200, "--ignore-eos", "--cache-dir", on_drive(trit.home / "kv")]
    with started(trit, *endless, "-t", 1, stdin=subprocess.DEVNULL) as run:
        assert run.stdout.read(1)
        run.send_signal(signal.SIGINT)
        run.communicate(timeout=PATIENCE)
        assert run.returncode == 0xC000013A & 0xFF  # STATUS_CONTROL_C_EXIT
    assert int(re.search(r"(\d+) reused", trit(*endless, "-n", 1).stderr)[1]) >= 199


def test_a_missing_driver_is_named(trit, puppet):
    assert "vulkan-1.dll; install" in trit.refuses("run", puppet, "Hi", "--device", "vulkan")


def test_an_output_file_is_replaced_whole(trit, fixtures):
    trit.home.mkdir()
    out = trit.home / "out.gguf"
    out.write_text("old")
    command = ["convert", on_drive(fixtures / "dense-1bit-hf"), on_drive(out)]
    assert "--force" in trit.refuses(*command) and out.read_text() == "old"
    trit(*command, "--force")
    assert [path.name for path in trit.home.iterdir()] == [out.name]
    assert json.loads(trit("inspect", out, "--json").stdout)["architecture"] == "qwen3"


# serve


def test_the_disk_cache_outlasts_the_server(trit, thinker):
    request = {"prompt": [7] * 200, "n_predict": 4, "n_probs": 3, "temperature": 0}
    replies = []
    for _ in range(2):
        with serving(trit, on_drive(thinker), "--cache-dir", on_drive(trit.home / "kv") + "\\") as server:
            replies.append(server.ask("/completion", **request))
    assert replies[0]["tokens_cached"] == 0 and replies[1]["tokens_cached"] >= 199
    assert replies[0]["completion_probabilities"] == replies[1]["completion_probabilities"]
    assert {path.stat().st_mode & 0o007 for path in [trit.home / "kv", *(trit.home / "kv").iterdir()]} == {0}


def test_serve(trit, puppet):
    body = {"messages": [{"role": "user", "content": "Hi"}], "stream": True}
    with serving(trit, on_drive(puppet)) as server:
        for reply in server.ask_at_once("/v1/chat/completions", [body] * 4):
            assert "".join(event["choices"][0]["delta"].get("content") or "" for event in reply.events) == REPLY
        assert [model["id"] for model in server.get("/v1/models").json["data"]] == [ODD]
        assert "<html" in server.get("/", {"Accept": "text/html"}).text
        # This refusal comes while the body is being sent, and must not be lost to a reset.
        assert server.post("/v1/chat/completions", b" " * 4_000_000, {"Origin": "http://other"}).status == 403
        assert "already in use" in trit.refuses("serve", puppet, "--port", server.port)


def test_images_come_only_from_the_media_path(trit, fixtures):
    def status(link):
        content = [{"type": "image_url", "image_url": {"url": link}}]
        return server.post(
            "/v1/chat/completions", {"messages": [{"role": "user", "content": content}], "max_tokens": 1}
        ).status

    outside, vision = trit.home / "small.png", fixtures / "vision"
    (trit.home / "media").mkdir(parents=True)
    for path in outside, trit.home / "media" / "in.png":
        path.write_bytes((fixtures / "chat" / "small.png").read_bytes())
    model = [vision / "model-PQ2_0.gguf", "--mmproj", vision / "mmproj-F16.gguf"]
    with serving(trit, *model, "--media-path", on_drive(trit.home / "media")) as server:
        assert status("file://in.png") == status(f"file:///Z:{trit.home}/media/in.png") == 200
        assert status("file://..\\small.png") == status(f"file:///Z:{outside}") == 400


# pull


@pytest.mark.parametrize("secure", [False, True])
def test_pull_resumes_and_needs_no_links(trit, tmp_path, secure):
    def certificate(name):
        key = ["-newkey", "rsa:2048", "-nodes", "-keyout", tmp_path / f"{name}.key", "-out", tmp_path / name]
        subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=DNS:127.0.0.1,IP:127.0.0.1"]
        subprocess.run(["openssl", "req", "-x509", *key, *subject], check=True, capture_output=True)
        return tmp_path / name

    tls, weights = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if secure else None, random.Random(1).randbytes(300_000)
    if secure:
        tls.load_cert_chain(certificate("hub"), tmp_path / "hub.key")
    with contextlib.closing(FakeHub(tls)) as hub:
        hub.publish("o/n", {"m-Q1_0.gguf": weights})
        trit.env |= {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": ""}
        if secure:  # Without a file of certificates, Wine would accept any.
            assert "certificate" in trit.refuses("pull", "o/n", env={"SSL_CERT_FILE": on_drive(certificate("other"))})
            trit.env["SSL_CERT_FILE"] = on_drive(tmp_path / "hub")
        hub.faults["file"] = [cut(100_000)]
        path = Path(trit("pull", "o/n").stdout.strip().replace("\\", "/").removeprefix("Z:"))
        assert path.read_bytes() == weights and not path.is_symlink() and hub.ranges() == [None, "bytes=100000-"]
    assert [model["name"] for model in json.loads(trit("list", "--json").stdout)["downloaded"]] == ["o/n:Q1_0"]
    trit("rm", "o/n")
    assert not [path for path in trit.home.rglob("*") if path.is_file() and path.stat().st_size > 1000]


def test_a_model_of_ollama_runs(trit, puppet):
    weights = puppet.read_bytes()
    digest, store = hashlib.sha256(weights).hexdigest(), trit.home / "ollama"
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": f"sha256:{digest}", "size": len(weights)}
    manifest = json.dumps({"schemaVersion": 2, "layers": [layer]}).encode()
    for name, data in (f"blobs/sha256-{digest}", weights), ("manifests/registry.ollama.ai/library/m/1b", manifest):
        (store / name).parent.mkdir(parents=True)
        (store / name).write_bytes(data)
    assert trit("run", "m:1b", "Hi").stdout == REPLY + "\n"


# launch


@pytest.fixture
def agent(trit):
    """A codex.cmd that shows what it was given, and then waits for a line."""
    (trit.home / "npm").mkdir(parents=True)
    say = on_drive(trit.build / "test_os.exe")
    lines = ["@echo off", f'"{say}" say %*', "set TRIT_", "echo waiting", "set /p line=", "exit /b 7", ""]
    (trit.home / "npm" / "codex.cmd").write_text("\r\n".join(lines))
    (trit.home / "npm" / "codex").write_text("#!/bin/sh\n")
    trit.env |= {"WINEPATH": on_drive(trit.home / "npm"), "CODEX_HOME": on_drive(trit.home / "codex")}


def test_launch_runs_a_batch_file(trit, puppet, agent):
    prompt = 'say "a & b" | c'
    with started(trit, "launch", "codex", puppet, "-t", 1, "-c", 8192, "--", "exec", prompt) as launch:
        said = read_until(launch.stdout.fileno(), "waiting")
        assert f"[{prompt}]" in said and 'name="trit"' in said
        server = Server.__new__(Server)
        server.port = int(re.search(r"127.0.0.1:(\d+)", said)[1])
        key = {"Authorization": "Bearer " + re.search(r"=([0-9a-f]{64})", said)[1]}
        assert server.post("/v1/responses", {"input": "Hi"}, key).json["output"][0]["content"][0]["text"] == REPLY
        launch.communicate(b"done\r\n", PATIENCE)
        assert launch.returncode == 7
    with pytest.raises(ConnectionRefusedError):
        server.connect()
    assert not list(trit.home.glob("state/trit/*/run-*"))
    assert "line break" in trit.refuses("launch", "codex", puppet, "-t", 1, "-c", 8192, "--", "two\nlines")


def test_a_killed_launch_leaves_nothing_running(trit, puppet, agent):
    with started(trit, "launch", "codex", puppet, "-t", 1, "-c", 8192) as launch:
        port = int(re.search(r"127.0.0.1:(\d+)", read_until(launch.stdout.fileno(), "waiting"))[1])
        launch.kill()
        until(lambda: select.select([launch.stdout], [], [], 1)[0] and not os.read(launch.stdout.fileno(), 4096))
        until(lambda: f":{port:04X} 00000000:0000 0A" not in Path("/proc/net/tcp").read_text())


# The rest


def test_eval_runs_no_code(trit, tmp_path):
    desk = Desk(trit, tmp_path)
    try:
        summary = desk.score([({"exact": "a"}, "a"), ({"python": {"tests": "pass"}}, "pass")], "--run-code")
    finally:
        desk.model.stop()
    assert outcomes(summary) == ["passed", "skipped"] and "it needs Linux" in reasons(summary)[1]


def test_doctor_writes_its_report(trit, tmp_path):
    trit("doctor", "--quick", "--out", on_drive(tmp_path / "report.json"))
    assert "vulkan-1.dll" in (tmp_path / "report.json").read_text()


def test_the_dll_exports_the_header_and_answers(tmp_path, puppet):
    client = runner(tmp_path, "library_client.exe")
    tables = subprocess.run(["objdump", "-p", client.build / "trit.dll"], check=True, capture_output=True, text=True)
    exported = re.findall(r"^\t\[ *\d+\] (\w+)$", tables.stdout, re.MULTILINE)
    header = re.sub(r"/\*.*?\*/", "", (ROOT / "include" / "trit.h").read_text(), flags=re.DOTALL)
    assert set(exported) == set(re.findall(r"\b(trit_\w+)\(", header))
    (tmp_path / "model.gguf").write_bytes(puppet.read_bytes())
    assert json.loads(client(on_drive(tmp_path / "model.gguf"), 0, 1, 99, "Hi").stdout)["text"] == REPLY


@pytest.mark.slow
def test_vulkan(trit, puppet):
    """Wine's Vulkan needs a display, and so a Wine that was started with one."""
    subprocess.run([WINE, "stop"], check=True)
    program, trit.path = trit.path, "xvfb-run"
    # Mesa would otherwise take the Windows path in XDG_CACHE_HOME for a folder to make here.
    env = {"GALLIVM_PERF": "nopt", "MESA_SHADER_CACHE_DIR": ROOT / "build" / "shader-cache", "WINEDLLOVERRIDES": None}
    done = trit("-a", program, "run", puppet, "Hi", "--device", "vulkan", env=env)
    subprocess.run([WINE, "stop"], check=True)
    assert done.stdout == REPLY + "\n" and "llvmpipe" in done.stdout + done.stderr
