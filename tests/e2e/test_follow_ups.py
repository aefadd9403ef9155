"""What the server computes ahead, while idle, for a conversation's next question."""

import base64
import contextlib

import clients
import pytest
from clients import oracle, write_thinker, xml_call
from served import raw_request, until
from vision_fixture import picture, png

AHEAD, PENDING = "trit:prompt_tokens_ahead_total", "trit:prompts_ahead"
RESULT = "".join(f"line {i} of the file\n" for i in range(75))
QUESTION = "And why is that?"
CALL = {"id": "1", "type": "function", "function": {"name": "read", "arguments": {"path": "a.c"}}}
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
ANSWER = "The file is fine, as far as one can tell."
ANSWERS = {"grammar": f'root ::= "{ANSWER}"', "tool_choice": "none", "thinking_budget": 6, "max_tokens": 200}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("follow")
    return {name: write_thinker(folder / f"{name}.gguf", name) for name in ("qwen3", "qwen35")}


def user(text):
    return {"role": "user", "content": text}


def tool_loop(result=RESULT, job="Read a.c."):
    call = {"role": "assistant", "content": "", "reasoning_content": "I should read it.", "tool_calls": [CALL]}
    return [user(job), call, {"role": "tool", "tool_call_id": "1", "content": result}]


def chat(server, messages, **fields):
    return server.ask("/v1/chat/completions", messages=messages, **{"tools": TOOLS} | ANSWERS | fields)


def answered(server, messages, **fields):
    """The messages with their reply and a new question, once the server has nothing left to do."""
    reply = chat(server, messages, **fields)["choices"][0]["message"]
    settle(server)
    return [*messages, reply, user(QUESTION)]


def settle(server):
    """The request goes through the engine after all that was posted before it."""
    server.ask("/completion", prompt=[1], n_predict=1, cache_prompt=False)
    server.wait_for_metric(PENDING, 0)


def computed(reply):
    return reply["usage"]["prompt_tokens"] - reply["usage"]["prompt_tokens_details"]["cached_tokens"]


def question_tokens(server):
    """The last turn and the header of its reply, by Python's Jinja."""
    return len(server.ask("/tokenize", content=oracle("qwen3.6")([user(QUESTION)]))["tokens"])


@pytest.mark.parametrize("sends_reasoning", [True, False])
@pytest.mark.parametrize("protocol", clients.PATHS)
def test_a_question_after_a_tool_loop_computes_only_itself(stage, protocol, sends_reasoning):
    server = stage("qwen3.6", f"Look.\n</think>\n\n{xml_call('read', path='a.c')}", None, f"Good.</think>{ANSWER}")
    fields = {"tools": {"read": {"path": {"type": "string"}}}, "cache_salt": f"{protocol}{sends_reasoning}"}
    fields |= {"thinking": {"type": "adaptive"}} if protocol == "messages" else {}

    def sent_back(answer):
        assert answer.reasoning
        if sends_reasoning:
            return answer.history
        if protocol == "responses":
            return [item for item in answer.history if item["type"] != "reasoning"]
        (message,) = answer.history
        if protocol == "chat":
            return [message | {"reasoning_content": None}]
        return [message | {"content": [block for block in message["content"] if block["type"] != "thinking"]}]

    messages = [user("Read a.c.")]
    call = clients.ask(server, protocol, messages, **fields)
    messages += [*sent_back(call), *clients.results_for(protocol, {call.ids[0]: RESULT[:300]})]
    messages += [*sent_back(clients.ask(server, protocol, messages, **fields)), user(QUESTION)]
    settle(server)
    last = clients.ask(server, protocol, messages, **fields)
    assert last.prompt_tokens - last.cached_tokens == question_tokens(server)


@pytest.fixture(scope="module")
def stage(serve_module, tmp_path_factory):
    return clients.stage(serve_module, tmp_path_factory)


@pytest.mark.parametrize("name", ["qwen3", "qwen35"])
def test_the_prompt_and_its_reply_are_those_of_a_cold_run(serve, models, name):
    server = serve(models[name])
    messages = answered(server, tool_loop())
    warm, cold = (chat(server, messages, seed=1, top_logprobs=1, cache_prompt=cache) for cache in (True, False))
    assert computed(warm) == question_tokens(server) and computed(cold) == cold["usage"]["prompt_tokens"]
    assert warm["choices"] == cold["choices"] and cold["choices"][0]["logprobs"]


def test_an_image_in_the_tool_loop_is_computed_ahead_too(serve, fixtures):
    folder = fixtures / "vision"
    server = serve(folder / "model-PQ2_0.gguf", "--mmproj", folder / "mmproj-F16.gguf", "--image-min-tokens", 1)
    url = f"data:image/png;base64,{base64.b64encode(png(picture(128, 96))).decode()}"
    messages = answered(server, tool_loop([{"type": "image_url", "image_url": {"url": url}}]), tools=[])
    warm, cold = (chat(server, messages, tools=[], seed=1, top_logprobs=1, cache_prompt=c) for c in (True, False))
    assert computed(warm) == question_tokens(server) and warm["choices"] == cold["choices"]


