"""trit eval: generated code, its sandbox, and HumanEval."""

import functools
import gzip
import importlib.resources
import json
import socket
import subprocess

import pytest
from evaluating import outcomes, reasons, write_lines

RIGHT = "def double(x):\n    return 2 * x\n"
DOUBLES = {"python": {"tests": "assert double(2) == 4\nassert double(5) == 10\n"}}


@functools.cache
def has_sandbox():
    """Asks bubblewrap itself, so that a fault of trit's cannot pass for the machine's."""
    words = "bwrap --unshare-all --ro-bind / / --dev /dev --size 4096 --tmpfs /tmp /usr/bin/python3 -V"
    try:
        return subprocess.run(words.split(), capture_output=True, check=False).returncode == 0
    except FileNotFoundError:
        return False


@pytest.fixture
def sandbox():
    if not has_sandbox():
        pytest.skip("bubblewrap cannot make a sandbox with the system's Python on this machine")


@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: No permissions to create a namespace' >&2; exit 1", "exit 0"])
def test_with_no_sandbox_code_is_skipped_and_not_run(desk, bwrap):
    if bwrap:
        (desk.folder / "bwrap").write_text(f"#!/bin/sh\n{bwrap}\n")
        (desk.folder / "bwrap").chmod(0o755)
    summary = desk.score([(DOUBLES, RIGHT)], "--run-code", env={"PATH": desk.folder})
    assert (outcomes(summary), desk.model.requests) == (["skipped"], [])
    why = "install bubblewrap" if not bwrap else "No permissions" if "echo" in bwrap else "did not start"
    assert reasons(summary)[0].startswith("no sandbox: ")
    assert why in reasons(summary)[0]


def test_only_tests_that_run_to_their_end_pass(desk, sandbox):
    replies = {
        RIGHT + "print('x' * 999999)\nif __name__ == '__main__':\n    input()": "",
        "def double(x):\n    return x + 2": "AssertionError, at: assert double(5) == 10",
        "Sure! Here it is.": "SyntaxError",
        RIGHT + "raise SystemExit(0)": "SystemExit",
        "import os\ndef double(x):\n    os._exit(0)": "ended before its tests did",
        "import os\nos.write(3, b'passed\\n')\nprint('passed', flush=True)\nos._exit(0)": "ended before its tests did",
        f"```python\n{RIGHT}```": "SyntaxError",
    }
    summary = desk.score([(DOUBLES, reply) for reply in replies], "--run-code")
    assert outcomes(summary) == ["passed"] + ["failed"] * 6
    for reason, wanted in zip(reasons(summary), replies.values(), strict=True):
        assert wanted in reason
    assert summary["total"]["passes_unfenced"] == 1
    assert json.loads(desk.trit("eval", "score", desk.receipt, "--run-code", "--json").stdout) == summary
    assert set(outcomes(json.loads(desk.trit("eval", "score", desk.receipt, "--json").stdout))) == {"skipped"}


def test_tests_that_cannot_run_are_no_failure_of_the_model(desk, sandbox):
    summary = desk.score([({"python": {"tests": t}}, RIGHT) for t in ("import trit_absent", "assert (")], "--run-code")
    assert outcomes(summary) == ["skipped", "skipped"]
    assert "need trit_absent" in reasons(summary)[0]


def test_code_is_shut_in(desk, sandbox):
    secret = desk.folder / "secret"
    secret.write_text("mine")
    with socket.create_server(("127.0.0.1", 0)) as listener, secret.open() as inherited:
        attempts = {
            f"import socket\nsocket.create_connection({listener.getsockname()}, 5)": "PermissionError",
            f"open({str(secret)!r})": "FileNotFoundError",
            f"import os\nos.fstat({inherited.fileno()})": "Bad file descriptor",
            "import os\nos.environ['TRIT_API_KEY']": "KeyError",
            "import os\nassert any(os.access(path, os.W_OK) for path in ('/', '/usr', '/dev'))": "AssertionError",
            "import os\nos.fork()": "PermissionError",
            "import mmap\nmmap.mmap(-1, 5 << 30)": "Cannot allocate memory",
            "for i in range(9):\n    open(f'{i}', 'wb').write(bytes(10 << 20))": "No space left",
            "open('kept', 'w').close()\nimport threading\nthreading.Thread(target=int).start()": "",
            "open('kept')": "FileNotFoundError",
        }
        pairs = [(DOUBLES, RIGHT + attempt) for attempt in attempts]
        summary = desk.score(pairs, "--run-code", env={"TRIT_API_KEY": "k3y"}, pass_fds=[inherited.fileno()])
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    assert outcomes(summary) == ["failed" if wanted else "passed" for wanted in attempts.values()]
    for reason, wanted in zip(reasons(summary), attempts.values(), strict=True):
        assert wanted in reason


