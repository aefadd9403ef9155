"""trit launch. The agents are stand-ins that record how they were started; test_real_agents.py has real ones."""

import fcntl
import json
import os
import pty
import re
import signal
import socket
import subprocess
import sys
import termios
import time
import tomllib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from clients import write_puppet

ODD_NAME = "o\"d\\d $(x) 'é' {env:HOME}#1"

STAND_IN = """
import json, os, pathlib, re, signal, sys, urllib.request

if sys.argv[1:] == ["--version"]:
    sys.exit(print(os.environ.get("VERSION", "1.18.0")))
home = os.environ.get("PI_CODING_AGENT_DIR")
folder = pathlib.Path(sys.argv[sys.argv.index("--settings") + 1]).parent if "--settings" in sys.argv else home
for word in sys.argv:
    folder = pathlib.Path(word[11:]).parent if word.startswith("--env-file=") else folder
paths = [path for path in pathlib.Path(folder).rglob("*") if path.is_file()] if folder else []
files = {path.name: path.read_text() for path in paths if path.name != "server.log"}
modes = {path.name: path.stat().st_mode & 0o777 for path in [*paths, pathlib.Path(folder or ".")]}
told = str([files, os.environ, sys.argv])
url, key = re.search(r"http://127.0.0.1:\\d+", told)[0], re.search(r"[0-9a-f]{64}", told)[0]
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

def post(path, body, key):
    headers = {"Content-Type": "application/json"} | ({"x-api-key": key} if key else {})
    try:
        return json.load(opener.open(urllib.request.Request(url + path, body and json.dumps(body).encode(), headers)))
    except urllib.error.HTTPError as error:
        return error.code

def ask():
    body = {"model": "any", "messages": [{"role": "user", "content": "Hi"}]}
    return post("/v1/messages", body, key)["content"][0]["text"]

if home:
    pathlib.Path(home, "sessions", "kept").write_text("a conversation")
    pathlib.Path(home, "settings.json").write_text("{}")
if "WAIT" in os.environ:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
seen = {"pid": os.getpid(), "arguments": sys.argv[1:], "env": dict(os.environ), "files": files, "url": url}
seen |= {"key": key, "modes": modes, "props": post("/props", None, key)}
opener.open(urllib.request.Request(url + "/metrics", headers={"x-api-key": key})).close()
seen["strangers"] = [post("/shutdown", {"a": 1}, other) for other in (None, "trit", "mine")]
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
    for name in "opencode", "pi", "claude", "codex", "aider":
        (tmp_path / name).write_text(f"#!{sys.executable} -IS\n{STAND_IN}")
        (tmp_path / name).chmod(0o755)
    folder = tmp_path / ODD_NAME
    folder.mkdir()
    kept = {name: value for name, value in trit.env.items() if name.endswith("SAN_OPTIONS") or name.startswith("HF_")}
    trit.env = kept | {"PATH": f"/nowhere::{tmp_path}", "HOME": str(folder)}
    return folder


@pytest.fixture
def launch(trit, model, home):
    def run(agent, *arguments, context=8192, options=(), **kwargs):
        done = trit("launch", agent, model, "-t", 1, "-c", context, *options, "--", *arguments, **kwargs)
        seen = json.loads(done.stdout)
        assert seen["reply"] == "Hello." and ("/v1/messages" in done.stderr) == ("-v" in options)
        assert seen["strangers"] == [401] * 3 and seen["key"] not in str(seen["arguments"]) + done.stderr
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
    users = {"permission": {"bash": "ask"}, "model": "a/b", "provider": {"other": {}}, "share": "auto"}
    users |= {"agent": {"plan": {"model": "a/b", "prompt": "Mine."}}, "enabled_providers": ["other"]}
    seen = launch("opencode", "run", "a b", env={"OPENCODE_CONFIG_CONTENT": json.dumps(users)})
    config, id = json.loads(seen["env"]["OPENCODE_CONFIG_CONTENT"]), ODD_NAME.translate(str.maketrans("{}#", "___"))
    assert seen["arguments"] == ["run", "--model", f"trit/{id}", "a b"]
    assert config["model"] == config["small_model"] == f"trit/{id}"
    assert config["permission"] == users["permission"] and "other" in config["provider"]
    assert config["agent"]["plan"] == {"model": f"trit/{id}", "prompt": "Mine."}
    assert (config["enabled_providers"], config["share"], config["tools"]["websearch"]) == (["trit"], "disabled", False)
    provider = config["provider"]["trit"]
    assert provider["options"]["apiKey"] == seen["key"]
    assert (provider["npm"], provider["options"]["baseURL"]) == ("@ai-sdk/openai-compatible", seen["url"] + "/v1")
    assert provider["models"][id]["limit"] == {"context": 8192, "output": 2048}
    assert provider["models"][id]["attachment"] is False
    assert provider["models"][id]["modalities"] == {"input": ["text"], "output": ["text"]}


def test_opencode_has_no_hosted_search(launch):
    switches = [f"OPENCODE_{name}" for name in ("EXPERIMENTAL", "EXPERIMENTAL_EXA", "ENABLE_EXA", "ENABLE_PARALLEL")]
    assert not launch("opencode", env=dict.fromkeys(switches, "1"))["env"].keys() & switches


def test_opencode_2(launch):
    assert launch("opencode", "-c", env={"VERSION": "opencode v2.0.1"})["arguments"] == ["--standalone", "-c"]


def test_pi(launch, home):
    seen = launch("pi", "-p", "--", "", context=2048)
    assert seen["arguments"] == ["--provider", "trit", "--model", ODD_NAME, "--models", "trit/**", "-p", "--", ""]
    provider = json.loads(seen["files"]["models.json"])["providers"]["trit"]
    assert (provider["baseUrl"], provider["api"]) == (seen["url"] + "/v1", "openai-completions") and provider["apiKey"]
    assert provider["compat"]["thinkingTokenBudgetField"] == "thinking_budget_tokens"
    assert provider["models"] == [
        {"id": ODD_NAME, "reasoning": True, "input": ["text"], "contextWindow": 2048, "maxTokens": 1024}
    ]
    assert (home / ".local/state/trit/pi/sessions/kept").read_text() == "a conversation"


@pytest.mark.parametrize("place", [".pi/agent", "elsewhere"])
def test_pi_keeps_what_is_the_users(launch, home, place):
    mine = {"AGENTS.md": "Be brief.", "settings.json": '{\n  "theme": "x"\n}', "gate.ts": "// An extension."}
    foreign = {"auth.json": '{"other": "token"}', "models.json": '{"providers": {"trit": {}}}'}
    (home / place).mkdir(parents=True)
    for name, text in (mine | foreign).items():
        (home / place / name).write_text(text)
    seen = launch("pi", env={"PI_CODING_AGENT_DIR": "~/elsewhere" if place == "elsewhere" else None})
    assert seen["key"] in seen["files"].pop("models.json") and seen["files"] == mine
    assert (seen["modes"]["models.json"], seen["modes"]["run-1"]) == (0o600, 0o700)
    assert {path.name: path.read_text() for path in (home / place).iterdir()} == mine | foreign


def test_pi_still_finds_extensions_outside_its_folder(launch, home):
    folder = home / ".pi/agent"
    folder.mkdir(parents=True)
    settings = {"packages": ["npm:a", "../../gate", {"source": "../b"}], "extensions": ["./c.ts", "../d.ts"]}
    (folder / "settings.json").write_text(json.dumps(settings))
    assert json.loads(launch("pi")["files"]["settings.json"]) == {
        "packages": ["npm:a", f"{folder}/../../gate", {"source": f"{folder}/../b"}],
        "extensions": ["./c.ts", f"{folder}/../d.ts"],
    }


def test_codex_gets_all_settings_before_its_subcommand(launch):
    settings = ["-c", "a=1", "--config=b=2", "-cd=3", "--config", "e=4"]
    arguments = launch("codex", "exec", *settings[:3], "resume", *settings[3:], "--", "-c")["arguments"]
    assert arguments[-10:] == [*settings, "exec", "resume", "--", "-c"]


def test_validate_starts_nothing(trit, home, model):
    assert "its options hold" in trit("launch", "pi", model, "--validate").stdout
    assert "not a folder" in trit.refuses("launch", "pi", model, "--validate", "--media-path", "/none", status=2)
    assert not list(home.iterdir())


def test_only_the_key_differs_between_launches(launch):
    first, second = (launch("claude", env={"TRIT_API_KEY": "mine", "TRIT_ADMIN_KEY": "mine"}) for _ in range(2))
    assert first["key"] != second["key"] and first["arguments"] == second["arguments"]


def test_the_server_gets_every_option(launch, tmp_path):
    options = ["--temp=0.25", "-np", 3, "-fa", "--alias", "-x", "--chat-template-file", tmp_path / "mine.jinja"]
    (tmp_path / "mine.jinja").write_text("<|im_start|>assistant\n")
    props = launch("pi", options=[*options, "-ngl", 0, "--device", "vulkan:99"])["props"]
    assert (props["total_slots"], props["model_alias"], props["chat_template"]) == (3, "-x", "<|im_start|>assistant\n")
    assert props["default_generation_settings"]["params"]["temperature"] == 0.25


def test_a_star_keeps_every_proxy_away(launch):
    env = launch("codex", env={"no_proxy": "*", "HTTP_PROXY": "http://proxy.invalid"})["env"]
    assert env["NO_PROXY"] == "*" and "HTTP_PROXY" not in env


@pytest.mark.parametrize("context", [32768, 65536])
def test_claude(launch, context):
    clouds = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD", "GATEWAY"]
    foreign = {f"CLAUDE_CODE_USE_{cloud}": "1" for cloud in clouds} | {"ANTHROPIC_API_KEY": "made-up"}
    seen = launch("claude", context=context, env=foreign | {"NO_PROXY": "example.test"})
    env, block = seen["env"], json.loads(seen["files"]["settings.json"])["env"]
    assert not foreign.keys() & env.keys() and foreign.keys() <= block.keys()
    assert block == {name: env.get(name, "") for name in block} and seen["modes"]["settings.json"] == 0o600
    assert env["ANTHROPIC_AUTH_TOKEN"] == seen["key"] and env["ANTHROPIC_BASE_URL"] == seen["url"]
    models = [value for name, value in env.items() if name.endswith("_MODEL")]
    assert models == [ODD_NAME] * 6
    assert (env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"], env["CLAUDE_CODE_MAX_OUTPUT_TOKENS"]) == (
        str(context),
        str(context // 4),
    )
    assert env["no_proxy"] == env["NO_PROXY"] == "example.test,127.0.0.1"
    assert ("first prompt" in seen["stderr"]) == (context < 65536)


def test_codex(launch, home):
    seen = launch("codex", "exec", env={"CODEX_HOME": home, "STATUS": 7}, status=7)
    *flags, last = seen["arguments"]
    assert set(flags[::2]) == {"-c"} and last == "exec" and seen["env"]["CODEX_HOME"] == str(home)
    config = tomllib.loads("\n".join(flags[1::2]))
    assert (config["model"], config["model_context_window"]) == (ODD_NAME, 8192)
    assert config["model_catalog_json"] == f"{home}/.local/state/trit/codex/run-1/models.json"
    provider = config["model_providers"][config["model_provider"]]
    assert (provider["base_url"], provider["wire_api"]) == (seen["url"] + "/v1", "responses")
    assert seen["env"][provider["env_key"]] == seen["key"]


def test_aider(launch):
    seen = launch("aider", "a.py", options=["--lean"])
    name = f"openai/{ODD_NAME}"
    assert seen["arguments"][0] == f"--model={name}" and seen["arguments"][-2:] == ["--map-tokens=0", "a.py"]
    own, for_all = json.loads(seen["files"]["model-settings.yml"])
    assert own["name"] == name and for_all["extra_params"] == {"api_base": seen["url"] + "/v1", "api_key": seen["key"]}
    assert json.loads(seen["files"]["model-metadata.json"])[name]["max_input_tokens"] == 8192
    assert seen["modes"]["model-settings.yml"] == 0o600


def test_aider_keeps_trits_settings_and_says_so(trit, launch, model, home, tmp_path):
    assert "extra_params" not in launch("aider", cwd=tmp_path)["stderr"]
    for folder in home, tmp_path:
        (folder / ".aider.model.settings.yml").write_text("- name: aider/extra_params\n")
    assert launch("aider", cwd=tmp_path)["stderr"].count("aider/extra_params are not used") == 2
    for word in "--model-settings-file", "--model-set=mine.yml":
        done = trit("launch", "aider", model, "--", word, "mine.yml", status=1)
        assert "would replace" in done.stderr and not done.stdout


def test_a_long_wait_is_announced(launch, home, tmp_path):
    """The last launch is said to have sent so many tokens that no machine computes them in a minute."""
    assert "will take" not in launch("pi", options=["--no-cache-dir"])["stderr"]
    opening = {"project": "elsewhere", "common": 0, "tokens": [0] * 2_000_000}
    (tmp_path / "trit-launch-claude.json").write_text(json.dumps({"openings": [opening]}))
    said = launch("claude", options=["--cache-dir", tmp_path])["stderr"]
    assert re.search(r"about \d+ minutes? here, for some 2000000 tokens .* reuse them; --lean", said), said


def test_claude_asks_unless_the_user_chose_a_mode(launch, home, tmp_path):
    def asks(*arguments, **kwargs):
        return "--permission-mode=default" in launch("claude", *arguments, cwd=tmp_path, **kwargs)["arguments"]

    choice = json.dumps({"permissions": {"defaultMode": "plan"}})
    assert asks() and asks("--settings", "{}", "--", "--permission-mode")
    assert not asks("--permission-mode=plan") and not asks("--dangerously-skip-permissions")
    assert not asks("--settings", choice)
    for path in home / ".claude/settings.json", tmp_path / ".claude/settings.local.json":
        path.parent.mkdir()
        path.write_text(f"\ufeff{choice}\r\n")
        assert not asks()
        path.write_text("{")
    assert asks()


def test_prompts_are_kept_privately_by_default(trit, launch, model, home, tmp_path):
    launch("claude", options=["--no-cache-dir"])
    assert [path.name for path in home.rglob("*") if path.is_file()] == ["lock-1"]
    launch("pi", options=["--cache-dir", tmp_path / "mine"])
    assert not (home / ".cache").exists() and list((tmp_path / "mine").glob("*.prompt"))
    key = launch("pi", options=["-v"])["key"]
    assert not any(key.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    kept = list((home / ".cache").rglob("*"))
    assert any(path.match("trit/prompts/*.prompt") for path in kept)
    assert not any(path.stat().st_mode & 0o077 for path in kept)
    assert "prompts are not kept" in launch("pi", env={"XDG_CACHE_HOME": model})["stderr"]
    assert "was also given" in trit.refuses("launch", "pi", model, "--no-cache-dir", "--cache-dir", "x", status=2)


def test_the_log_is_kept_after_a_failure_and_shown_on_request(launch, home):
    log = home / ".local/state/trit/pi/server-1.log"
    launch("pi")
    assert not log.exists()
    assert str(log) in launch("pi", env={"STATUS": 3}, status=3)["stderr"]
    assert "POST /v1/messages 200" in log.read_text() and "<|im_start|>" not in log.read_text()
    assert "| <|im_start|>user\n| Hi" in launch("pi", options=["-v"])["stderr"]
    assert "<|im_start|>" in log.read_text() and log.stat().st_mode & 0o777 == 0o600


def test_codex_is_not_started_if_its_dotenv_would_use_a_proxy(trit, launch, model, home):
    (home / ".codex").mkdir()
    for line in "NO_PROXY=", 'export no_proxy = "localhost" # 127.0.0.1', "NO_PROXY=127.0.0.10":
        (home / ".codex/.env").write_text(f"A=b\r\n{line}")
        assert ".env: its NO_PROXY lacks 127.0.0.1" in trit.refuses("launch", "codex", model, "-t", 1)
    (home / ".codex/.env").write_text("# NO_PROXY=\r\n\r\nNO_PROXY='localhost, 127.0.0.1'\r\n")
    launch("codex")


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


def test_two_launches_have_a_folder_each(trit, model, home):
    started = [start_waiting(trit, model, stdin=subprocess.DEVNULL) for _ in range(2)]
    for process, _ in started:
        with process:
            process.send_signal(signal.SIGINT)
            assert (process.stdout.read(), process.wait(120)) == (b"Hello.\n", 0)
    assert [Path(seen["env"]["PI_CODING_AGENT_DIR"]).name for _, seen in started] == ["run-1", "run-2"]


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
    assert "opencode, pi, claude, codex or aider" in trit.refuses("launch", "emacs", model, status=2)
    assert "put --" in trit.refuses("launch", "codex", model, "exec", status=2)
    assert "codex: is not installed" in trit.refuses("launch", "codex", "missing.gguf", env={"PATH": "/nowhere"})
    assert "no MODEL" in trit.refuses("launch", "codex", "--", "exec")
    assert "XDG_STATE_HOME" in trit.refuses("launch", "pi", model, env={"XDG_STATE_HOME": model})
    assert "OPENCODE_CONFIG_CONTENT" in trit.refuses("launch", "opencode", model, env={"OPENCODE_CONFIG_CONTENT": "{"})
    damaged = tmp_path / "damaged.gguf"
    damaged.write_bytes(model.read_bytes()[:100])
    assert "damaged.gguf" in trit.refuses("launch", "pi", damaged)
    assert "not a LoRA adapter" in trit.refuses("launch", "pi", model, "--lora", model)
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
