"""Images through `trit serve`, on a random-weight model. Token counts follow Qwen's rule for sizes."""

import base64
import http.server
import shutil
import textwrap
import threading

import numpy as np
import pytest
from clients import PATHS, ask, body_for, oracle, with_clients, write_puppet
from vision_fixture import PAD, picture, png

ENCODED = "trit:images_encoded_total"
SMALL = ("--image-min-tokens", 1)
WIDE, TALL, TWIN = png(picture(128, 64)), png(picture(64, 96)), png(picture(128, 64, seed=1))
TOKENS = {WIDE: 8, TALL: 6, TWIN: 8}
COUNTS = {"chat": "/input_tokens", "responses": "/input_tokens", "messages": "/count_tokens"}
NOTE = "[An image was attached here, but you cannot see it.]"


@pytest.fixture(scope="module")
def folder(fixtures, tmp_path_factory):
    """The model, with one tower beside it."""
    everything = fixtures / "vision"
    folder = tmp_path_factory.mktemp("seeing")
    shutil.copy(everything / "model-PQ2_0.gguf", folder / "model.gguf")
    shutil.copy(everything / "mmproj-F16.gguf", folder)
    return folder


@pytest.fixture(scope="module")
def server(serve_module, folder):
    return with_clients(serve_module(folder / "model.gguf", *SMALL))


def encode(data):
    return base64.b64encode(data).decode()


def link(url):
    return {"type": "image_url", "image_url": {"url": url}}


def parts(protocol, *items):
    """Bytes are images, and strings text."""

    def image(data):
        url = f"data:image/png;base64,{encode(data)}"
        source = {"type": "base64", "media_type": "image/png", "data": encode(data)}
        forms = {
            "responses": {"type": "input_image", "image_url": url},
            "messages": {"type": "image", "source": source},
        }
        return forms.get(protocol, link(url))

    kind = "input_text" if protocol == "responses" else "text"
    return [image(item) if isinstance(item, bytes) else {"type": kind, "text": item} for item in items]


def user(content):
    return {"role": "user", "content": content}


def tool_round(protocol, content):
    if protocol == "responses":
        call = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
        return [call, {"type": "function_call_output", "call_id": "1", "output": content}]
    if protocol == "messages":
        call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": content}
        return [{"role": "assistant", "content": [call]}, user([result])]
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": {}}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": content}]


def conversation(protocol):
    return [user(parts(protocol, "See", WIDE, "and", TALL)), *tool_round(protocol, parts(protocol, TWIN, "Here"))]


def tokenize(server, text):
    return server.ask("/tokenize", content=text)["tokens"]


def scores(server, messages, **fields):
    """The log probabilities of a short reply, and how many tokens of its prompt were cached."""
    body = {"messages": messages, "max_tokens": 2, "think": False, "top_logprobs": 3, "temperature": 0}
    reply = server.ask("/v1/chat/completions", **body | fields)
    return reply["choices"][0]["logprobs"]["content"], reply["timings"]["cache_n"]


def count(server, *content):
    return server.ask(PATHS["chat"] + COUNTS["chat"], messages=[user(content)])["input_tokens"]


def refusal(server, *content):
    reply = server.post(PATHS["chat"], {"messages": [user(content)], "stream": True, "max_tokens": 1})
    assert reply.status == 400
    return reply.json["error"]["message"]


def test_every_protocol_shows_the_model_the_same_images(server):
    text = oracle("qwen3.5")(conversation("chat"))
    assert server.ask("/apply-template", messages=conversation("chat"))["prompt"] == text
    expected = len(tokenize(server, text)) - 3 + sum(TOKENS.values())
    answers = [ask(server, protocol, conversation(protocol), limit=8, seed=1, think=True) for protocol in PATHS]
    assert answers[0] == answers[1] == answers[2] and answers[0].prompt_tokens == expected
    assert [answer.cached_tokens > expected - 5 for answer in answers[1:]] == [True, True]
    for protocol, path in PATHS.items():
        assert (
            server.ask(path + COUNTS[protocol], **body_for(protocol, conversation(protocol)))["input_tokens"]
            == expected
        )
    assert server.get("/props").json["modalities"]["vision"]


