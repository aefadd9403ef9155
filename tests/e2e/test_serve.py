"""`trit serve`: the routes that take a raw prompt, the settings of a reply, and the prompt cache."""

import json
import re

import numpy as np
import openai
import puppet
import pytest
import variants
from conftest import DATA

TEMPLATES = DATA / "templates"
SAID = "Fünf 🍎 and 漢字. STOP Then pears."
THOUGHT = "First weigh one thing against another, slowly, until nothing else remains to ponder."
LETTER_A = 64
RAW = ["/completion", "/v1/completions"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    puppet.write(folder / "talker.gguf", TEMPLATES / "smollm2.jinja", SAID)
    puppet.write(
        folder / "thinker.gguf", TEMPLATES / "qwen3.5.jinja", f"{THOUGHT}\n</think>\n\nFive.", after_think="Hurried."
    )
    variants.gguf().write(folder / "random.gguf")
    return folder


@pytest.fixture(scope="module")
def talker(serve_module, folder):
    return serve_module(folder / "talker.gguf", "-c", 256)


@pytest.fixture(scope="module")
def random(serve_module, folder):
    return serve_module(folder / "random.gguf")


def user(text):
    return {"role": "user", "content": text}


def message(server, **body):
    return server.ask("/v1/chat/completions", messages=[user("Hi")], **body)["choices"][0]["message"]


@pytest.mark.filterwarnings("ignore:deprecated")
def test_openai_client_completes_text(talker):
    with openai.OpenAI(base_url=f"{talker.url}/v1", api_key="none") as client:
        whole = client.completions.create(model="any", prompt="Say", max_tokens=200)
        assert (whole.choices[0].text, whole.choices[0].finish_reason, whole.model) == (SAID, "stop", "talker")
        assert whole.usage.prompt_tokens == 3
        *chunks, last = client.completions.create(
            model="any", prompt="Say", stream=True, stream_options={"include_usage": True}
        )
        assert "".join(chunk.choices[0].text for chunk in chunks) == SAID
        assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]
        assert (last.choices, last.usage.completion_tokens) == ([], whole.usage.completion_tokens)
        assert [model.id for model in client.models.list()] == [client.models.retrieve("talker").id] == ["talker"]
        with pytest.raises(openai.BadRequestError, match="exceeds the available context size") as refusal:
            client.completions.create(model="any", prompt="x" * 256, stream=True)
        assert (refusal.value.code, refusal.value.body["n_ctx"]) == ("context_length_exceeded", 256)


def test_endings(talker):
    def ending(**body):
        reply = talker.ask("/completion", **{"prompt": "Say"} | body)
        return reply["content"], reply["stop_type"], reply["stopping_word"], reply["truncated"]

    assert ending() == (SAID, "eos", "", False)
    assert ending(stop=["never", " STOP"]) == (SAID.split(" STOP")[0], "word", " STOP", False)
    assert ending(n_predict=1) == ("Fü", "limit", "", False)
    assert ending(n_predict=0) == ("", "limit", "", False)
    assert ending(prompt="x" * 255, n_predict=10**15) == ("Fü", "limit", "", True)


@pytest.mark.parametrize("stream", [False, True])
def test_echo(talker, stream):
    reply = talker.post("/v1/completions", {"prompt": ["Say: "], "echo": True, "stream": stream})
    assert "".join(part["choices"][0]["text"] for part in reply.events or [reply.json]) == f"Say: {SAID}"


def test_a_stream_adds_up_to_the_whole_reply(random):
    body = {"prompt": "Once", "n_predict": 40, "seed": 3, "ignore_eos": True, "return_tokens": True}
    whole = random.ask("/completion", **body)
    reply = random.post("/completion", body | {"stream": True, "timings_per_token": True})
    assert reply.headers["Content-Type"].startswith("text/event-stream")
    assert "".join(event["content"] for event in reply.events) == whole["content"]
    assert [token for event in reply.events for token in event["tokens"]] == whole["tokens"]
    assert [event["stop"] for event in reply.events].index(True) == len(reply.events) - 1
    assert all("timings" in event for event in reply.events)
    assert len(whole["tokens"]) == whole["timings"]["predicted_n"] == whole["usage"]["completion_tokens"] == 40


