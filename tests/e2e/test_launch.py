"""trit launch. Codex is the real program; the other agents are stand-ins that record how they were started."""

import fcntl
import json
import os
import pty
import signal
import socket
import subprocess
import sys
import termios
import time
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import codex_cli_bin
import pytest
from clients import write_puppet, xml_call

ODD_NAME = "o\"d\\d $(x) 'é' {env:HOME}#1"

STAND_IN = """
import json, os, pathlib, re, signal, sys, urllib.request

if sys.argv[1:] == ["--version"]:
    sys.exit(print(os.environ.get("VERSION", "1.18.0")))
home = os.environ.get("CODEX_HOME") or os.environ.get("PI_CODING_AGENT_DIR")
files = {path.name: path.read_text() for path in pathlib.Path(home).iterdir() if path.is_file()} if home else {}
files.pop("server.log", None)
url = re.search(r"http://127.0.0.1:\\d+", str([files, os.environ]))[0]

def ask():
    body = json.dumps({"model": "any", "messages": [{"role": "user", "content": "Hi"}]}).encode()
    request = urllib.request.Request(url + "/v1/messages", body, {"Content-Type": "application/json"})
    return json.load(urllib.request.urlopen(request))["content"][0]["text"]

if home:
    pathlib.Path(home, "sessions", "kept").write_text("a conversation")
if "WAIT" in os.environ:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
seen = {"pid": os.getpid(), "arguments": sys.argv[1:], "env": dict(os.environ), "files": files, "url": url}
print(json.dumps(seen | {"reply": ask()}), flush=True)
if "WAIT" in os.environ:
    signal.sigwait([signal.SIGINT])
    print(ask(), flush=True)
sys.exit(int(os.environ.get("STATUS", 0)))
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_puppet(tmp_path_factory.mktemp("model") / f"{ODD_NAME}.gguf", "qwen2.5", "Hello.")


@pytest.fixture
def home(trit, tmp_path):
    """Puts the stand-ins on the PATH, and gives the home folder, whose name is also odd."""
    for name in "opencode", "pi", "claude", "codex":
        (tmp_path / name).write_text(f"#!{sys.executable} -IS\n{STAND_IN}")
        (tmp_path / name).chmod(0o755)
    folder = tmp_path / ODD_NAME
    folder.mkdir()
    kept = {name: value for name, value in trit.env.items() if name.endswith("SAN_OPTIONS") or name.startswith("HF_")}
    trit.env = kept | {"PATH": f"/nowhere::{tmp_path}", "HOME": str(folder)}
    return folder


@pytest.fixture
def launch(trit, model, home):
    def run(agent, *arguments, context=8192, **kwargs):
        done = trit("launch", agent, model, "-t", 1, "-c", context, "--", *arguments, **kwargs)
        seen = json.loads(done.stdout)
        assert seen["reply"] == "Hello." and "/v1/messages" not in done.stderr
        assert_all_gone(seen, home)
        return seen | {"stderr": done.stderr}

    return run


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def assert_all_gone(seen, home):
    assert not is_listening(seen["url"])
    assert not list(home.glob(".local/state/trit/*/run-*"))


def test_opencode(launch):
    users = {"permission": {"bash": "ask"}, "model": "a/b", "provider": {"other": {}}}
    seen = launch("opencode", "run", "a b", env={"OPENCODE_CONFIG_CONTENT": json.dumps(users)})
    config, id = json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"]), ODD_NAME.translate(str.maketrans("{}#", "___"))
    assert seen["arguments"] == ["run", "--model", f"trit/{id}", "a b"]
    assert config["model"] == config["small_model"] == f"trit/{id}"
    assert config["permission"] == users["permission"] and "other" in config["provider"]
    provider = config["provider"]["trit"]
    assert (provider["npm"], provider["options"]["baseURL"]) == ("@ai-sdk/openai-compatible", seen["url"] + "/v1")
    assert provider["models"][id]["limit"] == {"context": 8192, "output": 2048}
    assert provider["models"][id]["attachment"] is False


def test_opencode_2(launch):
    assert launch("opencode", "-c", env={"VERSION": "opencode v2.0.1"})["arguments"] == ["--standalone", "-c"]


def test_pi(launch, home):
    seen = launch("pi", "-p", "--", "", context=2048)
    assert seen["arguments"] == ["--provider", "trit", "--model", ODD_NAME, "-p", "--", ""]
    provider = json.loads(seen["files"]["models.json"])["providers"]["trit"]
    assert (provider["baseUrl"], provider["api"]) == (seen["url"] + "/v1", "openai-completions") and provider["apiKey"]
    assert provider["compat"]["thinkingTokenBudgetField"] == "thinking_budget_tokens"
    assert provider["models"] == [
        {"id": ODD_NAME, "reasoning": True, "input": ["text"], "contextWindow": 2048, "maxTokens": 1024}
    ]
    assert (home / ".local/state/trit/pi/sessions/kept").read_text() == "a conversation"


@pytest.mark.parametrize("context", [32768, 65536])
def test_claude(launch, context):
    seen = launch("claude", context=context, env={"ANTHROPIC_API_KEY": "made-up", "NO_PROXY": "example.test"})
    env = seen["env"]
    assert "ANTHROPIC_API_KEY" not in env and env["ANTHROPIC_AUTH_TOKEN"] and env["ANTHROPIC_BASE_URL"] == seen["url"]
    models = [value for name, value in env.items() if name.endswith("_MODEL")]
    assert models == [ODD_NAME] * 5
    assert (env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]) == (
        str(context),
        str(context // 4),
    )
    assert env["no_proxy"] == env["NO_PROXY"] == "example.test,127.0.0.1"
    assert ("first prompt" in seen["stderr"]) == (context < 65536)


def test_codex_configuration_is_private(launch, home):
    users = home / ".codex" / "config.toml"
    users.parent.mkdir()
    users.write_text('model = "mine"\n')
    seen = launch("codex", "exec", env={"CODEX_HOME": users.parent, "STATUS": 7}, status=7)
    config = tomllib.loads(seen["files"]["config.toml"])
    assert (config["model"], config["model_provider"], config["model_context_window"]) == (ODD_NAME, "trit", 8192)
    provider = config["model_providers"]["trit"]
    assert (provider["base_url"], provider["wire_api"]) == (
        seen["url"] + "/v1",
        "responses",
    ) and "env_key" not in provider
    assert list(users.parent.iterdir()) == [users] and users.read_text() == 'model = "mine"\n'


def start_waiting(trit, model, **kwargs):
    process = subprocess.Popen(
        [trit.path, "launch", "pi", "-m", model, "-t", "1"],
        env=trit.env | {"WAIT": "1"},
        stdout=subprocess.PIPE,
        start_new_session=True,
        **kwargs,
    )
    return process, json.loads(process.stdout.readline())


@pytest.mark.parametrize("number, status", [(signal.SIGTERM, 143), (signal.SIGHUP, 129), (signal.SIGINT, 0)])
def test_a_signal_goes_to_the_agent(trit, model, home, number, status):
    process, seen = start_waiting(trit, model, stdin=subprocess.DEVNULL)
    with process:
        process.send_signal(number)
        assert process.wait(120) == status
    assert_all_gone(seen, home)


def test_ctrl_c_spares_the_server(trit, model, home):
    keyboard, terminal = pty.openpty()
    process, seen = start_waiting(trit, model, stdin=terminal, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0))
    with process:
        os.write(keyboard, b"\x03")
        assert (process.stdout.read(), process.wait(120)) == (b"Hello.\n", 0)
    os.close(keyboard)
    os.close(terminal)
    assert_all_gone(seen, home)


def test_the_server_does_not_outlive_a_killed_launcher(trit, model, home):
    process, seen = start_waiting(trit, model, stdin=subprocess.DEVNULL)
    with process:
        process.kill()
    try:
        deadline = time.monotonic() + 120
        while is_listening(seen["url"]):
            assert time.monotonic() < deadline
            time.sleep(0.02)
    finally:
        os.kill(seen["pid"], signal.SIGKILL)


def test_refusals(trit, model, home, tmp_path):
    assert "name an agent" in trit.refuses("launch", status=2)
    assert "opencode, pi, claude or codex" in trit.refuses("launch", "emacs", model, status=2)
    assert "put --" in trit.refuses("launch", "codex", model, "exec", status=2)
    assert "codex: is not installed" in trit.refuses("launch", "codex", "missing.gguf", env={"PATH": "/nowhere"})
    assert "no MODEL" in trit.refuses("launch", "codex", "--", "exec")
    assert "XDG_STATE_HOME" in trit.refuses("launch", "pi", model, env={"XDG_STATE_HOME": model})
    assert "OPENCODE_CONFIG_CONTENT" in trit.refuses("launch", "opencode", model, env={"OPENCODE_CONFIG_CONTENT": "{"})
    damaged = tmp_path / "damaged.gguf"
    damaged.write_bytes(model.read_bytes()[:100])
    assert "damaged.gguf" in trit.refuses("launch", "pi", damaged)
    assert not list(home.glob(".local/state/trit/*/run-*"))


def test_the_default_model_is_the_largest_downloaded(trit, home):
    """The files have the right names and sizes but are all zeros, so the error says which was opened."""
    catalog = json.loads((Path(__file__).parents[2] / "src/hub/catalog.json").read_text())
    for entry in (entry for entry in catalog["models"] if entry["name"] in ("bonsai-1.7b", "bonsai-4b")):
        file, repo = entry["files"][0], home / ".cache/huggingface/hub" / f"models/{entry['repo']}".replace("/", "--")
        blob, link = repo / "blobs" / file["sha256"], repo / "snapshots" / entry["revision"] / file["name"]
        for path in blob, link:
            path.parent.mkdir(parents=True)
        blob.touch()
        os.truncate(blob, file["size"])
        link.symlink_to(f"../../blobs/{blob.name}")
    assert "Bonsai-4B-Q1_0.gguf" in trit.refuses("launch", "pi")


@pytest.fixture
def codex(trit, tmp_path):
    """Runs the real one in tmp_path/scratch, with nothing but a private home, and gives its events."""
    for name in "home", "scratch":
        (tmp_path / name).mkdir()
    trit.env = {"HOME": str(tmp_path / "home"), "PATH": f"{codex_cli_bin.bundled_codex_path().parent}:/usr/bin:/bin"}

    def run(ours, its, status=0):
        common = ["exec", "--strict-config", "--json", "--skip-git-repo-check", "--sandbox", "workspace-write"]
        done = trit("launch", "codex", *ours, "--", *common, *its, cwd=tmp_path / "scratch", status=status)
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


@pytest.mark.slow
def test_the_real_codex_completes_a_turn_with_a_tool_call(codex, tmp_path):
    model = write_puppet(
        tmp_path / "puppet.gguf",
        "qwen3.6",
        "A file is wanted.\n</think>\n\n" + xml_call("exec_command", cmd="echo made > note.txt"),
        None,
        "It worked!\n</think>\n\nThe note is written.",
    )
    # A puppet takes a token for each byte, and Codex's whole first prompt has 40,000.
    (tmp_path / "brief.md").write_text("Be brief.")
    shorter = ["-c", f"model_instructions_file={tmp_path / 'brief.md'}", "-c", "skills.include_instructions=false"]
    events = codex([model], [*shorter, "--disable", "multi_agent", "--disable", "goals", "Write a note."])
    items = {event["item"]["type"]: event["item"] for event in events if event["type"] == "item.completed"}
    assert items["command_execution"]["exit_code"] == 0 and (tmp_path / "scratch/note.txt").read_text() == "made\n"
    assert items["agent_message"]["text"] == "The note is written."
    usage = events[-1]["usage"]
    assert events[-1]["type"] == "turn.completed" and usage["cached_input_tokens"] > usage["input_tokens"] * 0.45
    home = tmp_path / "home"
    assert not (home / ".codex").exists() and list(home.glob(".local/state/trit/codex/sessions/**/*.jsonl"))


@pytest.mark.slow
def test_the_real_codex_understands_that_its_whole_prompt_overflows(codex, model):
    last = codex([model, "-c", 32768], ["Hi"], status=1)[-1]
    assert last["type"] == "turn.failed" and "ran out of room" in last["error"]["message"]
