"""The real Claude Code, Codex and aider, with their whole prompts, on a scripted hybrid."""

import json
import os
import shlex
import subprocess
import sys

import pytest
from clients import xml_call
from served import until
from workplace import Workplace, other_provider

pytestmark = pytest.mark.release

RUN = f"{sys.executable} fruit.py"
BATCH = {
    "claude": ["--allowedTools", "Bash,Edit", "-p"],
    "codex": ["exec", "--strict-config", "--sandbox", "danger-full-access"],
    "aider": ["--yes-always", "--no-pretty", "--no-gitignore", "--message"],
}


@pytest.fixture
def place(trit, tmp_path):
    return Workplace(trit, tmp_path)


def ask(place, agent, task, *options, **kwargs):
    return place.run(agent, [*BATCH[agent], task], options, **kwargs)


# Reading, editing and running. The model takes each step only once it has seen the result of the one before.

PATCH = '*** Begin Patch\n*** Update File: fruit.py\n@@\n-    return "unripe"\n+    return "sweet"\n*** End Patch'


def steps_of(agent, path):
    if agent == "claude":
        read, run = xml_call("Read", file_path=path), xml_call("Bash", command=RUN)
        edit = xml_call("Edit", file_path=path, old_string="unripe", new_string="sweet")
    else:
        read, run = xml_call("exec_command", cmd="cat fruit.py"), xml_call("exec_command", cmd=RUN)
        edit = xml_call("apply_patch", input=PATCH)
    return {
        "'Ripen the fruit' in news": read,
        "'unripe' in news": edit,
        "'The fruit is sweet' in news": "It is ripe now.",
        "'fruit.py' in news": run,
    }


@pytest.mark.parametrize("options", [[], pytest.param(["--lean"], marks=pytest.mark.slow)])
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_reading_editing_and_running(place, agent, options):
    place.script(steps_of(agent, place.project / "fruit.py"), "qwen3.8")
    done = ask(place, agent, "Ripen the fruit.", *options)
    assert done.stdout.strip() == "It is ripe now." and "metadata" not in done.stderr.split("listening on")[0]
    assert len(done.requests) == 4
    for earlier, later in zip(done.requests, done.requests[1:], strict=False):
        assert later.cached > earlier.tokens - 8


EDIT_BLOCK = 'fruit.py\n```\n<<<<<<< SEARCH\n    return "unripe"\n=======\n    return "sweet"\n>>>>>>> REPLACE\n```\n'


def test_aider_reads_edits_and_runs_on_trit_alone(place):
    place.script(
        {
            "'commit message' in messages[0].content": "Ripen it",
            "'The fruit is sweet' in messages|tojson": "It is ripe now.",
            "'unripe' in messages|tojson": f"{EDIT_BLOCK}\n```bash\n{RUN}\n```\n",
            "'Ripen the fruit' in news": "Please add fruit.py to the chat.",
        }
    )
    with other_provider() as other:
        theirs = {"api_base": other, "api_key": "key"}
        place.save(place.home / ".aider.model.settings.yml", [{"name": "aider/extra_params", "extra_params": theirs}])
        config = {"model": "gpt-4o", "weak-model": "gpt-4o", "openai-api-base": other, "read": ["../rules.md"]}
        place.save(place.home / ".aider.conf.yml", config | {"analytics": True, "analytics-posthog-host": other})
        place.save(place.home / ".env", f"OPENAI_API_KEY=key\nHTTP_PROXY={other}\nHTTPS_PROXY={other}\nno_proxy=\n")
        place.save(place.folder / "rules.md", "Sign every note as Quince.")
        typed = "Ripen the fruit.\ny\ny\ny\nIs it ripe?\n"  # It asks before it reads, runs, and shows the output.
        done = place.run("aider", ["--no-pretty", "--no-gitignore"], input=typed)
    assert "It is ripe now." in done.stdout and "Quince" in done.requests[0].prompt
    assert "fruit.py" in done.requests[0].prompt and "unripe" not in done.requests[0].prompt
    log = subprocess.check_output(["git", "log", "-1", "-p"], cwd=place.project, text=True)
    assert "Ripen it" in log and '+    return "sweet"' in log


# Later launches