def test_a_seed_and_the_sampling_settings_mean_what_they_do_to_run(random, trit, folder):
    settings = {"temperature": 1.5, "top_k": 90, "top_p": 0.97, "min_p": 0.001, "repeat_penalty": 1.3, "seed": 7}
    flags = [word for key, value in settings.items() for word in ("--" + key.replace("_", "-"), value)]
    expected = trit("run", folder / "random.gguf", "Once", "--raw", "-n", 40, "--ignore-eos", *flags).stdout
    body = {"prompt": "Once", "n_predict": 40, "ignore_eos": True} | settings
    assert random.ask("/completion", **body)["content"].rstrip("\n") == expected.rstrip("\n")
    assert random.ask("/completion", **body | {"seed": 8})["content"].rstrip("\n") != expected.rstrip("\n")


def test_choices_differ_and_share_the_prompt(random):
    body = {"prompt": "Twice upon", "max_tokens": 20, "temperature": 2, "ignore_eos": True}
    reply = random.ask("/v1/completions", n=3, seed=5, **body)
    alone = [random.ask("/v1/completions", seed=5 + i, **body) for i in range(3)]
    assert [(c["index"], c["text"]) for c in reply["choices"]] == [
        (i, one["choices"][0]["text"]) for i, one in enumerate(alone)
    ]
    assert len({choice["text"] for choice in reply["choices"]}) == 3
    assert reply["usage"]["prompt_tokens"] == alone[0]["usage"]["prompt_tokens"]
    assert reply["usage"]["completion_tokens"] == 60


@pytest.mark.parametrize("bias", [{str(LETTER_A): 1000}, [[LETTER_A, 1000]]])
def test_logit_bias(random, bias):
    assert random.ask("/completion", prompt="x", n_predict=3, logit_bias=bias)["content"] == "aaa"


def test_log_probabilities_are_those_of_the_logits(random, trit, folder, tmp_path):
    prompt = [5, 80, 200]
    reply = random.ask("/completion", prompt=prompt, n_predict=4, n_probs=3, seed=1, ignore_eos=True)
    scored = reply["completion_probabilities"]
    tokens = prompt + [token["id"] for token in scored]
    trit("logits", folder / "random.gguf", "--tokens", ",".join(map(str, tokens)), "--out", tmp_path / "l")
    logits = np.fromfile(tmp_path / "l", np.float32).reshape(len(tokens), -1)[len(prompt) - 1 : -1].astype(float)
    rows = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    for token, row in zip(scored, rows, strict=True):
        assert token["logprob"] == pytest.approx(row[token["id"]], abs=1e-4)
        assert [top["id"] for top in token["top_logprobs"]] == list(np.argsort(-row)[:3])
    legacy = random.ask("/v1/completions", prompt=[prompt], max_tokens=4, logprobs=3, seed=1, ignore_eos=True)
    assert legacy["choices"][0]["logprobs"]["token_logprobs"] == [token["logprob"] for token in scored]


def test_a_schema_constrains_a_raw_completion(random):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    reply = random.ask("/completion", prompt="x", json_schema=schema | {"additionalProperties": False})
    assert json.loads(reply["content"]) in ({"ok": True}, {"ok": False})


def test_a_schema_leaves_the_model_free_to_call_a_tool_first(serve, tmp_path):
    call = '<tool_call>\n{"name": "look", "arguments": {}}\n</tool_call>'
    puppet.write(tmp_path / "caller.gguf", TEMPLATES / "qwen2.5.jinja", call, after_tool='"Plain" prose.')
    server = serve(tmp_path / "caller.gguf")
    asked = {
        "tools": [{"type": "function", "function": {"name": "look"}}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"const": "Plain"}}},
    }
    first = message(server, **asked)
    (made,) = first["tool_calls"]
    messages = [user("Hi"), first, {"role": "tool", "tool_call_id": made["id"], "content": "ok"}]
    second = server.ask("/v1/chat/completions", messages=messages, **asked)["choices"][0]["message"]
    for answer in (second, message(server, **asked, tool_choice="none")):
        assert json.loads(answer["content"]) == "Plain"


