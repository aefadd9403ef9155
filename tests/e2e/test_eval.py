"""trit eval: scorers, suite files, the built-in suites, and what servers do."""

import base64
import gzip
import hashlib
import json
import os
import re
import subprocess
import sys

import jsonschema
import pytest
from conftest import ROOT, TOOLS
from evaluating import outcomes, read_lines, reasons, write_lines
from fake_model import call, events

ASSETS = ROOT / "src" / "tools" / "eval" / "assets"
YES = {"expect": {"exact": "yes"}}


def f(**arguments):
    return {"name": "f", "arguments": arguments}


# Scorers: an expectation, replies that are right, and replies that are wrong.
SCORERS = [
    ({"exact": "Paris"}, ["Paris", " Paris\r\n"], ["paris", "Paris.", "It is Paris", "", "Paris\0", [call("f")]]),
    ({"exact": ["1", "één"]}, ["1", "één"], ["11", {"reasoning": "1"}]),
    ({"contains": ["cat", "dog"]}, ["a dog, a cat"], ["a cat", "a Dog, a cat"]),
    ({"regex": r"^\d{2}é$"}, ["42é\n"], ["142é", "42e"]),
    ({"contains": "a", "regex": "b"}, ["ab"], ["a", "b"]),
    (
        {"json": {"n": 2, "v": [True, None]}},
        ['{"v": [true, null], "n": 2.0}'],
        ['{"n": "2", "v": [true, null]}', '{"n": 2, "v": [1, null]}', '{"n": 2, "v": [true]}', '{"n": 2}']
        + [
            '{"n": 2, "v": [true, null], "x": 0}',
            '{"n": 2, "v": [true, null]}.',
            '{"n": 1, "n": 2, "v": [true, null]}',
        ],
    ),
    ({"json": 0.1 + 0.2}, ["0.30000000000000004"], ["0.3"]),
    ({"calls": []}, ["no need"], [[call("f")], " "]),
    (
        {"calls": [f(n=1) | {"optional": {"unit": "c"}}]},
        [[call("f", n=1)], [call("f", unit="c", n=1.0)]],
        [[call("g", n=1)], [call("f", n="1")], [call("f", n=True)], [call("f")], [call("f", n=1, unit="k")]]
        + [[call("f", n=1, x=1)], [call("f", n=1)] * 2, [{"name": "f", "arguments": '{"n": 1'}], 'f({"n": 1})'],
    ),
    ({"calls": [f(n=1), f(n=2)]}, [[call("f", n=2), call("f", n=1)]], [[call("f", n=1)] * 2, [call("f", n=1)]]),
    ({"calls": [f() | {"optional": {"n": 1}}, f()]}, [[call("f"), call("f", n=1)]], [[call("f", n=1)] * 2]),
    ({"calls": [{"name": "f"}]}, [[{"name": "f", "arguments": ""}]], [[{"name": "f", "arguments": "[]"}]]),
]


def test_each_scorer_passes_right_answers_and_fails_wrong_ones(desk):
    rows = [
        (expect, reply, outcome)
        for expect, right, wrong in SCORERS
        for replies, outcome in [(right, "passed"), (wrong, "failed")]
        for reply in replies
    ]
    summary = desk.score([row[:2] for row in rows])
    assert [(*row[:2], outcome) for row, outcome in zip(rows, outcomes(summary), strict=True)] == rows
    again = desk.trit("eval", "score", desk.receipt, "--json")
    assert json.loads(again.stdout) == summary
    assert f"scored {len(rows)} cases afresh; 0 changed" in again.stderr