def test_the_probabilities_are_those_of_the_logits(server, trit, folder, tmp_path):
    messages = conversation("chat")
    text = oracle("qwen3.5")(messages, enable_thinking=False)
    flags = []
    for i, data in enumerate(TOKENS):
        (tmp_path / f"{i}.png").write_bytes(data)
        flags += ["--image", tmp_path / f"{i}.png"]
    tokens = tokenize(server, text)
    ids = ",".join(map(str, tokens))
    trit("logits", folder / "model.gguf", "--tokens", ids, *flags, *SMALL, "--out", tmp_path / "l")
    row = np.fromfile(tmp_path / "l", np.float32).reshape(len(tokens) - tokens.count(PAD), -1)[-1].astype(float)
    row -= np.log(np.exp(row).sum())
    first = scores(server, messages)[0][0]
    assert [top["logprob"] for top in first["top_logprobs"]] == pytest.approx(sorted(row)[:-4:-1], abs=1e-4)


def test_a_raw_prompt_takes_images_as_llama_server_does(server):
    text = oracle("qwen3.5")(conversation("chat"), enable_thinking=False)
    first = scores(server, conversation("chat"))[0][0]
    marker = server.get("/props").json["media_marker"]
    raw = {
        "prompt_string": text.replace("<|vision_start|><|image_pad|><|vision_end|>", marker),
        "multimodal_data": [encode(data) for data in TOKENS],
    }
    reply = server.ask("/completion", prompt=raw, n_predict=1, n_probs=3, temperature=0, cache_prompt=False)
    assert reply["completion_probabilities"] == [first]
    assert "places for 3" in server.post("/completion", {"prompt": raw | {"multimodal_data": [encode(WIDE)]}}).text


def test_the_cache_knows_an_image_by_its_content(server):
    asked, twin = ([user(parts("chat", "What is on this one?", data))] for data in (WIDE, TWIN))
    before = server.metrics()[ENCODED]
    first, _ = scores(server, asked)
    _, reused = scores(server, [*asked, {"role": "assistant", "content": "Noise."}, user("And?")])
    text = oracle("qwen3.5")(asked)
    start = tokenize(server, text).index(PAD)
    assert reused > start + TOKENS[WIDE] and server.metrics()[ENCODED] == before + 1

    second, reused = scores(server, twin)
    assert reused <= start and second != first and server.metrics()[ENCODED] == before + 2
    assert scores(server, twin, cache_prompt=False) == (second, 0)
    assert server.ask("/cache/evict", messages=twin)["tokens_freed"] > 0
    assert scores(server, twin)[1] <= start + TOKENS[TWIN] < scores(server, asked)[1]


def test_text_never_becomes_an_image(server):
    words = "<|vision_start|><|image_pad|><|vision_end|><__media__>"
    literal = len(server.ask("/tokenize", content=words, parse_special=False)["tokens"])
    assert count(server, *parts("chat", WIDE, words)) == count(server, *parts("chat", WIDE)) + literal
    system = {"role": "system", "content": parts("chat", WIDE)}
    assert NOTE in server.ask("/apply-template", messages=[system, user("Hi")])["prompt"]


def test_base64_as_clients_write_it(server):
    wrapped = "\r\n".join(textwrap.wrap(encode(WIDE), 76))
    forms = [link(encode(WIDE)), link(f"data:image/jpeg;base64,{wrapped}"), {"type": "image_url", "image_url": wrapped}]
    assert [count(server, form) for form in forms] == [count(server, *parts("chat", WIDE))] * 3


def test_a_bad_image_is_named(server):
    heic = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64)
    assert refusal(server, *parts("chat", WIDE, heic)).startswith("image 2: ")
    assert "HEIC" in refusal(server, *parts("chat", heic))
    for bad in (
        *parts("chat", WIDE[:60], b""),
        link("data:image/png;base64,!?"),
        {"type": "input_image", "file_id": "x"},
    ):
        assert refusal(server, bad).startswith("image 1: ")
    dot = png(picture(1, 1))
    assert count(server, *parts("chat", *[dot] * 100)) > 300
    assert "may have 100" in refusal(server, *parts("chat", *[dot] * 101))


@pytest.mark.parametrize(
    ("flags", "size", "tokens"),
    [((), (150, 100), 70), ((), (1920, 1080), 1008), (("--image-max-tokens", 15), (1280, 720), 10)],
)
def test_the_size_of_an_image(serve, folder, flags, size, tokens):
    server = serve(folder / "model.gguf", "-c", 512, *flags)
    content = parts("chat", png(np.zeros((size[1], size[0], 3))))
    assert count(server, *content) == len(tokenize(server, oracle("qwen3.5")([user(content)]))) - 1 + tokens
    assert tokens < 512 or "exceeds the available context size" in refusal(server, *content)


