"""trit eval: resuming, scoring afresh, and comparing."""

import json
import re
import signal
import subprocess
import threading
from html.parser import HTMLParser

import pytest
from conftest import DATA
from evaluating import outcomes, read_lines, write_lines
from served import PATIENCE

YES = {"expect": {"exact": "yes"}}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_and_retries_no_failure(desk, number):
    asked, release = threading.Event(), threading.Event()

    def stalls_on_the_third(request):
        if len(desk.model.requests) == 3:
            asked.set()
            release.wait(PATIENCE)
        return "yes" if len(desk.model.requests) == 1 else "no"

    desk.model.answer = stalls_on_the_third
    suite = desk.suite(*[YES] * 4)
    words = [desk.trit.path, *map(str, desk.command(suite))]
    with subprocess.Popen(words, env=desk.trit.env, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert asked.wait(PATIENCE)
            assert "another run is writing to it" in desk.trit.refuses(*desk.command(suite))
            process.send_signal(number)
            stderr = process.communicate(timeout=PATIENCE)[1]
        finally:
            process.kill()
            release.set()
    if number == signal.SIGINT:
        assert process.returncode == 1
        assert "trit: interrupted; the same command resumes" in stderr
    with desk.receipt.open("a") as file:
        file.write('{"id":"c2","outc')

    desk.model.answer = lambda request: "yes"
    assert outcomes(desk.run(suite)) == ["passed", "failed", "passed", "passed"]
    assert [request["messages"][0]["content"] for request in desk.model.requests] == ["p0", "p1", "p2", "p2", "p3"]
    before = read_lines(desk.receipt)
    assert "has these results already" in desk.trit(*desk.command(suite)).stderr
    assert (len(desk.model.requests), read_lines(desk.receipt)) == (5, before)


def test_a_slow_reply_is_given_up(desk):
    release = threading.Event()
    desk.model.answer = lambda request: release.wait(PATIENCE) and "yes"
    try:
        assert "raise --timeout" in desk.trit.refuses(*desk.command(desk.suite(YES), "--timeout", 0.3))
    finally:
        release.set()


def test_only_the_same_run_resumes(desk):
    suite = desk.suite(YES, YES)
    assert desk.run(suite, "--limit", 1)["total"]["not run"] == 1
    kept = desk.receipt.read_bytes()

    def refusal(*flags):
        error = desk.trit.refuses(*desk.command(suite, *flags))
        assert (desk.receipt.read_bytes(), len(desk.model.requests)) == (kept, 1)
        return error

    assert "another server or model" in refusal("other-model")
    assert "other request options" in refusal("-n", 9)
    desk.suite(YES, {"expect": {"exact": "no"}})
    assert "another suite" in refusal()
    desk.suite(YES, YES)
    header, record = read_lines(desk.receipt)
    kept = write_lines(desk.receipt, [header | {"binary_sha256": "0" * 64}, record]).read_bytes()
    assert "another build of trit" in refusal()
    for kept in (b"my notes", b"my notes\nand more", suite.read_bytes()):
        desk.receipt.write_bytes(kept)
        assert "line 1: not " in refusal()


def test_scores_are_recomputed_from_the_replies(desk):
    desk.model.say("no", "yes")
    desk.run(desk.suite(YES, YES))
    header, wrong, right = read_lines(desk.receipt)
    kept = write_lines(desk.receipt, [header, wrong | {"outcome": "passed"}, right]).read_bytes()
    done = desk.trit("eval", "score", desk.receipt, "--json")
    assert outcomes(json.loads(done.stdout)) == ["failed", "passed"]
    assert "c0: recorded as passed, but it failed" in done.stderr
    assert desk.receipt.read_bytes() == kept


def test_a_receipt_of_version_1_opens(trit, tmp_path):
    """SmolLM2's run of the quick suite, which docs/quality.md gives as a sample."""
    sample = DATA / "eval" / "receipt-v1.jsonl"
    header, *records = read_lines(sample)
    summary = json.loads(trit("eval", "score", sample, "--json").stdout)
    assert outcomes(summary) == ["skipped" if r["group"] == "code" else r["outcome"] for r in records]
    newer = write_lines(tmp_path / "newer.jsonl", [header | {"trit_receipt": 2}])
    assert "only receipts of version 1" in trit.refuses("eval", "compare", newer)


def test_rates_come_from_the_clock_if_the_server_gives_none(trit, tmp_path):
    usage = {"prompt_tokens": 500, "prompt_tokens_details": {"cached_tokens": 100}, "completion_tokens": 41}
    exchanges = [{"first_token_seconds": t, "last_token_seconds": t + 4, "reply": {"usage": usage}} for t in (1, 2)]
    records = [
        {"id": f"c{i}", "outcome": "timed", "timing": "sample", "exchanges": [e]} for i, e in enumerate(exchanges)
    ]
    table = trit("eval", "compare", write_lines(tmp_path / "r", [{"trit_receipt": 1}, *records])).stdout
    assert re.search(r"prefill, tok/s +\| 300.0 \(200.0 to 400.0\)", table)
    assert re.search(r"first token, ms +\| 1500 \(1000 to 2000\)", table)
    assert re.search(r"decode, tok/s +\| 10.0 \(10.0 to 10.0\)", table)


def two_runs(desk, suite, first, second, *flags):
    for name, replies in [("a", first), ("b", second)]:
        desk.model.say(*replies)
        desk.run(suite, *flags)
        desk.receipt.rename(desk.folder / name)
    return desk.folder / "a", desk.folder / "b"


def test_compare_tells_outputs_apart_where_scores_agree(desk):
    first, second = ["yes", "yes", "no", "yes"], ["yes", "yes\n", "yes", {"reasoning": "hm", "content": "yes"}]
    a, b = two_runs(desk, desk.suite(*[YES] * 4), first, second)
    table = desk.trit("eval", "compare", a, b).stdout
    rows = re.findall(r"\| c\d +\| (\w+) +(\w{12}) \| (\w+) +(\w{12}) \| (\w+)", table)
    assert [(x, y, hash_x == hash_y, likeness) for x, hash_x, y, hash_y, likeness in rows] == [
        ("passed", "passed", True, "same"),
        ("passed", "passed", False, "differs"),
        ("failed", "passed", False, "differs"),
        ("passed", "passed", False, "differs"),
    ]
    assert re.search(r"\| score +\| 3/4 \(75.0%\) +\| 4/4 ", table)
    assert "identical in 1 of the 4 cases" in table
    assert len({run["output_sha256"] for run in json.loads(desk.trit("eval", "compare", a, b, "--json").stdout)}) == 2

    assert "would overwrite" in desk.trit.refuses("eval", "compare", a, b, "--html", b, status=2)
    page = desk.folder / "index.html"
    page.write_text("<!doctype html>\n<title>Mine</title>")
    assert "--force" in desk.trit("eval", "compare", a, b, "--html", page, status=1).stderr
    assert "Mine" in page.read_text()
    for flags in (["--force"], []):
        desk.trit("eval", "compare", a, b, "--html", page, *flags)
    desk.model.say("yes")
    desk.run(desk.suite(YES))
    assert "another suite" in desk.trit.refuses("eval", "compare", a, desk.receipt)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def test_the_page_stands_alone_and_keeps_text_as_text(desk):
    nasty = "</pre><script>alert('&amp;')</script>\"><a href=x onclick=y>"
    case = {"id": nasty, "group": nasty, "prompt": nasty, "expect": {"exact": nasty}, "images": ["data:image/" + nasty]}
    wrong = {"reasoning": nasty, "calls": [{"name": nasty, "arguments": nasty}]}
    a, b = two_runs(
        desk, desk.suite(case), ["A said " + nasty], [wrong], nasty, "--request", json.dumps({nasty: nasty})
    )
    desk.trit("eval", "compare", a, b, "--html", desk.folder / "report.html")
    page = Page((desk.folder / "report.html").read_text())
    assert not page.tags & {"script", "a", "link", "iframe"}
    assert {name for name, _ in page.attributes} <= {"lang", "charset", "http-equiv", "name", "content"} | {
        *("class", "style", "alt", "src")
    }
    assert {value for name, value in page.attributes if name == "src"} == {"data:image/" + nasty}
    assert "A said " + nasty in page.text
    assert not re.search(r"url\(|@import", page.text)