def test_one_outer_fence_fails_but_is_counted_apart(desk):
    replies = ["```json\n[1]\n```", "```\r\n[1]\r\n```\n", "```\n[2]\n```", "Here:\n```\n[1]\n```", "```\n[1]"]
    replies += ["```\n[1]\n```\nDone.", "```\n```\n[1]\n```\n```", "[1]"]
    summary = desk.score([({"json": [1]}, reply) for reply in replies])
    assert outcomes(summary) == ["failed"] * 7 + ["passed"]
    assert [result["passes_unfenced"] for result in summary["results"].values()] == [True] * 2 + [False] * 6
    table = desk.trit("eval", "compare", desk.receipt).stdout
    assert re.search(r"\| score +\| 1/8 \(12.5%\)", table)
    assert re.search(r"\| without fences \(diagnostic\) +\| 3/8 ", table)


def test_turns_get_the_results_of_their_calls_and_end_at_a_failure(desk):
    calls = [f(n=1) | {"result": {"is": 0.1}}, f(n=2) | {"result": "two"}]
    turns = [{"prompt": "go", "expect": {"calls": calls}}, YES, {"prompt": "more"} | YES]
    case = {"system": "be brief", "tools": [{"type": "function", "function": {"name": "f"}}], "turns": turns}
    both = [call("f", n=2), call("f", n=1)]
    desk.model.say(both, "yes", "yes", both, {"content": "no", "finish_reason": "length"})
    summary = desk.run(desk.suite(case, case))
    assert reasons(summary) == ["", "turn 2: cut off; expected 'yes', got 'no'"]
    assert len(desk.model.requests) == 5
    made = [{"id": f"id-{i}", "type": "function", "function": c} for i, c in enumerate(both)]
    assert desk.model.requests[2]["messages"] == [
        {"role": "system", "content": "be brief"},
        {"role": "user", "content": "go"},
        {"role": "assistant", "content": "", "tool_calls": made},
        {"role": "tool", "tool_call_id": "id-0", "content": "two"},
        {"role": "tool", "tool_call_id": "id-1", "content": '{"is":0.1}'},
        {"role": "assistant", "content": "yes"},
        {"role": "user", "content": "more"},
    ]
    kept = [exchange["request"] for record in read_lines(desk.receipt)[1:] for exchange in record["exchanges"]]
    assert kept == desk.model.requests


def test_options_override_the_suite_and_the_suite_the_defaults(desk):
    suite = desk.suite(YES | {"request": {"max_tokens": 5, "top_p": 0.9, "stop": "x"}})
    desk.run(suite, "named", "-n", 7, "--think", "low", "--request", '{"seed": null, "stop": "y"}')
    assert desk.model.requests == [
        {"model": "named", "messages": [{"role": "user", "content": "p0"}], "max_tokens": 7, "top_p": 0.9, "stop": "y"}
        | {"temperature": 0, "presence_penalty": 0, "stream": True, "stream_options": {"include_usage": True}}
        | {"reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": True}}
    ]


# Suite files