@pytest.mark.parametrize(
    "bad",
    [
        {"prompt": None},
        {"prompt": ""},
        {"prompt": []},
        {"prompt": [1, -1]},
        {"prompt": [10**6]},
        {"prompt": ["one", "two"]},
        {"temperature": -1},
        {"temperature": "hot"},
        {"top_p": 1.5},
        {"max_tokens": 1.5},
        {"n": 0},
        {"n": 17},
        {"logprobs": 21},
        {"stop": [1]},
        {"stop": ["x"] * 65},
        {"stream": "yes"},
        {"logit_bias": {"a": 1}},
        {"logit_bias": {"999999": 1}},
        {"model": 5},
        {"speculative.n_max": -1},
        {"speculative": 3},
        {"grammar": "root ::= x"},
    ],
    ids=str,
)
def test_a_bad_field_is_named_before_any_stream_starts(talker, bad):
    for path in RAW:
        reply = talker.post(path, {"prompt": "x", "stream": True} | bad)
        assert reply.status == 400
        assert reply.json["error"]["message"].startswith(f"{next(iter(bad))}: ")


def test_tokenize_and_back(talker, trit, folder):
    text = "é<|im_end|>\0x"
    ids = talker.ask("/tokenize", content=text)["tokens"]
    assert ids == json.loads(trit("tokenize", folder / "talker.gguf", input=text).stdout)
    assert talker.ask("/detokenize", tokens=ids)["content"] == text
    assert len(talker.ask("/tokenize", content=text, parse_special=False)["tokens"]) == len(text.encode())
    pieces = [token["piece"] for token in talker.ask("/tokenize", content=text, with_pieces=True)["tokens"]]
    assert pieces == [[0xC3], [0xA9], "<|im_end|>", "\0", "x"]
    assert talker.post("/detokenize", {"tokens": [10**6]}).status == talker.post("/tokenize", {}).status == 400


def test_apply_template(talker):
    messages = [{"role": "system", "content": "S"}, user("U")]
    prompt = "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nU<|im_end|>\n<|im_start|>assistant\n"
    assert talker.ask("/apply-template", messages=messages)["prompt"] == prompt
    continued = [*messages, {"role": "assistant", "content": "So"}]
    assert talker.ask("/apply-template", messages=continued)["prompt"] == prompt + "So"


def test_what_the_server_says_of_itself(serve, folder):
    template = TEMPLATES / "qwen3.jinja"
    server = serve(
        *("-m", folder / "talker.gguf", "--alias", "pet", "-c", 512, "-np", 2, "--temp", 0.3),
        *("--chat-template-file", template, "--jinja", "-ngl", 99, "-fa", "-fa", "on", "--no-warmup"),
    )
    assert server.get("/health").json == server.get("/v1/health?x=1").json == {"status": "ok"}
    assert "/v1/chat/completions" in server.get("/").text
    props = server.get("/props").json
    assert (props["model_alias"], props["model_path"]) == ("pet", str(folder / "talker.gguf"))
    assert (props["total_slots"], props["chat_template"]) == (2, template.read_text())
    assert props["default_generation_settings"]["n_ctx"] == 512
    assert props["default_generation_settings"]["params"]["temperature"] == 0.3
    (model,) = server.get("/models").json["data"]
    assert (model["id"], model["context_length"], model["meta"]["n_ctx_train"]) == ("pet", 512, 131072)

    reply = server.ask("/completion", prompt="a secret")
    assert [slot["is_processing"] for slot in server.get("/slots").json] == [False, False]
    assert props["modalities"] == {"vision": False, "audio": False}
    metrics = server.metrics()
    assert metrics["llamacpp:prompt_tokens_total"] == 8
    assert metrics["llamacpp:tokens_predicted_total"] == reply["tokens_predicted"]
    assert metrics["vllm:num_requests_running"] == metrics["vllm:kv_cache_usage_perc"] == 0

    assert server.post("/completion", b'{"prompt": secret}').status == 400
    server.wait_for_log(r"^POST /completion 400")
    lines = [line for line in server.log if "/completion" in line]
    assert len(lines) == 2 and re.fullmatch(r"POST /completion 200 .*; pet; prompt 8 .*; stop", lines[0])
    assert not any("secret" in line or "pears" in line for line in server.log)


def test_a_model_with_no_template_completes_but_does_not_chat(serve, tmp_path):
    server = serve(variants.gguf().write(tmp_path / "bare.gguf", **{"tokenizer.chat_template": None}))
    assert server.post("/completion", {"prompt": "x", "n_predict": 1}).status == 200
    reply = server.post("/v1/chat/completions", {"messages": [user("Hi")]})
    assert reply.status == 400 and "--chat-template-file" in reply.text