def test_a_reply_that_the_client_changes_is_all_that_is_lost(serve, models):
    server = serve(models["qwen35"])
    messages = answered(server, tool_loop())
    messages[-2] = {"role": "assistant", "content": "Fine."}
    turn = len(server.ask("/tokenize", content="<|im_start|>assistant\nFine.<|im_end|>\n")["tokens"])
    assert computed(chat(server, messages)) == turn + question_tokens(server)


@pytest.mark.parametrize("sends_reasoning", [True, False])
def test_a_template_that_keeps_the_reasoning(serve, models, sends_reasoning):
    server = serve(models["qwen35"], "--chat-template-file", clients.TEMPLATES / "qwen3.8.jinja", "--spec", "off")
    messages = [user("Begin.")]
    for _ in range(3):
        messages = answered(server, messages, grammar=ANSWERS["grammar"], logit_bias={"64": 50})
        assert messages[-2]["reasoning_content"]
        if not sends_reasoning:
            del messages[-2]["reasoning_content"]
    # A reply's last token is picked but not run, and so few tokens are not worth computing ahead.
    left = [ANSWER[-1], "<|im_end|>", "\n"] if sends_reasoning else []
    assert computed(chat(server, messages)) == len(left) + question_tokens(server)


def test_a_question_after_an_interruption(serve, models):
    server = serve(models["qwen35"])
    body = {"messages": tool_loop(), "tools": TOOLS, "stream": True, "ignore_eos": True, "top_logprobs": 20}
    with contextlib.closing(server.slow_reader()) as sock:
        sock.sendall(raw_request("/v1/chat/completions", body | {"logit_bias": {"64": 1000}, "max_tokens": 900}))
        until(lambda: b"reasoning_content" in sock.recv(4096))
    server.wait_for_metric("trit:replies_total", 1)
    settle(server)
    assert computed(chat(server, [*tool_loop(), user(QUESTION)])) == question_tokens(server)


def test_tenants_and_requests_outside_the_cache_gain_nothing(serve, models):
    server = serve(models["qwen35"])
    messages = answered(server, tool_loop(), cache_prompt=False)
    assert server.metrics()[AHEAD] == server.metrics()["trit:cache_tokens"] == 0
    messages = answered(server, tool_loop(), cache_salt="one")
    other = chat(server, messages, cache_salt="two")
    assert computed(other) == other["usage"]["prompt_tokens"]
    assert computed(chat(server, messages, cache_salt="one")) == question_tokens(server)


@pytest.mark.parametrize("after", ["the answer", "a restart", "a follow-up"])
@pytest.mark.parametrize("name", ["qwen3", "qwen35"])
def test_eviction_reaches_the_loop_as_the_template_rewrites_it(serve, models, tmp_path, name, after):
    flags = (models[name], "--cache-dir", tmp_path)
    server = serve(*flags)
    messages = answered(server, tool_loop())
    secret = b"".join(token.to_bytes(8, "little") for token in server.ask("/tokenize", content="line 7 of")["tokens"])

    def files_with_secret():
        return [file for file in tmp_path.iterdir() if secret in file.read_bytes()]

    if after == "a follow-up":
        chat(server, messages)
    if after == "a restart":
        server.stop()
        assert len(files_with_secret()) >= 2
        server = serve(*flags)
    raw = {"prompt": oracle("qwen3.6")(tool_loop(), tools=TOOLS).rpartition("<|im_start|>assistant")[0]}
    server.ask("/cache/evict", **{"messages": tool_loop(), "tools": TOOLS} if after == "a follow-up" else raw)
    server.stop()
    assert not files_with_secret()
    assert computed(chat(serve(*flags), messages)) > len(RESULT)


def test_what_was_computed_ahead_outlives_a_restart(serve, models, tmp_path):
    flags = (models["qwen35"], "--cache-dir", tmp_path)
    server = serve(*flags)
    messages = answered(server, tool_loop())
    server.stop()
    server = serve(*flags)
    assert computed(chat(server, messages)) == question_tokens(server)


def test_a_prompt_that_parts_from_one_on_disk_leaves_a_checkpoint_there(serve, models, tmp_path):
    def reused(day):
        server = serve(models["qwen35"], "--cache-dir", tmp_path)
        system = {"role": "system", "content": f"{RESULT}Today is {day}. {RESULT}"}
        reply = chat(server, [system, user("Hi.")])
        text = oracle("qwen3.6")([system, user("Hi.")], tools=TOOLS)
        before = len(server.ask("/tokenize", content=text[: text.index(day)])["tokens"])
        server.stop()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"], before

    reused("Monday"), reused("Friday")
    found, before = reused("Sunday")
    assert found == before