def test_saved_variants_are_one_suite(desk):
    suite = desk.suite(YES, YES | {"prompt": "naïve"})
    plain, printed = suite.read_bytes(), desk.trit("eval", "print", suite).stdout
    windows = b"\xef\xbb\xbf" + plain.replace(b"\n", b"\r\n")
    for data in (windows, b"\n" + plain.replace(b"\n", b"\n \t\n\n"), plain.rstrip(), gzip.compress(windows)):
        suite.write_bytes(data)
        assert desk.trit("eval", "print", suite).stdout == printed
    suite.write_text(printed)
    assert desk.run(suite)["suite_sha256"] == hashlib.sha256(printed.encode()).hexdigest()


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"id": "b",}', "not valid JSON"),
        ("[1]", "not a JSON object"),
        ({"id": "a"}, 'the id "a" is taken'),
        ({"id": 2}, '"id" must be a string'),
        ({"expect": None}, 'needs either "expect" or "timing"'),
        ({"prompt": None}, 'needs a "prompt"'),
        ({"expect": {}}, '"expect" is empty'),
        ({"expect": {"exact": "x", "containz": "y"}}, 'has no field "containz", only exact, contains'),
        ({"expect": {"contains": []}}, "not empty"),
        ({"expect": {"regex": "("}}, "missing closing parenthesis"),
        ({"expect": {"python": {}}}, 'needs "tests"'),
        ({"expect": {"calls": [{"name": "f"}]}}, "not among its tools"),
        ({"tools": ["f"]}, 'the header has no tool "f"'),
        ({"turns": []}, '"prompt" belongs inside "turns"'),
        ({"images": ["absent.png"]}, "absent.png: no such file"),
        ({"images": ["suite.jsonl"]}, "not a JPEG, PNG, WebP or GIF"),
        ({"trit_suite": 1}, "only the first line"),
    ],
)
def test_a_bad_line_is_reported_by_number(trit, tmp_path, line, complaint):
    good = {"id": "a", "prompt": "p"} | YES
    if isinstance(line, dict):
        line = json.dumps({k: v for k, v in (good | {"id": "b"} | line).items() if v is not None})
    (tmp_path / "suite.jsonl").write_text(f"{json.dumps(good)}\r\n\r\n{line}\r\n")
    error = trit.refuses("eval", "print", "suite.jsonl", cwd=tmp_path)
    assert error.startswith("trit: suite.jsonl: line 3: ")
    assert complaint in error


def test_files_that_are_no_suite(trit, tmp_path):
    for data, complaint in [
        (b"\n", "has no cases"),
        ("\n[]".encode("utf-16"), "line 2: not a JSON object"),
        ("{}".encode("utf-32"), "UTF-32; save it as UTF-8"),
        (b'{"trit_suite": 2}', "only suites of version 1"),
        (gzip.compress(b"\n" * 999)[:-6], "damaged or cut short"),
    ]:
        (tmp_path / "s").write_bytes(data)
        assert complaint in trit.refuses("eval", "print", tmp_path / "s")
    assert "no such suite; name a file, or quick" in trit.refuses("eval", "quik", "m")


def test_the_manuals_example_is_a_suite(desk):
    (example,) = re.findall(r"```jsonl\n(.*?)```", (ROOT / "docs" / "quality.md").read_text(), re.S)
    (desk.folder / "mine.jsonl").write_text(example)
    desk.model.say("Paris", [call("get_time", city="Oslo")], "It is 14:05.")
    assert outcomes(desk.run(desk.folder / "mine.jsonl")) == ["passed", "passed"]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("", "name a suite"),
        ("quick", "name a MODEL"),
        ("quick a b", "b: one argument too many"),
        ("quick m --depths 5", "--depths: is for the needle suite"),
        ("quick m --request [1]", "--request: not a JSON object"),
        ("humaneval m", "needs --problems"),
        ("compare", "1 to 6 receipts"),
        ("quick --url {url} -ctk q8_0", "--cache-type-k: is for a local model"),
        ("quick --url 127.0.0.1:{port}", "not an http:// or https://"),
        ("quick --url http://me:hunter2@127.0.0.1:{port}", "has a user, a password or a query"),
        ("quick --url {url} --api-key hunter2\n", "a character that a header cannot hold"),
    ],
)
def test_wrong_usage(desk, line, complaint):
    words = filter(None, line.format(url=desk.model.url, port=desk.model.server_port).split(" "))
    error = desk.trit.refuses("eval", *words, status=2, cwd=desk.folder)
    assert complaint in error
    assert "hunter2" not in error
    assert not list(desk.folder.iterdir())


# The built-in suites

QUICK = ["1991", "C7", "318", "18:30", "Flex", "UNKNOWN", "9", '{"order": 7731, "quantity": 4, "paid": false}']
QUICK += ['{"heading": "HARBOR 58", "circles": 3}', "16.45", "June", "The last ferry leaves from pier 26 at noon"]
QUICK += [str(47 * 23 - 158), "S"]


