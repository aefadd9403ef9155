"""Three replicas behind each real router of deploy/. The model is a random-weight hybrid."""

import contextlib
import http.client
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from clients import PATHS, ask, body_for, json_call, with_clients, write_puppet, write_thinker
from routers import DEPLOY, Gateway, HAProxy
from served import RUNNING, until

CHAT, REPLIES = PATHS["chat"], "trit:replies_total"
ENDLESS = {"ignore_eos": True, "max_tokens": 30000, "n": 10}
FLAGS = ("--timeout", 600, "--reasoning", "off", "--temp", 0)
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_thinker(tmp_path_factory.mktemp("replicas") / "thinker.gguf", "qwen35")


@pytest.fixture
def replicas(serve, model):
    return [serve(model, *FLAGS) for _ in range(3)]


@pytest.fixture
def stack(serve):
    """Closes before the servers stop, for they would wait for its streams."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(params=[Gateway, HAProxy])
def route(request, stack, tmp_path):
    return lambda replicas, **options: request.param(stack, replicas, tmp_path, **options)


def prose(seed, size):
    return "".join(random.Random(seed).choices("abcdefghijklmnop    ", k=size))


def conversations(count):
    system = {"role": "system", "content": "You tend trees."}
    return [[system, {"role": "user", "content": prose(i, 200)}] for i in range(count)]


def query(text, system=(), parts=False):
    return {"messages": [*system, {"role": "user", "content": [{"type": "text", "text": text}] if parts else text}]}


def total(replicas, metric):
    return [replica.metrics()[metric] for replica in replicas]


def start_endless(stack, endpoint, messages):
    """A reply that has begun to arrive, and would take minutes to end."""
    connection = endpoint.send("POST", CHAT, {"messages": messages, "stream": True} | ENDLESS)
    stack.callback(connection.close)
    response = stack.enter_context(connection.getresponse())
    assert response.status == 200
    while not re.search(rb'"content":\s*"[^"]', line := response.readline()):
        assert line
    return response


def begin(endpoint, replicas, talks):
    """The first turns overlap, as they do on a busy service, and their users stop the replies."""
    with contextlib.ExitStack() as stack:
        for messages in talks:
            start_endless(stack, endpoint, messages)
    until(lambda: sum(total(replicas, REPLIES)) == len(talks))
    for messages in talks:
        messages.append({"role": "assistant", "content": "Well"})


def go_on(endpoint, talks):
    """One more turn of each, all at once and every other one streamed. Gives the replies' usage."""

    def turn(i):
        messages, stream = talks[i], (i + len(talks[i]) // 2) % 2 == 0
        messages.append({"role": "user", "content": prose(f"{i} {len(messages)}", 100)})
        reply = endpoint.post(CHAT, {"messages": messages, "max_tokens": 8, "stream": stream})
        assert reply.status == 200, reply.text
        if stream:
            assert reply.text.endswith("data: [DONE]\n\n")
            text = "".join(event["choices"][0]["delta"].get("content") or "" for event in reply.events)
        else:
            text = reply.json["choices"][0]["message"]["content"]
        messages.append({"role": "assistant", "content": text})
        return (reply.events[-1] if stream else reply.json)["usage"]

    with ThreadPoolExecutor(len(talks)) as pool:
        return list(pool.map(turn, range(len(talks))))


def hit_rate(endpoint, replicas, count, turns):
    """Reused over prompt tokens, as the servers counted them, and the conversations that came of it."""
    talks = conversations(count)
    begin(endpoint, replicas, talks)
    for _ in range(turns - 1):
        go_on(endpoint, talks)
    reused = sum(total(replicas, "trit:prompt_tokens_cached_total"))
    return reused / (reused + sum(total(replicas, "llamacpp:prompt_tokens_total"))), talks


@pytest.mark.parametrize(
    ("count", "turns", "round_robin"),
    [(4, 3, False), pytest.param(7, 8, False, marks=slow), pytest.param(7, 8, True, marks=slow)],
)
def test_conversations_keep_their_hit_rate(serve, model, replicas, route, count, turns, round_robin):
    single, router = serve(model, *FLAGS), route(replicas, round_robin=round_robin)
    assert router.listeners() == {"0100007F"}
    alone, said_alone = hit_rate(single, [single], count, turns)
    routed, said_routed = hit_rate(router, replicas, count, turns)
    print(f"hit rate {routed:.1%}, and {alone:.1%} on one server; replies {total(replicas, REPLIES)}")
    assert said_routed == said_alone and alone > 0.4
    assert min(total(replicas, REPLIES)) >= turns  # to send all to one replica would also keep the rate
    assert (routed >= 0.9 * alone) != round_robin


def is_warm(usage):
    return usage["prompt_tokens_details"]["cached_tokens"] > 300


def read_events(response, count):
    while count:
        line = response.readline()
        assert line and b'"error"' not in line
        count -= line.startswith(b"data: {")


@pytest.mark.parametrize("returns", [False, pytest.param(True, marks=slow)])
def test_a_killed_replica_fails_only_its_requests_in_flight(serve, model, replicas, route, stack, returns):
    router, talks = route(replicas), conversations(3)
    streams = {}
    for messages in talks:
        response = start_endless(stack, router, messages)
        (chosen,) = (replica for replica in replicas if replica not in streams and replica.metrics()[RUNNING])
        streams[chosen] = response
        messages.append({"role": "assistant", "content": "Well"})

    victim, *others = replicas
    victim.kill()
    go_on(router, talks)  # before any check has noticed, and one of them belongs to the victim
    with pytest.raises((http.client.IncompleteRead, ConnectionError)):
        streams[victim].read()
    assert total(others, RUNNING) == [1, 1]
    for replica in others:
        read_events(streams[replica], 20)
    # The gateway does not note where it sent the turn that found its replica dead, so the next may go elsewhere.
    cold = {i for i, usage in enumerate(go_on(router, talks)) if not is_warm(usage)}
    assert cold <= ({list(streams).index(victim)} if isinstance(router, Gateway) else set())
    assert all(map(is_warm, go_on(router, talks)))

    if returns:
        again, seeds = serve(model, *FLAGS, "--port", victim.port), iter(range(100, 10**6))

        def is_used():
            router.ask(CHAT, messages=[{"role": "user", "content": prose(next(seeds), 50)}], max_tokens=1)
            return again.metrics()[REPLIES]

        until(is_used)


@slow
def test_a_reply_that_is_not_streamed_when_its_replica_is_killed(replicas, route, stack):
    router = route(replicas)
    sent = stack.enter_context(contextlib.closing(router.send("POST", CHAT, query("Hi") | ENDLESS)))
    until(lambda: any(total(replicas, RUNNING)))
    replicas.pop(total(replicas, RUNNING).index(1)).kill()
    if isinstance(router, HAProxy):
        assert sent.getresponse().status == 502
    else:
        until(lambda: any(total(replicas, RUNNING)))


@slow
def test_haproxy_passes_a_full_replica_by(serve, model, stack, tmp_path):
    replicas = [serve(model, *FLAGS, "-np", 1, "--max-queue", 0) for _ in range(3)]
    router, (messages,) = HAProxy(stack, replicas, tmp_path), conversations(1)
    start_endless(stack, router, messages)
    router.ask(CHAT, messages=messages, max_tokens=1)
    replicas[total(replicas, RUNNING).index(1)].wait_for_log(" 503 .*the queue is full")


@slow
def test_a_stopped_replica_fails_nothing(replicas, route):
    router, talks = route(replicas), conversations(4)
    begin(router, replicas, talks)
    with ThreadPoolExecutor() as pool:
        turns = pool.submit(lambda: [go_on(router, talks) for _ in range(6)])
        until(lambda: replicas[0].metrics()[REPLIES] > 2)
        replicas[0].stop()
        turns.result()


@slow
def test_mistakes_and_hang_ups_stay_their_clients_own(replicas, route):
    router = route(replicas)
    for i in range(40):
        reply = router.post(CHAT, {"messages": conversations(i + 1)[i], "logit_bias": {"99999999": 1}})
        assert reply.status == 400 and "logit_bias" in reply.text
    with contextlib.closing(router.send("POST", CHAT, {"messages": conversations(1)[0]} | ENDLESS)):
        until(lambda: sum(total(replicas, RUNNING)) == 1)
    until(lambda: sum(total(replicas, "trit:hang_ups_total")) == 1)


@slow
def test_the_official_clients_call_tools_with_a_key(serve, route, tmp_path):
    puppet = write_puppet(tmp_path / "puppet.gguf", "qwen2.5", json_call("read", path="a.c"))
    router = with_clients(route([serve(puppet, *FLAGS, "--api-key", "none") for _ in range(3)], key="none"))
    assert [model["id"] for model in router.get("/v1/models", {"Authorization": "Bearer none"}).json["data"]] == [
        "puppet"
    ]
    assert router.post(CHAT, body_for("chat")).status == 401
    for protocol in PATHS if isinstance(router, HAProxy) else ("chat", "responses"):
        answer = ask(router, protocol, "Read it.", {"read": {"path": {"type": "string"}}})
        assert answer.calls == [("read", {"path": "a.c"})]


@slow
def test_what_haproxy_knows_a_conversation_by(replicas, stack, tmp_path):
    router, system = HAProxy(stack, replicas, tmp_path), conversations(1)[0][:1]

    def where(body, headers=None):
        before = total(replicas, REPLIES)
        assert router.post(CHAT, body | {"max_tokens": 1}, headers).status == 200
        return [new > old for old, new in zip(before, total(replicas, REPLIES), strict=True)].index(True)

    forms = [
        lambda name: (query("Hi"), {"X-Session-Id": name}),
        lambda name: (query("Hi"), {"X-Session-Affinity": name}),
        lambda name: (query("Hi"), {"X-Claude-Code-Session-Id": name}),
        lambda name: (query("Hi") | {"prompt_cache_key": name},),
        lambda name: (query(name),),
        lambda name: (query(name, parts=True),),
        lambda name: (query(name, system),),
        lambda name: (query(name, system, parts=True),),
        lambda name: (query(name, system) | {"more than the buffer holds": "x" * 2**20},),
    ]
    for i, form in enumerate(forms):
        places = [{where(*form(f"{name} {i}")) for _ in range(2)} for name in "abc"]
        assert [len(place) for place in places] == [1] * 3 and len(set.union(*places)) > 1, i

    for name in "abc":
        path, body = f"?resume={name * 16}", query(name) | {"stream": True, "max_tokens": 4}
        assert router.post(CHAT + path, body).text == router.get("/replies" + path).text


def test_the_gateway_is_tested_in_the_version_that_is_shipped():
    pin = re.search(r"sglang-router==\S+", (DEPLOY / "sglang-router.sh").read_text())[0]
    assert pin in (Path(__file__).parents[1] / "requirements.txt").read_text().split()
