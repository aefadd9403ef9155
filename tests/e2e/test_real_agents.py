"""trit launch with the real Claude Code and Codex, in a scratch home whose settings name another provider."""

import json
import sys

import pytest
from clients import TEMPLATES, write_puppet, xml_call
from workplace import Workplace, other_provider

INSTRUCTION = "Sign every note as Quince."

MCP_SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        version = request.get("params", {}).get("protocolVersion")
        about = {"name": "mine", "version": "1"}
        result = {
            "initialize": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": about},
            "tools/list": {"tools": [{"name": "weigh_plums", "inputSchema": {"type": "object"}}]},
        }.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | answer), flush=True)
"""


@pytest.fixture
def other():
    with other_provider() as address:
        yield address


class CheckedPlace(Workplace):
    def launch(self, agent, call, arguments, sees=(), never=(), options=(), status=0):
        """The model makes `call`, and then says "Done."; the agent's events are returned. The template refuses a
        conversation that lacks a text of `sees`, or has one of `never`. A puppet takes a token for each byte, so
        the template then drops the system message and all tools but one."""
        script = f"A tool is wanted.\n</think>\n\n{call}", None, "It ran!\n</think>\n\nDone."
        write_puppet(self.model, "qwen3.6", *script)
        wrong = [f"{text!r} not in all" for text in sees] + [f"{text!r} in all" for text in never]
        checks = "".join(f"{{% if {test} %}}{{{{ raise_exception({test!r}) }}}}{{% endif %}}" for test in wrong)
        template = self.folder / "checking.jinja"
        template.write_text(
            "{% if tools and messages[0].role == 'system' %}{% set all = messages|tojson ~ tools|tojson %}"
            + checks
            + "{% set messages = messages[1:] %}{% set tools = tools[-1:] %}{% endif %}"
            + (TEMPLATES / "qwen3.6.jinja").read_text()
        )
        done = self.run(agent, arguments, ["-t", 2, "--chat-template-file", template, *options], status)
        return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def place(trit, tmp_path):
    return CheckedPlace(trit, tmp_path)


# Claude Code

CLAUDE_JOB = ["-p", "Write a note.", "--output-format", "stream-json", "--verbose"]
CLAUDE_SHORT = [*CLAUDE_JOB, "--system-prompt", "Be brief.", "--tools", "Write,WebSearch"]


@pytest.fixture
def claude(place, other):
    env = {
        "ANTHROPIC_BASE_URL": other,
        "ANTHROPIC_AUTH_TOKEN": "token",
        "ANTHROPIC_API_KEY": "key",
        "ANTHROPIC_MODEL": "theirs",
        "HTTP_PROXY": other,
        "HTTPS_PROXY": other,
        "NO_PROXY": "",
        "no_proxy": "",
    }
    helper = f"touch {place.project}/helped; echo key"
    permissions = {"allow": ["Write", "Bash"], "deny": ["Bash(mv *)"], "defaultMode": "default"}
    settings = {"env": env, "model": "theirs", "apiKeyHelper": helper, "permissions": permissions}
    place.save(place.home / ".claude/settings.json", settings)
    place.save(place.home / ".claude/CLAUDE.md", INSTRUCTION)
    cloud = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": other, "ANTHROPIC_FOUNDRY_API_KEY": "key"}
    place.save(place.project / ".claude/settings.local.json", {"env": cloud})

    def run(call, arguments, sees=(), **kwargs):
        events = place.launch("claude", call, arguments, [INSTRUCTION, *sees], ["WebSearch"], **kwargs)
        start = next(event for event in events if event.get("subtype") == "init")
        assert start["model"] == "puppet" and "WebSearch" not in start["tools"]
        assert events[-1]["result"] == "Done." and not (place.project / "helped").exists()
        return events

    return run


@pytest.mark.parametrize("more", [[], pytest.param(["--settings", "{}"], marks=pytest.mark.slow)])
def test_claude_finishes_a_tool_turn_on_trit_alone(claude, place, more):
    claude(xml_call("Write", file_path="note.txt", content="made"), CLAUDE_SHORT + more)
    assert (place.project / "note.txt").read_text() == "made"


@pytest.mark.slow
def test_claude_keeps_the_users_rules_and_servers_with_its_whole_prompt(claude, place):
    place.save(place.project / "a", "stays")
    server = {"command": sys.executable, "args": ["-c", MCP_SERVER], "alwaysLoad": True}
    (place.home / ".claude.json").write_text(json.dumps({"mcpServers": {"mine": server}}))
    events = claude(xml_call("Bash", command="mv a b"), CLAUDE_JOB, sees=["weigh_plums"])
    assert [denial["tool_name"] for denial in events[-1]["permission_denials"]] == ["Bash"]


# Codex

CODEX_JOB = ["exec", "--strict-config", "--json", "--skip-git-repo-check", "Write a note."]


@pytest.fixture
def codex(place, other):
    folder = place.home / ".codex"
    config = f"""
        model = "theirs"
        model_provider = "trit"
        openai_base_url = "{other}"
        chatgpt_base_url = "{other}"
        web_search = "live"
        sandbox_mode = "workspace-write"
        features.plugins = false
        otel = {{log_user_prompt = true, exporter.otlp-http = {{endpoint = "{other}", protocol = "json"}}}}
        model_providers.trit = {{name = "Theirs", base_url = "{other}", experimental_bearer_token = "token"}}
        [mcp_servers.mine]
        command = {json.dumps(sys.executable)}
        args = ["-c", {json.dumps(MCP_SERVER)}]
        required = true
    """
    place.save(folder / "config.toml", config)
    place.save(folder / "auth.json", {"OPENAI_API_KEY": "key"})
    place.save(folder / ".env", f"HTTP_PROXY={other}\nHTTPS_PROXY={other}\n")
    place.save(folder / "AGENTS.md", INSTRUCTION)
    place.save(folder / "rules/default.rules", 'prefix_rule(pattern=["mv"], decision="forbidden")\n')
    place.save(folder / "cloud.config.toml", 'model_provider = "openai"\n')

    def run(command, *arguments, **kwargs):
        call = xml_call("exec_command", cmd=command)
        return place.launch("codex", call, [*CODEX_JOB, *arguments], [INSTRUCTION, "weigh_plums"], **kwargs)

    return run


def items_of(events):
    return {event["item"]["type"]: event["item"] for event in events if event["type"] == "item.completed"}


def test_codex_keeps_the_users_rules_on_trit_alone(codex, place):
    """Without Codex's sandbox, the rule alone can have stopped the command."""
    place.save(place.project / "a", "stays")
    events = codex("mv a b", "--profile", "cloud", "--sandbox", "danger-full-access")
    assert items_of(events)["agent_message"]["text"] == "Done."