def test_quick_shows_its_images_and_runs_no_code_unasked(desk):
    desk.model.say(*QUICK)
    summary = desk.run("quick")
    assert outcomes(summary) == ["passed"] * 8 + ["skipped"] * 2 + ["passed"] * 6
    assert "--run-code" in reasons(summary)[8]
    urls = [request["messages"][0]["content"][0]["image_url"]["url"] for request in desk.model.requests[8:12]]
    images = [(ASSETS / f"{name}.png").read_bytes() for name in ("shapes", "receipt", "chart", "text")]
    assert urls == ["data:image/png;base64," + base64.b64encode(image).decode() for image in images]


@pytest.mark.parametrize("tells", [True, False])
def test_a_model_without_vision_has_the_images_skipped(desk, tells):
    desk.model.props = {"modalities": {"vision": False}} if tells else None
    refusal = 500, json.dumps({"error": {"message": "image input is not supported"}})
    desk.model.answer = lambda r: "?" if tells or isinstance(r["messages"][0]["content"], str) else refusal
    summary = desk.run("quick")
    assert (summary["groups"]["images"]["skipped"], summary["total"]["failed"]) == (4, 10)
    assert "the model takes no images" in summary["results"]["chart"]["reason"]


def test_tools_can_be_passed_and_its_calls_fit_their_schemas(desk):
    cases = [json.loads(line) for line in desk.trit("eval", "print", "tools").stdout.splitlines()[1:]]
    assert len(cases) >= 30
    texts = {"use-result": "27 C", "combine-results": "By 13.", "sum": "42", "already-known": "Quito."}
    texts |= {"ask-first": "How many?", "about-a-tool": "It deletes a file.", "give-up": "It has shipped."}
    replies = []
    for case in cases:
        schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case["tools"]}
        for expect in (turn["expect"] for turn in case["turns"]):
            for c in expect["calls"]:
                jsonschema.validate(c["arguments"], schemas[c["name"]] | {"additionalProperties": False})
            calls = [call(c["name"], **c["arguments"]) for c in reversed(expect["calls"])]
            replies.append(calls or texts.get(case["id"], expect.get("contains", "Very well.")))
    desk.model.say(*replies)
    assert desk.run("tools")["total"]["passed"] == len(cases)

    desk.receipt.unlink()
    desk.model.answer = lambda request: "I cannot say."
    results = desk.run("tools")["results"]
    assert [name for name, result in results.items() if result["outcome"] == "passed"] == ["thanks", "no-such-tool"]


