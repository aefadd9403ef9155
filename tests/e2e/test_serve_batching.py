"""`trit serve` with many replies at once, and with speculation: neither changes a byte."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from clients import PATHS, ask, with_clients, write_puppet, write_thinker
from served import RUNNING, read_reply, until

MIB = 1 << 20
KV_PER_TOKEN = 2 * 64 * 2  # of one of a thinker's attention layers
LETTER_A = "64"


@pytest.fixture(scope="module", params=[pytest.param("qwen3", marks=pytest.mark.release), "qwen35"])
def model(request, tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("batching") / "model.gguf", request.param)


@pytest.fixture(scope="module")
def server(serve_module, model):
    return with_clients(serve_module(model, "--timeout", 600))


@pytest.fixture(scope="module")
def plain(serve_module, model):
    """One reply at a time, with no speculation."""
    return with_clients(serve_module(model, "-np", 1, "--spec", "off"))


def story(seed, tokens):
    return {"prompt": f"{seed}. Once", "seed": seed, "n_predict": tokens, "ignore_eos": True, "n_probs": 1}


def told(reply):
    return reply["content"], reply["completion_probabilities"]


def test_streams_together_say_what_they_say_alone(server, plain):
    def talk(target, i):
        fields = {"seed": i, "limit": 30, "ignore_eos": True, "think": True, "cache_prompt": target is server}
        return ask(target, list(PATHS)[i % 3], "A shared opening, and then the number " + str(i), **fields)

    alone = [talk(plain, i) for i in range(6)]
    before = server.metrics()
    # A long prompt is in every pass, however the system schedules the threads.
    long = server.send("POST", "/completion", {"prompt": [6] * 32000})
    with ThreadPoolExecutor(6) as pool, contextlib.closing(long):
        together = list(pool.map(lambda i: talk(server, i), range(6)))
    assert together == alone
    assert len({answer.reasoning for answer in together}) == 6
    passes, requests = (
        server.metrics()[name] - before[name] for name in ("trit:passes_total", "trit:pass_requests_total")
    )
    assert requests > passes


def test_a_prefix_that_many_want_is_computed_once(serve, model):
    server = serve(model, "-np", 1, "--timeout", 600)
    with ThreadPoolExecutor(1) as pool:
        with server.stalled():
            bodies = [{"prompt": [7] * 200 + [10 + i] * 20, "n_predict": 1} for i in range(4)]
            replies = pool.submit(server.ask_at_once, "/completion", bodies)
            server.wait_for_metric("vllm:num_requests_waiting", 4)
        assert sorted(reply.json["tokens_cached"] for reply in replies.result()) == [0, 200, 200, 200]


def test_a_long_prompt_does_not_freeze_another_reply(server):
    def decoded():
        return {slot["n_prompt_tokens"]: slot["n_decoded"] for slot in server.get("/slots").json}

    server.wait_for_metric(RUNNING, 0)
    with contextlib.ExitStack() as stack:
        for body in ({"prompt": [9] * 32000}, {"prompt": [8], "ignore_eos": True, "n": 16}):
            stack.callback(server.send("POST", "/completion", body).close)
            until(lambda body=body: len(body["prompt"]) in decoded())
        until(lambda: decoded()[1] >= 20)
        assert decoded()[32000] == 0
    server.wait_for_metric(RUNNING, 0)


def test_those_who_stall_or_leave_do_not_touch_the_others(server, plain):
    with server.stalled(n_predict=600) as slow:
        leavers = [server.send("POST", "/completion", story(seed, 30000) | {"n_probs": 0}) for seed in (1, 2)]
        server.wait_for_metric(RUNNING, 3)
        with contextlib.closing(server.send("POST", "/completion", story(1, 100))) as stayer:
            leavers[0].close()
            reply = json.load(stayer.getresponse())
        leavers[1].close()
        server.wait_for_metric(RUNNING, 1)
        assert told(reply) == told(plain.ask("/completion", **story(1, 100)))
        assert "".join(event["content"] for event in read_reply(slow).events) == "a" * 600


def test_replies_that_outgrow_the_memory_together_take_turns(serve, model, plain):
    idle = serve(model, "--no-warmup")
    with idle.stalled():
        one = next(slot["memory_bytes"] for slot in idle.get("/slots").json if slot["is_processing"])
    idle.wait_for_metric(RUNNING, 0)
    metrics = idle.metrics()
    limit = metrics["trit:memory_used_bytes"] - metrics["trit:cache_bytes"] + one + 320 * 2 * KV_PER_TOKEN
    server = serve(model, "--memory-limit", limit / MIB)
    bodies = [story(seed, 300) for seed in range(6)]
    replies = server.ask_at_once("/completion", bodies)
    assert [told(reply.json) for reply in replies] == [told(plain.ask("/completion", **body)) for body in bodies]
    metrics = server.metrics()
    assert metrics["trit:set_aside_total"] > 0 and metrics["trit:memory_used_bytes"] <= limit + 1


# Speculation


@pytest.fixture(scope="module")
def drafting(serve_module, model):
    return serve_module(model, "--spec", "ngram", "--draft-min", 6)


def chat(server, **body):
    """The choices and the tokens that they took, and the drafts that were accepted."""
    reply = server.ask("/v1/chat/completions", messages=[{"role": "user", "content": "Hi"}], seed=1, **body)
    return (reply["choices"], reply["usage"]["completion_tokens"]), reply["timings"]["draft_n_accepted"]


REPEATING = {"logit_bias": {LETTER_A: 1000}, "ignore_eos": True, "logprobs": True}
LIST = {"type": "array", "items": {"const": "tick tock"}, "minItems": 9, "maxItems": 9}
CUTS = {
    "token limit": [REPEATING | {"max_tokens": 60 + i, "n": 2} for i in range(4)],
    "thinking budget": [REPEATING | {"max_tokens": 150, "thinking_budget": 40 + i} for i in range(4)],
    "stop string": [REPEATING | {"max_tokens": 150, "think": False, "stop": "a" * (40 + i)} for i in range(4)],
    "schema": [{"think": False, "json_schema": LIST, "temperature": t, "max_tokens": 400} for t in (0, 1)],
}


@pytest.mark.parametrize("cut", CUTS)
def test_a_reply_may_end_within_a_draft(drafting, plain, cut):
    accepted = 0
    for body in CUTS[cut]:
        outcome, count = chat(drafting, **body)
        assert chat(plain, **body) == (outcome, 0)
        accepted += count
    assert accepted > 0


def test_a_request_limits_its_drafts_and_is_told_of_them(serve, tmp_path):
    said = "Pack my box with five dozen liquor jugs, then STOP and wait until a quick brown fox jumps over."
    server = serve(write_puppet(tmp_path / "puppet.gguf", "smollm2", said), "--spec", "ngram", "--draft-min", 6)
    quoted = server.ask("/completion", prompt="?", return_tokens=True)["tokens"][:-1]
    mark = server.metrics()
    reply = server.ask("/completion", prompt=[*quoted, "?"], stop=" STOP")
    drafted, accepted = reply["timings"]["draft_n"], reply["timings"]["draft_n_accepted"]
    assert reply["content"] == said.split(" STOP")[0] and 0 < accepted <= drafted
    server.wait_for_log(rf"; drafts {drafted} \({accepted} accepted, \d+%\); stop string")
    for name, count in (("trit:draft_tokens_total", drafted), ("trit:draft_tokens_accepted_total", accepted)):
        assert server.metrics()[name] - mark[name] == count
    assert all(slot["speculative"] for slot in server.get("/slots").json)

    for off in ({"speculative.n_max": 0}, {"speculative": {"n_max": 0}}):
        reply = server.ask("/completion", prompt=[*quoted, "?"], **off)
        assert (reply["content"], reply["timings"]["draft_n"]) == (said, 0)
    mark = server.metrics()["trit:draft_rounds_total"]
    reply = server.ask("/completion", prompt=[*quoted, "?"], speculative={"n_max": 1})
    assert reply["timings"]["draft_n"] == server.metrics()["trit:draft_rounds_total"] - mark