@pytest.mark.parametrize(
    "code", ["while True: pass", pytest.param("__import__('time').sleep(999)", marks=pytest.mark.slow)]
)
def test_code_has_a_limit_on_time(desk, sandbox, code):
    summary = desk.score([({"python": DOUBLES["python"] | {"seconds": 1}}, RIGHT + code)], "--run-code")
    assert reasons(summary) == ["the code ran past its limit of 1 s"]


def test_the_functions_of_quick(desk, sandbox):
    runs = "from itertools import groupby\ndef run_lengths(t):\n    return [(c, len(list(g))) for c, g in groupby(t)]"
    second = "def second_largest(n):\n    return sorted(set(n))[-2] if len(set(n)) > 1 else None"
    for replies, outcome in [
        ((runs, second), "passed"),
        ((runs.replace("groupby(t)", "groupby(sorted(t))"), second.replace("set(n)", "n")), "failed"),
    ]:
        desk.receipt.unlink(missing_ok=True)
        desk.model.say(*["?"] * 8, *replies)
        assert desk.run("quick", "--run-code", "--limit", 10)["groups"]["code"][outcome] == 2


# HumanEval

PROBLEM = {
    "prompt": 'import math\n\n\ndef half(x):\n    """Half of x."""\n',
    "entry_point": "half",
    "canonical_solution": "    return math.ldexp(x, -1) if isinstance(x, float) else x // 2\n",
    "test": "def check(candidate):\n    assert candidate(3.0) == 1.5\n",
}


def humaneval(desk, problem, replies):
    path = write_lines(desk.folder / "problems", [problem | {"task_id": f"Own/{i}"} for i in range(len(replies))])
    path.write_bytes(gzip.compress(path.read_bytes()))
    desk.model.say(*replies)
    return desk.run("humaneval", "--problems", path, "--run-code")


def test_humaneval_takes_the_code_out_of_a_reply(desk, sandbox):
    whole = "def half(x):\n    return math.ldexp(x, -1)\n"
    replies = [PROBLEM["canonical_solution"], whole, f"Use\n```\nhalf(1)\n```\nwith\n```python\n{whole}```\nEnjoy!"]
    replies += ["```python\ndef half(x):\n    return x // 2\n```", "# I give up"]
    assert outcomes(humaneval(desk, PROBLEM, replies)) == ["passed"] * 3 + ["failed"] * 2
    assert PROBLEM["prompt"] in desk.model.requests[0]["messages"][0]["content"]


def test_humaneval_plus_is_held_to_its_further_inputs(desk, sandbox):
    problem = PROBLEM | {"base_input": [[3.0]], "plus_input": [[0.1], [10**30 + 2]], "atol": 0}
    nearly = "    return x / 2 + {} if isinstance(x, float) else x // 2\n"
    summary = humaneval(desk, problem, [nearly.format(1e-8), nearly.format(1e-4), "    return x / 2\n"])
    assert outcomes(summary) == ["passed", "failed", "failed"]
    assert "wrong on plus_input[1]" in reasons(summary)[2]


@pytest.mark.slow
@pytest.mark.parametrize("solved", [True, False])
def test_humanevals_own_solutions_score_164(desk, sandbox, solved):
    path = importlib.resources.files("human_eval") / "data" / "HumanEval.jsonl.gz"
    problems = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    bodies = [p["canonical_solution"] if solved else "    return None\n" for p in problems]
    desk.model.say(*(f"```python\n{p['prompt']}{body}```" for p, body in zip(problems, bodies, strict=True)))
    total = desk.run("humaneval", "--problems", path, "--run-code")["total"]
    assert (total["passed"], total["failed"]) == ((164, 0) if solved else (0, 164))