def test_needle_lies_at_its_depth(desk):
    def forgets_the_start(request):
        text = request["messages"][0]["content"]
        if len(text) > 20000:
            return 400, json.dumps({"error": {"message": "the request exceeds the available context size"}})
        return " or ".join(re.findall(r"\d+", text[len(text) // 4 :])) or "I do not know."

    desk.model.answer = forgets_the_start
    summary = desk.run("needle", "--lengths", "2000,9000", "--depths", "0,50,100,50")
    assert outcomes(summary) == ["failed", "passed", "passed"] + ["skipped"] * 3
    for request, depth in zip(desk.model.requests, (0, 0.5, 1), strict=False):
        text = request["messages"][0]["content"]
        assert re.search(r"\d", text).start() / len(text) == pytest.approx(depth, abs=0.02)
        assert 1850 < len(re.findall(r"\w+|\S", text)) < 2000


def timed(prefill, decode):
    return {"content": "words", "timings": {"prompt_per_second": prefill, "predicted_per_second": decode}}


def test_throughput_discards_its_warm_up_and_repeats_it_on_resuming(desk):
    desk.model.say(timed(1, 1), timed(300, 20), timed(2, 2), timed(100, 50), timed(140, 10), *[timed(7, 7)] * 4)
    desk.run("throughput", "-r", 3, "--limit", 2)
    groups = desk.run("throughput", "-r", 3)["groups"]
    assert groups["text"]["prefill_tokens_per_second"] == {"median": 140, "min": 100, "max": 300, "samples": 3}
    assert groups["text"]["decode_tokens_per_second"] == {"median": 20, "min": 10, "max": 50, "samples": 3}
    assert groups["image"]["first_token_ms"]["samples"] == 3
    assert len({request["messages"][0]["content"][0]["image_url"]["url"] for request in desk.model.requests[5:]}) == 4
    assert all(request["ignore_eos"] and not request["cache_prompt"] for request in desk.model.requests)


@pytest.mark.slow
def test_throughput_warns_of_a_busy_machine(desk):
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(1 + os.cpu_count() // 8)]
    try:
        done = desk.trit(*desk.command("throughput", "-r", 1))
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert "warning: " in done.stderr
    assert "the machine was busy" in done.stderr


# Servers


def test_what_is_no_whole_reply_is_an_error_and_not_a_score(desk):
    piece = {"choices": [{"delta": {"content": "yes"}}]}
    message = {"choices": [{"message": {"content": "yes"}, "finish_reason": "stop"}]}
    desk.model.say(
        (200, events([piece])),
        (200, events([piece, {"error": {"message": "it broke"}}]) + "data: [DONE]\n\n"),
        (200, "<html>a portal</html>"),
        (200, ""),
        (500, '{"error": "no luck"}'),
        (200, json.dumps(message, indent=2)),
    )
    suite = desk.suite(*[YES] * 6)
    why = ["200: the reply broke off", "200: it broke", "200: <html>a portal</html>", "200: the reply is empty"]
    assert reasons(desk.run(suite, status=1)) == [f"HTTP {text}" for text in [*why, "500: no luck"]] + [""]
    desk.model.say(*["yes"] * 5)
    assert outcomes(desk.run(suite)) == ["passed"] * 6


def test_the_key_of_ones_own_server_is_not_sent(desk):
    desk.model.say("yes")
    desk.trit(*desk.command(desk.suite(YES)), env={"TRIT_API_KEY": "mine"})
    assert desk.model.requests and desk.model.authorization is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_suites_as_people_save_them(trit, tmp_path, encoding):
    cases = [{"id": name, "prompt": "é?", "expect": {"exact": "yes"}} for name in "ab"]
    clean, saved = tmp_path / "a.jsonl", tmp_path / "saved" / "a.jsonl"
    saved.parent.mkdir()
    lines = [json.dumps(case, ensure_ascii=False) for case in cases]
    clean.write_text("\n".join(lines))
    saved.write_bytes("\r\n \r\n".join(["", *lines, ""]).encode(encoding))
    assert trit("eval", "print", saved).stdout == trit("eval", "print", clean).stdout
    for text in json.dumps(cases), json.dumps(cases, indent=2), json.dumps(cases[0], indent=2):
        saved.write_bytes(text.encode(encoding))
        assert "one object a line" in trit.refuses("eval", "print", saved)


def test_the_key_is_sent_and_never_kept(desk):
    key, suite = "sk-0123456789", desk.suite(YES, YES, YES)
    desk.model.say("yes", (400, f"bad request from {key}"), (401, json.dumps({"error": f"{key} is wrong"})))
    file = desk.receipt.with_name("key.txt")
    file.write_text(f"\ufeff{key}\r\n")
    error = desk.trit.refuses(*desk.command(suite), "--api-key-file", file)
    assert "refuses access (HTTP 401); check --api-key" in error
    assert desk.model.authorization == f"Bearer {key}"
    assert key not in desk.receipt.read_text() + error
    assert "bad request from [key]" in desk.receipt.read_text()


def test_a_redirect_stops_the_run(desk):
    suite = desk.suite(YES, YES)
    desk.model.say((307, ""))
    assert "HTTP 307" in desk.trit.refuses(*desk.command(suite))
    assert len(desk.model.requests) == 1


def test_a_local_model_is_served_with_the_engine_options(trit, tmp_path, serve):
    template, model, scratch = tmp_path / "template.jinja", tmp_path / "puppet.gguf", tmp_path / "scratch"
    template.write_text("{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}<|im_start|>assistant\n{{ '' }}")
    subprocess.run([sys.executable, TOOLS / "puppet.py", model, template, "yes"], check=True)
    cases = [
        YES,
        {"expect": {"exact": "no"}},
        YES | {"prompt": "x" * 300},
        YES | {"images": [str(ASSETS / "text.png")]},
    ]
    suite = write_lines(tmp_path / "s.jsonl", [{"id": f"c{i}", "prompt": "p"} | c for i, c in enumerate(cases)])
    scratch.mkdir()
    words = "eval", suite, model, "-c", 128, "-t", 1, "--json"
    local = json.loads(trit(*words, cwd=tmp_path, env={"TMPDIR": scratch}).stdout)
    assert outcomes(local) == ["passed", "failed", "skipped", "skipped"]
    assert "context" in reasons(local)[2]
    assert local["engine"] == {"threads": 1, "ctx-size": 128}
    assert re.fullmatch(r"s-puppet-[0-9a-f]{8}\.jsonl", local["receipt"])
    for key, path in [("model_sha256", model), ("binary_sha256", trit.path)]:
        with open(path, "rb") as file:
            assert local[key] == hashlib.file_digest(file, "sha256").hexdigest()
    assert not list(scratch.iterdir())

    server = serve(model, "-c", 128)
    remote = json.loads(trit("eval", suite, "--url", server.url, "--json", cwd=tmp_path).stdout)
    assert (outcomes(remote), remote["output_sha256"]) == (outcomes(local), local["output_sha256"])

    model.write_bytes(model.read_bytes()[:-1] + b"\1")
    assert "another model" in trit.refuses(*words, "-o", local["receipt"], cwd=tmp_path)
    model.write_bytes(b"no model")
    assert "puppet.gguf" in trit.refuses(*words, "-o", "new.jsonl", cwd=tmp_path)
    assert not (tmp_path / "new.jsonl").exists()


def test_images_reach_a_real_tower_which_counts_by_its_content(trit, fixtures, serve, tmp_path):
    model, tower = fixtures / "vision" / "model-PQ2_0.gguf", fixtures / "vision" / "mmproj-F16.gguf"
    engine = model, "--mmproj", tower, "--image-max-tokens", 64, "-t", 1
    suite, printed = tmp_path / "images.jsonl", trit("eval", "print", "throughput", "-r", 1).stdout
    suite.write_text("\n".join(printed.splitlines()[-2:]))

    trit("eval", suite, "--url", serve(*engine).url, "-n", 8, "-o", tmp_path / "served")
    timings = read_lines(tmp_path / "served")[-1]["exchanges"][0]["reply"]["timings"]
    assert (timings["cache_n"], timings["predicted_n"]) == (0, 8)
    assert timings["prompt_n"] > 64

    local = json.loads(trit("eval", suite, *engine, "-n", 8, "--json", cwd=tmp_path).stdout)
    assert local["engine"]["mmproj_sha256"] == hashlib.sha256(tower.read_bytes()).hexdigest()
    assert outcomes(local) == ["timed"] * 2


@pytest.mark.slow
def test_smollm2_finds_a_needle(trit, smollm2, tmp_path):
    words = "eval", "needle", smollm2, "--lengths", 512, "--depths", 50, "-n", 32, "-c", 512, "--json"
    summary = json.loads(trit(*words, cwd=tmp_path).stdout)
    assert outcomes(summary) == ["passed"]
    names = sorted(path.name for path in smollm2.iterdir() if path.suffix in (".safetensors", ".json", ".jinja"))
    listing = subprocess.run(["sha256sum", *names], cwd=smollm2, capture_output=True, check=True).stdout
    assert summary["model_sha256"] == hashlib.sha256(listing).hexdigest()
