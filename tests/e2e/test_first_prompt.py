"""What a launch knows of the agent's first prompt before it is sent. The agent is a stand-in."""

import json
import subprocess
import sys

import cued_puppet
import pytest
from clients import TEMPLATES

SYSTEM = "Mind the rules. " * 300 + "\nWorking directory: {}\n" + "And the rest. " * 300

# With WAIT, it asks nothing until something has been loaded from the disk.
STAND_IN = f"""#!{sys.executable} -IS
import json, os, re, time, urllib.request

def send(path, body=None):
    headers = {{"Content-Type": "application/json", "x-api-key": os.environ["ANTHROPIC_AUTH_TOKEN"]}}
    return urllib.request.urlopen(urllib.request.Request(os.environ["ANTHROPIC_BASE_URL"] + path, body, headers)).read()

loaded = 0
while "WAIT" in os.environ and not loaded:
    time.sleep(0.02)
    loaded = int(re.search(rb"\\ntrit:cache_tokens (\\d+)", send("/metrics"))[1])
body = {{"system": {SYSTEM!r}.format(os.getcwd()), "messages": [{{"role": "user", "content": "Hi"}}]}}
print(json.dumps(json.loads(send("/v1/messages", json.dumps(body).encode()))["usage"] | {{"loaded": loaded}}))
"""


@pytest.fixture
def model(tmp_path):
    cued_puppet.write(tmp_path / "puppet.gguf", TEMPLATES / "qwen3.6.jinja", {})
    return tmp_path / "puppet.gguf"


@pytest.fixture
def launch(trit, model, tmp_path):
    (tmp_path / "claude").write_text(STAND_IN)
    (tmp_path / "claude").chmod(0o755)

    def run(project, **env):
        (tmp_path / project).mkdir(exist_ok=True)
        words = ["launch", "claude", model, "-t", 1, "--cache-dir", tmp_path / "cache"]
        return json.loads(trit(*words, cwd=tmp_path / project, env={"PATH": tmp_path} | env, timeout=120).stdout)

    return run


@pytest.fixture
def expectation(trit, model, tmp_path):
    """What the server of a launch tells its parent, if the prompt is usually of this length."""

    def ask(project, usual):
        (file,) = (tmp_path / "cache").glob("*.json")
        words = ["serve", model, "--supervised", "--port=0", "-t", 1, "--cache-dir", file.parent]
        words += [f"--first-prompt-file={file}", f"--first-prompt-tokens={usual}"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([trit.path, *map(str, words)], cwd=tmp_path / project, env=trit.env, **pipes) as server:
            return json.loads(server.stdout.readline())["ready"]

    return ask


def test_the_last_prefix_is_loaded_before_it_is_asked_for(launch):
    launch("one")
    for project in "one", "two":
        usage = launch(project, WAIT=1)
        assert 1000 < usage["loaded"] <= usage["cache_read_input_tokens"]


def test_what_is_cached_does_not_count_towards_the_wait(launch, expectation, tmp_path):
    whole = launch("one")["input_tokens"]
    (tmp_path / "two").mkdir()
    assert expectation("one", 10**9)["uncached"] == 0
    assert 0.3 * whole < expectation("two", 10**9)["uncached"] < 0.6 * whole
    for path in (tmp_path / "cache").glob("*.prompt"):
        path.unlink()
    assert whole - 20 < expectation("one", 10**9)["uncached"] < whole

    for damage in "{", '{"openings": [7]}':
        next((tmp_path / "cache").glob("*.json")).write_text(damage)
        told = expectation("one", 10**9)
        assert told["uncached"] == 10**9 and told["seconds"] > 60
    assert launch("one")["input_tokens"] == whole and expectation("one", 10**9)["uncached"] == 0