def test_the_flags_for_thinking_are_defaults(serve, folder):
    server = serve(folder / "thinker.gguf", "--reasoning-budget", 3, "--reasoning-budget-message", "Time is up.")
    cut = message(server)
    assert (cut["reasoning_content"], cut["content"]) == (f"{THOUGHT[:9]}\n\nTime is up.", "Hurried.")
    assert message(server, reasoning_effort="high")["reasoning_content"] == THOUGHT
    inline = message(server, thinking_budget=-1, reasoning_format="none")
    assert inline["content"] == f"<think>\n{THOUGHT}\n</think>\n\nFive."

    for off in (["--reasoning", "off"], ["--chat-template-kwargs", '{"enable_thinking": false}']):
        server = serve(folder / "thinker.gguf", *off)
        assert message(server)["content"] == "Hurried."
        assert message(server, enable_thinking=True)["content"] == "Five."


def test_the_cache_changes_nothing_but_the_work(random):
    body = {"prompt": list(range(1, 200)), "n_predict": 10, "seed": 1, "ignore_eos": True}
    first, second, fresh = (random.ask("/completion", **body, cache_prompt=cache) for cache in (True, True, False))
    assert first["content"] == second["content"] == fresh["content"]
    assert (second["timings"]["cache_n"], second["timings"]["prompt_n"]) == (198, 1)
    assert second["usage"]["prompt_tokens_details"]["cached_tokens"] == 198
    assert (fresh["timings"]["cache_n"], fresh["timings"]["prompt_n"]) == (0, 199)


def test_prefill_progress(random):
    body = {"prompt": [7] * 300, "n_predict": 1, "stream": True, "return_progress": True, "cache_prompt": False}
    progress = [e["prompt_progress"] for e in random.post("/completion", body).events if "prompt_progress" in e]
    assert [(p["processed"], p["total"]) for p in progress] == [(0, 300), (128, 300), (256, 300), (300, 300)]


@pytest.mark.parametrize("model", ["dense-1bit-Q1_0.gguf", "hybrid-1bit-Q1_0.gguf"])
def test_title_requests_do_not_cost_the_conversation_its_cache(serve, fixtures, model):
    server = serve(fixtures / model, "-np", 3, "--chat-template-file", TEMPLATES / "qwen3.5.jinja")

    def usage(*messages):
        return server.ask("/v1/chat/completions", messages=messages, max_tokens=2)["usage"]

    history = [{"role": "system", "content": "You write code. " * 4}, user("Fix it.")]
    for turn in range(3):
        held = usage(*history)["prompt_tokens"]
        usage({"role": "system", "content": "You write titles."}, user(f"{turn}: name this chat, in a few words"))
        history += [{"role": "assistant", "content": "Done."}, user("More.")]
        assert held - len("<think>\n") <= usage(*history)["prompt_tokens_details"]["cached_tokens"] <= held


@pytest.mark.parametrize("slots", [1, 3])
@pytest.mark.parametrize("model", ["dense-1bit-Q1_0.gguf", "hybrid-1bit-Q1_0.gguf"])
def test_a_new_conversation_reuses_the_system_turn_and_changes_no_bit(serve, fixtures, model, slots):
    server = serve(fixtures / model, "-np", slots, "--chat-template-file", TEMPLATES / "smollm2.jinja")
    system = "You write code. " * 5
    opening = len(server.ask("/tokenize", content=f"<|im_start|>system\n{system}<|im_end|>")["tokens"])

    def ask(text, **body):
        messages = [{"role": "system", "content": system}, user(text)]
        reply = server.ask("/v1/chat/completions", messages=messages, max_tokens=2, seed=1, logprobs=True, **body)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"], reply["choices"][0]["logprobs"]

    assert ask("A long first job. " * 8)[0] == 0
    for text in ("Second.", "Third."):
        cached, logprobs = ask(text)
        assert cached >= opening > 64 and logprobs["content"]
    assert ask("Third.", cache_prompt=False) == (0, logprobs)


def test_cache_ram_bounds_the_other_conversations(serve, folder):
    server = serve(folder / "random.gguf", "--cache-ram", 0)
    cached = [server.ask("/completion", prompt=[n] * 9, n_predict=1)["tokens_cached"] for n in (1, 1, 2, 1)]
    assert cached == [0, 8, 0, 0]
