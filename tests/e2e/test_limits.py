"""The limits of docs/limits.md that no other test reaches: input at each works, and past it is refused by name."""

import base64
import json
import struct
import subprocess
import sys

import numpy as np
import pytest
import variants
from conftest import DATA, ROOT
from served import raw_request, read_reply
from vision_fixture import black_png

KIB, MIB = 1 << 10, 1 << 20
HELLO = [{"role": "user", "content": "Hello"}]
LONG_TOKEN = 257
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Has a context of 32,768, a token of 1,024 bytes, and a template that shows tools."""
    gguf = variants.gguf()
    gguf.metadata["tokenizer.ggml.tokens"][LONG_TOKEN] = "z" * KIB
    gguf.metadata["tokenizer.ggml.token_type"][LONG_TOKEN] = 4
    gguf.metadata["tokenizer.chat_template"] = (DATA / "templates" / "qwen3.jinja").read_text()
    return gguf.write(tmp_path_factory.mktemp("limits") / "model.gguf")


@pytest.fixture(scope="module")
def server(serve_module, model):
    return serve_module(model)


def sparse(path, size):
    with path.open("ab") as file:
        file.truncate(size)
    return path


# Requests


def complete(**fields):
    return "/completion", {"prompt": "a", "n_predict": 1} | fields


def constrain(schema):
    strict = {"type": "json_schema", "json_schema": {"schema": schema, "strict": True}}
    return "/v1/chat/completions", {"messages": HELLO, "max_tokens": 1, "response_format": strict}


def nested_arrays(depth):
    return {"type": "array", "minItems": 1, "items": nested_arrays(depth - 1)} if depth else {"type": "null"}


def pattern(text):
    return constrain({"type": "string", "pattern": text})


# name: the limit, a request with that much, and words of the refusal
REQUESTS = {
    "stop strings": (64, lambda n: complete(stop=[f"s{i}" for i in range(n)]), "more than 64 strings"),
    "stop string": (16 * KIB, lambda n: complete(stop="s" * n), "longer than 16384 bytes"),
    "choices": (16, lambda n: ("/v1/completions", complete(n=n)[1]), "from 1 to 16"),
    "alternatives": (20, lambda n: complete(n_probs=n), "from 0 to 20"),
    "containers": (100_000, lambda n: complete(ignored=[[]] * (n - 2)), "100000 arrays and objects"),
    "values": (1_000_000, lambda n: complete(ignored=[0] * (n - 3)), "1000000 values"),
    "text": (4 * MIB, lambda n: ("/tokenize", {"content": "z" * n}), "more than 4194304 bytes"),
    "tokens": (1_000_000, lambda n: ("/tokenize", {"content": "\n" * n}), "more than 1000000 tokens"),
    "pieces": (100_000, lambda n: ("/tokenize", {"content": "\n" * n, "with_pieces": True}), "100000 tokens"),
    "decoded text": (16 * KIB, lambda n: ("/detokenize", {"tokens": [LONG_TOKEN] * n}), "more than 16 MiB"),
    "subschemas": (128, lambda n: constrain({"allOf": [{}] * (n - 1)}), "128 subschemas"),
    "branches": (256, lambda n: constrain({"anyOf": [{"type": "string"}] * n}), "256 alternatives"),
    "oneOf": (400, lambda n: constrain({"oneOf": [{"const": i} for i in range(n)]}), "oneOf"),
    "nesting": (64, lambda n: constrain(nested_arrays(n)), "64 levels"),
    "pattern": (4 * KIB, lambda n: pattern(f"[{'a' * (n - 2)}]"), "pattern"),
    "groups": (32, lambda n: pattern("(" * n + "a" + ")" * n), "pattern"),
}
HEAVY = {"values", "tokens", "pieces", "decoded text"}


@pytest.mark.parametrize("name", [pytest.param(name, marks=[slow] * (name in HEAVY)) for name in REQUESTS])
def test_a_request(server, name):
    limit, request, words = REQUESTS[name]
    fitting, refused = server.post(*request(limit)), server.post(*request(limit + 1))
    assert fitting.status == 200, fitting.text
    assert refused.status == 400 and words in refused.json["error"]["message"]


def test_headers(server):
    for size, status in (63 * KIB, 200), (64 * KIB, 400):
        with server.connect() as sock:
            sock.sendall(raw_request("/tokenize", {"content": ""}, f"X-Filler: {'x' * size}"))
            assert read_reply(sock).status == status


def test_the_keys_of_a_schema_count_as_text(server):
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"k" * 2 * MIB: {}}}}}
    error = server.post("/v1/chat/completions", {"messages": HELLO, "tools": [tool]}).json["error"]
    assert error["code"] == "context_length_exceeded"
    assert error["n_prompt_tokens"] < MIB  # the estimate, for each byte would have been a token


@slow
def test_log_probabilities_shorten_a_reply(server):
    reply = server.ask("/v1/completions", prompt="a", n=16, logprobs=19, ignore_eos=True)
    assert reply["usage"]["completion_tokens"] == 200_000 // 20


def test_a_full_context(serve, model):
    server = serve(model, "-c", 128)
    assert server.ask("/completion", prompt=[64] * 127, ignore_eos=True)["tokens_predicted"] == 1
    error = server.post("/completion", {"prompt": [64] * 128}).json["error"]
    assert (error["code"], error["n_ctx"]) == ("context_length_exceeded", 128)


@slow
def test_a_full_cache_folder_keeps_the_latest_prompts(serve, model, tmp_path):
    """A prompt is so small a part of the limit that room is made for several at once."""
    options = model, "--cache-dir", tmp_path, "--cache-disk", 2
    for prompts in range(140), range(140, 150):
        server = serve(*options)
        for i in prompts:
            server.ask("/completion", prompt=[i] * 20, n_predict=1)
        server.stop()
        assert 2 * MIB * 0.9 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 2 * MIB
    assert serve(*options).ask("/completion", prompt=[149] * 20, n_predict=1)["timings"]["cache_n"] == 19


# Images


def look(server, *pictures):
    urls = [f"data:image/png;base64,{base64.b64encode(data).decode()}" for data in pictures]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return server.post("/v1/chat/completions/input_tokens", {"messages": [{"role": "user", "content": parts}]})


@slow
def test_images(serve, fixtures):
    server = serve(fixtures / "vision" / "mlx", "--image-max-tokens", 4)
    assert look(server, *[black_png(8, 8)] * 100).status == 200
    for fitting, refused, words in [
        ((200, 1), (201, 1), "200 times"),
        ((65535, 328), (65536, 328), "65535 a side"),
        ((12000, 10000), (12000, 10001), "120 million"),
    ]:
        assert look(server, black_png(*fitting)).status == 200
        assert words in look(server, black_png(*refused)).text


# Model files


@slow
def test_gguf_keys_and_tensors(trit, tmp_path):
    def write(keys=0, tensors=0, name="t"):
        gguf = variants.gguf()
        gguf.metadata |= {f"k{i}": 0 for i in range(keys - len(gguf.metadata))}
        entry = np.zeros(8), "F32"
        gguf.tensors = {name: entry} | {f"t{i}": entry for i in range(tensors - 1)}
        return gguf.write(tmp_path / "model.gguf")

    assert trit("tokenize", write(65536, 65536, "t" * 256), input="a").stdout == "[64]\n"
    assert "65536 keys" in trit.refuses("tokenize", write(keys=65537))
    assert "65536 keys or tensors" in trit.refuses("tokenize", write(tensors=65537))
    assert "256 bytes" in trit.refuses("tokenize", write(name="t" * 257))


@slow
def test_the_size_of_a_gguf_header(trit, tmp_path):
    path = tmp_path / "model.gguf"
    path.write_bytes(b"GGUF" + struct.pack("<IQQQcIQ", 3, 0, 1, 1, b"k", 8, 256 * MIB))
    assert "256 MiB" in trit.refuses("inspect", sparse(path, 257 * MIB))


def test_layers(trit, tmp_path):
    def write(layers):
        gguf = variants.gguf()
        block = {name: tensor for name, tensor in gguf.tensors.items() if name.startswith("blk.0.")}
        gguf.tensors |= {name.replace(".0.", f".{i}."): t for i in range(layers) for name, t in block.items()}
        return gguf.write(tmp_path / "model.gguf", **{"qwen3.block_count": layers})

    assert trit("run", write(512), "--raw", "a", "-n", 1, "-t", 1, "-l", "64+1000").stdout == "a\n"
    assert "512 layers" in trit.refuses("inspect", write(513))


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [("attention.head_count", 1025, "1024 heads"), ("attention.key_length", 544, "up to 512")],
)
def test_heads(trit, tmp_path, key, value, words):
    changes = {f"qwen3.{key}": value, f"qwen3.{key.replace('key', 'value')}": value}
    assert words in trit.refuses("inspect", variants.gguf().write(tmp_path / "model.gguf", **changes))


def test_safetensors(trit, tmp_path):
    folder = variants.folder(tmp_path, "hf")
    index = folder / "model.safetensors.index.json"

    def with_shards(count):
        names = {f"empty-{i}": f"empty-{i}.safetensors" for i in range(count - 2)}
        for name in names.values():
            (folder / name).write_bytes(struct.pack("<Q", 2) + b"{}")
        variants.edit_json(index, weight_map=json.loads(index.read_text())["weight_map"] | names)
        return folder

    assert "qwen3" in trit("inspect", with_shards(512)).stdout
    assert "more than 512 shards" in trit.refuses("inspect", with_shards(513))
    (folder / "model.safetensors").write_bytes(struct.pack("<Q", 100 * MIB + 1))
    sparse(folder / "model.safetensors", 101 * MIB)
    assert "100 MiB" in trit.refuses("inspect", folder)


@pytest.mark.parametrize(
    ("limit", "template", "words"),
    [
        (MIB, lambda n: "{#" + " " * (n - 5) + "#}a", "limit of 1048576 bytes"),
        (100_000, lambda n: f"{{{{ range({n})|length }}}}", "limit of 100000 items"),
    ],
    ids=["size", "range"],
)
def test_templates(trit, model, tmp_path, limit, template, words):
    path = tmp_path / "template.jinja"
    command = "run", model, "--chat-template-file", path, "-n", 1, "-t", 1, "Hello"
    path.write_text(template(limit))
    trit(*command)
    path.write_text(template(limit + 1))
    assert words in trit.refuses(*command)


# Commands


@pytest.mark.parametrize(("command", "limit"), [("run", 16 * MIB), ("perplexity", 64 * MIB)])
def test_a_file_of_text(trit, model, tmp_path, command, limit):
    assert f"limit of {limit} bytes" in trit.refuses(command, model, "-f", sparse(tmp_path / "text", limit + 1))


@slow
def test_the_longest_prompt(trit, model, tmp_path):
    (tmp_path / "text").write_text("z" * 16 * MIB)
    assert "16384" in trit("run", model, "--raw", "-f", tmp_path / "text", "-n", 1).stderr


@slow
def test_the_input_of_tokenize(trit, model, tmp_path):
    with sparse(tmp_path / "text", 256 * MIB + 1).open() as text:
        assert f"limit of {256 * MIB} bytes" in trit.refuses("tokenize", model, stdin=text)


@pytest.mark.parametrize(("option", "limit"), [("-b", 4096), ("-t", 1024)])
def test_options(trit, model, option, limit):
    trit("run", model, "a", "-n", 1, option, limit)
    assert str(limit) in trit.refuses("run", model, "a", option, limit + 1, status=None)


def test_names_of_downloads(trit):
    """Offline, one that is within its limit is only not there."""
    fitting, refused = (trit.refuses("pull", f"{'o' * 99}/{'n' * (size - 100)}") for size in (199, 200))
    assert "HF_HUB_OFFLINE" in fitting and "no such file" in refused
    fitting, refused = (trit.refuses("pull", "o/n", env={"HF_HUB_CACHE": "/x" * 1023 + "x" * n}) for n in (1, 2))
    assert "HF_HUB_OFFLINE" in fitting and "path is too long" in refused


def test_a_case_of_eval(desk):
    def case(calls):
        return {
            "tools": [{"type": "function", "function": {"name": "f"}}],
            "expect": {"calls": [{"name": "f"}] * calls},
        }

    desk.trit("eval", "print", desk.suite(case(16)))
    assert "more than 16" in desk.trit.refuses("eval", "print", desk.suite(case(17)))
    desk.trit("eval", "print", desk.suite({"expect": {"python": {"tests": "pass", "seconds": 600}}}))
    slower = desk.suite({"expect": {"python": {"tests": "pass", "seconds": 601}}})
    assert "from 1 to 600" in desk.trit.refuses("eval", "print", slower)
    assert "1 to 6 receipts" in desk.trit.refuses("eval", "compare", *"abcdefg", status=None)


@slow
def test_suites_and_receipts(desk):
    case = {"expect": {"exact": "a"}}
    assert desk.trit("eval", "print", desk.suite(*[case] * 100_000)).stdout.count("\n") == 1 + 100_000
    assert "limit of 100000" in desk.trit.refuses("eval", "print", desk.suite(*[case] * 100_001))
    assert "256 MiB" in desk.trit.refuses("eval", "print", sparse(desk.folder / "long.jsonl", 256 * MIB + 1))
    sparse(desk.receipt, 1024 * MIB + 1)
    assert "1024 MiB" in desk.trit.refuses(*desk.command(desk.suite(case)))


@slow
def test_the_benchmark_of_scaling_runs(trit):
    """Its verdict on time is left to the benchmark."""
    command = [sys.executable, ROOT / "bench" / "scaling.py", "stop|keys", "--trit", trit.path, "-r1", "--scale=0.2"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert [row.split(" | ")[:2] for row in done.stdout.splitlines()[2:]] == [
        ["| Stop strings", "1"],
        ["| GGUF keys", "1,200"],
    ]
    assert "refused:" not in done.stderr and "no refusal" not in done.stderr