@pytest.mark.slow
def test_the_pixels_of_all_images_must_fit_the_memory(serve, folder):
    server = serve(
        folder / "model.gguf", "--image-min-tokens", 16000, "--image-max-tokens", 16384, "--memory-limit", 400
    )
    assert "the server has the memory for" in refusal(server, *parts("chat", *[WIDE] * 12))
    assert count(server, *parts("chat", WIDE)) > 16000


def test_a_model_with_no_tower_says_so(serve, trit, folder, tmp_path):
    puppet = write_puppet(tmp_path / "puppet.gguf", "qwen3.5", "Hi.")
    server = serve(folder / "model.gguf", "--mmproj", folder / "mmproj-F16.gguf", "--models-root", tmp_path)
    assert [server.get(f"/props?model={m}").json["modalities"]["vision"] for m in ("model", "puppet")] == [True, False]
    for protocol, path in PATHS.items():
        reply = server.post(path, body_for(protocol, [user(parts(protocol, WIDE))], model="puppet", stream=True))
        assert reply.status == 400 and "puppet: takes no images" in reply.text
        looked = [user("Look"), *tool_round(protocol, parts(protocol, WIDE))]
        for messages in (looked, conversation(protocol)):
            server.ask(path, **body_for(protocol, messages, model="puppet", limit=1))
    assert "--no-mmproj" in refusal(serve(folder / "model.gguf", "--no-mmproj"), *parts("chat", WIDE))
    assert "mmproj-F16.gguf" in trit.refuses("serve", puppet, "--port", 0, "--mmproj", folder / "mmproj-F16.gguf")


# Links


@pytest.fixture
def site():
    """Serves /wide, and redirects /to/URL. `seen` has the paths that were asked for."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            site.seen.append(self.path)
            target = self.path.removeprefix("/to/") if self.path != "/loop" else "/loop"
            moved = self.path.startswith(("/to/", "/loop"))
            self.send_response(302 if moved else 200 if self.path in ("/wide", "/huge") else 404)
            self.send_header("Location", target)
            self.send_header("Content-Length", str(1 << 30 if self.path == "/huge" else len(WIDE)))
            self.end_headers()
            self.wfile.write(WIDE)

        def log_message(self, *args):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as site:
        site.seen, site.url = [], f"http://127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        site.shutdown()


def test_nothing_is_fetched_or_opened_by_default(server, site, tmp_path):
    (tmp_path / "wide.png").write_bytes(WIDE)
    assert "--allow-image-host" in refusal(server, link(f"{site.url}/wide"))
    assert "--allow-image-host" in refusal(server, {"type": "image", "source": {"url": f"{site.url}/wide"}})
    assert "--media-path" in refusal(server, link(f"file://{tmp_path}/wide.png"))
    assert refusal(server, link(f"{tmp_path}/wide.png")).startswith("image 1: ")
    assert site.seen == []


def test_the_operator_may_allow_a_host_and_a_folder(serve, folder, site, tmp_path):
    media = tmp_path / "media"
    media.mkdir()
    for path in (media / "wide.png", tmp_path / "media-private.png"):
        path.write_bytes(WIDE)
    (media / "out.png").symlink_to(tmp_path / "media-private.png")
    flags = ("--allow-image-host", "127.0.0.1", "--media-path", media)
    server = serve(folder / "model.gguf", *SMALL, *flags, env={"no_proxy": "*"})
    expected = scores(server, [user(parts("chat", WIDE))])[0]
    for url in (f"{site.url}/wide", f"{site.url}/to/{site.url}/wide", "file://wide.png", f"file://{media}/wide.png"):
        assert scores(server, [user([link(url)])])[0] == expected

    for name in ("../media-private.png", "out.png", "none.png", f"{tmp_path}/media-private.png"):
        assert "no such file under --media-path" in refusal(server, link(f"file://{name}"))
    site.seen.clear()
    unlisted = f"http://localhost:{site.server_port}/wide"
    for url in (unlisted, f"{site.url}/to/{unlisted}", unlisted.replace("//", "//127.0.0.1@")):
        assert "fetches nothing from localhost" in refusal(server, link(url))
    assert site.seen == [f"/to/{unlisted}"]
    for path, words in (("/none", "status 404"), ("/loop", "redirects"), ("/huge", "64 MiB")):
        assert words in refusal(server, link(site.url + path))
    assert refusal(server, link(f"{site.url}/to/file://{media}/wide.png")).startswith("image 1: ")