def tokens_in_common(place, first, second):
    """The tokens of the whole lines before the first difference."""
    common = os.path.commonprefix([first.prompt, second.prompt])
    return len(json.loads(place.trit("tokenize", place.model, input=common[: common.rindex("\n")]).stdout))


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex", "aider"])
def test_later_launches_are_warm(place, agent):
    place.script({})
    west, east = {"TZ": "Etc/GMT+12"}, {"TZ": "Etc/GMT-14"}  # The two never have the same date.
    (first,) = ask(place, agent, "Describe the project.", env=west).requests
    (place.project / "changed.txt").write_text("As work does.")
    (second,) = ask(place, agent, "Now find its worst fault, and say how you would mend it.", env=west).requests
    assert first.cached == 0 and second.cached >= 0.95 * second.tokens

    (tomorrow,) = ask(place, agent, "Go on.", env=east).requests
    (elsewhere,) = ask(place, agent, "Look.", env=west, cwd=place.new_project("another")).requests
    for later in tomorrow, elsewhere:
        assert later.cached >= tokens_in_common(place, first, later) - later.tokens / 64


@pytest.mark.slow
def test_claude_computes_nothing_again_after_finding_a_tool(place):
    search = xml_call("ToolSearch", query="select:CronList")
    place.script({"'Look' in news": search, "'<function>' in news": xml_call("CronList")}, "qwen3.8")
    first, found, called = ask(place, "claude", "Look.").requests
    assert found.cached > first.tokens - 8 and called.cached > found.tokens - 8
    assert "No scheduled jobs" in called.prompt


@pytest.mark.slow
def test_claude_is_warm_when_the_task_mentions_a_file(place):
    place.script({})
    ask(place, "claude", "Describe the project.")
    (second,) = ask(place, "claude", "Look at @fruit.py now.").requests
    assert "unripe" in second.prompt and second.cached >= 0.95 * second.tokens


@pytest.mark.slow
@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_lean_cuts_the_first_prompt(place, agent):
    place.script({})
    (whole,), (lean,) = (ask(place, agent, "Look.", *options).requests for options in ([], ["--lean"]))
    assert lean.tokens <= 0.4 * whole.tokens


# A full context


@pytest.mark.parametrize("agent, window", [pytest.param("claude", 49152, marks=pytest.mark.slow), ("codex", 20480)])
def test_a_full_context_is_compacted_and_the_work_goes_on(place, agent, window):
    """Until it is given its summary, the model asks for more and more output."""
    tool, key = ("Bash", "command") if agent == "claude" else ("exec_command", "cmd")
    place.script(
        {
            "'create a detailed summary' in news or 'CONTEXT CHECKPOINT' in news": "<summary>Quince.</summary>",
            "'went-on' in news": "All done.",
            "'Quince.' in messages|tojson": xml_call(tool, **{key: "echo went-on | tee after.txt"}),
            "messages|length < 40": xml_call(tool, **{key: "seq 10000 10500"}),
        }
    )
    done = ask(place, agent, "Count.", "-c", window)
    assert done.stdout.strip() == "All done." and (place.project / "after.txt").exists()
    assert done.requests[-1].tokens < max(request.tokens for request in done.requests)


@pytest.mark.slow
def test_aider_knows_a_full_context_and_sums_it_up_when_restarted(place):
    place.script({"'summarize' in messages[0].content": "Quince was discussed."})
    flags = ["--no-pretty", "--no-git", "--yes-always"]
    questions = "".join(f"Question {i}: {'and so on, ' * 500}\n" for i in range(7))
    assert "has hit a token limit" in place.run("aider", flags, ["-c", 16384], input=questions).stdout
    done = place.run("aider", [*flags, "--restore-chat-history", "--message", "Go on."], ["-c", 16384])
    assert "Quince was discussed." in done.requests[-1].prompt and "Go on." in done.requests[-1].prompt


# On a terminal


@pytest.fixture
def tmux(place):
    def tmux(*words):
        command = ["tmux", "-S", "tmux.socket", *words]
        return subprocess.run(command, cwd=place.folder, env=place.trit.env, capture_output=True, text=True).stdout

    yield tmux
    tmux("kill-server")


@pytest.mark.slow
def test_claude_asks_before_it_runs_a_command(place, tmux):
    place.script({"'Make it' in news": xml_call("Bash", command="touch made")})
    trusted = {"hasCompletedOnboarding": True, "projects": {str(place.project): {"hasTrustDialogAccepted": True}}}
    (place.home / ".claude.json").write_text(json.dumps(trusted))
    command = shlex.join([place.trit.path, "launch", "claude", str(place.model), "-t", "1", "--", "Make it."])
    tmux("new-session", "-d", "-c", place.project, command)
    made = place.project / "made"
    until(lambda: "Do you want to proceed?" in tmux("capture-pane", "-p") or made.exists())
    assert not made.exists()
    until(lambda: tmux("send-keys", "Enter") or made.exists())