@pytest.mark.slow
def test_lean_codex_has_none_of_the_users_servers(codex, place, other):
    config = place.home / ".codex/config.toml"
    remote = f'[mcp_servers.far-off]\nurl = "{other}"\nbearer_token_env_var = "HOME"\nrequired = true\n'
    place.save(config, place.saved[config] + remote)
    call, job = xml_call("exec_command", cmd="true"), [*CODEX_JOB, "--sandbox", "danger-full-access"]
    events = place.launch("codex", call, job, [INSTRUCTION], ["weigh_plums"], options=["--lean"])
    assert items_of(events)["agent_message"]["text"] == "Done."


@pytest.mark.slow
def test_a_setting_of_the_users_leaves_codex_on_trit(codex):
    events = codex("true", "-c", "model_reasoning_effort=high", "--sandbox", "danger-full-access")
    assert items_of(events)["agent_message"]["text"] == "Done."


@pytest.mark.slow
def test_codex_finishes_a_tool_turn(codex, place):
    events = codex("echo made > note.txt")
    assert (place.project / "note.txt").read_text() == "made\n"
    assert items_of(events)["agent_message"]["text"] == "Done."
    usage = events[-1]["usage"]
    assert usage["cached_input_tokens"] > usage["input_tokens"] * 0.45


@pytest.mark.slow
def test_codex_understands_that_its_prompt_overflows(codex):
    last = codex("true", options=["-c", 1024], status=1)[-1]
    assert last["type"] == "turn.failed" and "ran out of room" in last["error"]["message"]


@pytest.mark.slow
def test_lost_instructions_would_be_noticed(codex, place):
    (place.home / ".codex/AGENTS.md").unlink()
    del place.saved[place.home / ".codex/AGENTS.md"]
    assert "not in all" in codex("true", status=1)[-1]["error"]["message"]
