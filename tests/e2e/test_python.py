"""The Python module, from a wheel of this build. tests/dist installs the released wheels."""

import _thread
import ctypes
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import puppet
import pytest
from conftest import DATA, ROOT
from fake_hub import FakeHub

pytestmark = pytest.mark.release

BUILD = Path(os.environ.get("TRIT", ROOT / "build/trit")).resolve().parent
ANSWER, TIME = "Guten Tag ☂", "It is late."
CALL = '<tool_call>\n{"name": "now", "arguments": {"zone": 2}}\n</tool_call>'


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run(["cmake", "--build", BUILD, "--target", "installable"], check=True)
    subprocess.run(["cmake", "--install", BUILD, "--strip", "--prefix", folder / "tree"], check=True)
    subprocess.run([sys.executable, ROOT / "python/backend.py", folder / "tree", "any", folder], check=True)
    install = [sys.executable, "-m", "pip", "install", "--no-index", "--no-compile", "--target", folder / "site"]
    subprocess.run([*install, *folder.glob("*.whl")], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        patch.syspath_prepend(folder / "site")
        yield importlib.import_module("trit")


@pytest.fixture(scope="module")
def puppets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("puppets")
    puppet.write(folder / "greeter.gguf", DATA / "templates/qwen2.5.jinja", ANSWER)
    puppet.write(folder / "caller.gguf", DATA / "templates/qwen2.5.jinja", CALL, after_tool=TIME)
    puppet.write(folder / "thinker.gguf", DATA / "templates/qwen3.jinja", f"<think>\nHmm.\n</think>\n\n{ANSWER}")
    return folder


@pytest.fixture
def greeter(api, puppets):
    with api.Model(puppets / "greeter.gguf", threads=1) as model:
        yield model


@pytest.fixture
def babbler(api, fixtures):
    with api.Model(fixtures / "chat/tiny.gguf", threads=1) as model:
        yield model


def test_its_structs_and_enums_are_the_headers(api):
    """The compiler checks each place and size, and that a struct has no further member."""
    c, checks = api._library, []
    for name, struct in vars(c).items():
        if name.startswith("trit_"):
            checks.append(f"struct {name} {name}_value = {{{'{}, ' * len(struct._fields_)}}};")
            checks.append(f"static_assert(sizeof(struct {name}) == {ctypes.sizeof(struct)});")
            for field, *_ in struct._fields_:
                place = getattr(struct, field)
                checks.append(f"static_assert(offsetof(struct {name}, {field}) == {place.offset});")
                checks.append(f"static_assert(sizeof {name}_value.{field} == {place.size});")
    enums = {"KV": c.KV_TYPE, "SPEC": c.SPECULATION, "POOL": c.POOLING, "THINK": c.THINKING, "FINISH": c.FINISH}
    for prefix, members in enums.items():
        checks += [f"static_assert(TRIT_{prefix}_{name.upper()} == {i});" for i, name in enumerate(members)]
    checks += [f"static_assert(TRIT_E_{name.upper()} == -{i});" for i, name in enumerate(c.STATUS) if i]
    source = "\n".join(['#include "trit.h"', *checks])
    flags = ["-std=c++17", "-fsyntax-only", "-Werror=missing-field-initializers", f"-I{ROOT / 'include'}"]
    subprocess.run(["c++", *flags, "-xc++", "-"], input=source, text=True, check=True)


def test_a_chat_reuses_its_earlier_turns(greeter):
    messages = [{"role": "user", "content": "Hi"}]
    first = greeter.chat(messages)
    assert (first.text, first.finish, first.calls, first.notices) == (ANSWER, "stop", [], [])
    second = greeter.chat([*messages, first.message, *messages])
    assert second.text == ANSWER and second.reused_tokens >= first.prompt_tokens
    assert greeter.chat("Hi", stop="Tag").text == "Guten "
    assert greeter.chat("Hi", max_tokens=1).finish == "length"


def test_a_stream_keeps_the_thought_apart(api, puppets):
    with api.Model(puppets / "thinker.gguf") as model, model.stream("Hi") as stream:
        pieces = list(stream)
    assert len(pieces) > 2 and list(stream) == []
    assert "".join(piece.text for piece in pieces if piece.reasoning) == stream.reply.reasoning == "Hmm."
    assert "".join(piece.text for piece in pieces if not piece.reasoning) == stream.reply.text == ANSWER


def test_tools(api, puppets):
    tools = [{"name": "now", "parameters": {"type": "object", "properties": {"zone": {"type": "integer"}}}}]
    messages = [{"role": "user", "content": "What time is it?"}]
    with api.Model(puppets / "caller.gguf") as model:
        reply = model.chat(messages, tools=tools)
        assert (reply.finish, reply.calls) == ("calls", [{"name": "now", "arguments": {"zone": 2}}])
        assert model.chat([*messages, reply.message, {"role": "tool", "content": "23:00"}], tools=tools).text == TIME


def test_a_schema_and_an_image(api, fixtures):
    schema = {"type": "object", "properties": {"seen": {"type": "boolean"}}, "required": ["seen"]}
    schema["additionalProperties"] = False
    picture = fixtures / "vision/odd-1.png"
    with api.Model(fixtures / "vision/hf") as model:
        plain, by_path, by_bytes = (
            model.chat([{"role": "user", "content": "Look", "images": images}], schema=schema, thinking="off")
            for images in ([], [picture], [picture.read_bytes()])
        )
    assert isinstance(json.loads(by_path.text)["seen"], bool)
    assert by_path.prompt_tokens == by_bytes.prompt_tokens > plain.prompt_tokens


def test_seeds_and_threads(api, babbler):
    def ask(seed):
        reply = babbler.chat("Hi", sampling=api.Sampling(temperature=50), seed=seed, max_tokens=12)
        return reply.reasoning + reply.text

    with ThreadPoolExecutor(5) as pool:
        texts = list(pool.map(ask, [1, 1, 2, None, None]))
    assert texts[0] == texts[1] and len(set(texts)) == 4


def test_tokens_are_the_programs(trit, babbler, fixtures):
    text, model = "naïve 二\0<|im_end|>", fixtures / "chat/tiny.gguf"
    assert babbler.tokenize(text, special=True) == json.loads(trit("tokenize", model, input=text).stdout)
    assert babbler.detokenize(babbler.tokenize(text)) == text
    assert len(babbler.tokenize(text)) > len(babbler.tokenize(text, special=True)) and babbler.tokenize("") == []


def test_embeddings(babbler):
    vectors = babbler.embed(["one", "two"])
    assert np.shape(vectors) == (2, babbler.info.embedding) and np.allclose(np.linalg.norm(vectors, axis=1), 1)
    assert vectors[0] != vectors[1] == babbler.embed("two")[0]
    assert babbler.embed("one") == babbler.embed(["one"]) != babbler.embed("one", pooling="mean")
    assert babbler.embed([]) == []


def test_a_name_is_downloaded(api, puppets, tmp_path, monkeypatch):
    hub = FakeHub()
    try:
        hub.publish("o/n", {"m.gguf": (puppets / "greeter.gguf").read_bytes()})
        for name, value in {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": tmp_path,
            "HF_HUB_OFFLINE": "",
            "no_proxy": "*",
        }.items():
            monkeypatch.setenv(name, str(value))
        assert api.Model("o/n").chat("Hi").text == ANSWER
        with pytest.raises(api.Error, match="o/absent"):
            api.Model("o/absent")
    finally:
        hub.close()


def test_failures_name_their_cause(api, greeter, tmp_path):
    with pytest.raises(api.Error, match="absent.gguf") as raised:
        api.Model(tmp_path / "absent.gguf")
    assert raised.value.status == "not_found"
    with pytest.raises(api.Error):
        list(greeter.stream("Hi", schema={"type": "what"}))
    for messages, options, cause in [
        ("a\0b", {}, "NUL"),
        ("Hi", {"max_tokens": -1}, "max_tokens"),
        ("Hi", {"thinking": "much"}, "thinking"),
        ("Hi", {"tools": [{"type": "function", "function": {"name": "f"}}]}, "'name'"),
        ([{"role": "assistant", "tool_calls": []}], {}, "calls"),
        ([{"role": "user", "content": [{"type": "text"}]}], {}, "string"),
    ]:
        with pytest.raises((ValueError, TypeError), match=cause):
            greeter.chat(messages, **options)
    with pytest.raises(ValueError, match="-1"):
        greeter.detokenize([-1])


@pytest.mark.parametrize("how", ["stream", "model", "ctrl-c"])
def test_work_can_be_cancelled(api, babbler, monkeypatch, request, how):
    """The reply is held at its first piece until it is cancelled, so it cannot end by itself."""
    started = threading.Event()

    def hold(*fields):
        job = next(job for job in babbler._handle.running() if not job.done.is_set())
        started.set()
        job.cancelled.wait(60)

    monkeypatch.setattr(api._model, "Piece", hold)
    stream = babbler.stream("Hi", schema={"const": "many tokens follow the first"}, thinking="off")
    assert started.wait(60)
    if how == "ctrl-c":
        before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A run in the background has none.
        request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, _thread.interrupt_main).start()
            next(stream)
    else:
        (stream if how == "stream" else babbler).close()
    assert stream.reply.finish == "cancelled"
    babbler.close()
    with pytest.raises(ValueError, match="closed"):
        babbler.tokenize("Hi")


def test_the_manuals_example_runs(api, puppets, capsys):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)[1]
    example = example.replace('"bonsai2-2b"', f"{str(puppets / 'greeter.gguf')!r}, context=768")
    exec(example, {})
    assert re.fullmatch(f"{ANSWER}\\s+{{.*\nHello\n", capsys.readouterr().out, re.DOTALL)
