"""Writes each fuzz target's first inputs, from tests/data and $TRIT_FIXTURES, and a dictionary, from its parser.

usage: seeds.py FOLDER

FOLDER/NAME/ gets the inputs, with those in findings/, and FOLDER/NAME.dict the words."""

import io
import json
import os
import re
import shutil
import struct
import sys
import tarfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import fixtures
import kquants

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
DATA = ROOT / "tests/data"
FIXTURES = Path(os.environ["TRIT_FIXTURES"])

Seeds = Iterator[bytes]


def fields(*values: object) -> bytes:
    """The input that fuzz.h's split_field reads. What is not text is written as JSON."""

    def encode(value: object) -> bytes:
        if isinstance(value, bytes):
            return value
        return (
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        ).encode()

    return b"\n-----\n".join(map(encode, values))


def load(name: str) -> Any:
    return json.loads((DATA / name).read_text())


def literals_of(name: str) -> list[str]:
    """The strings of a unit test, whose tables have the malformed cases."""
    code = re.sub(r'"\s+"|\'"\'', "", (ROOT / "tests/unit/text" / name).read_text())
    return [text.replace(r"\n", "\n").replace("\\\\", "\\") for text in re.findall(r'"((?:[^"\\\n]|\\.)*)"', code)]


def jinja() -> Seeds:
    cases = load("jinja_cases.json")
    for source, _ in cases["language"]:
        words = set(re.findall(r"\w+", source))
        used = {name: value for name, value in cases["variables"].items() if name in words}
        yield fields(source, used)
    for text in [*literals_of("test_jinja.c"), "{{ strftime_now('%d %b') }}{{ raise_exception(u) }}"]:
        if text.startswith("{") and "range(" not in text:
            yield fields(text, {"u": " a,b ", "n": 7, "d": {"k": [1, "x"]}})
    yield fields("{{ namespace(a=u).a }}{{ dict(a=u) }}", {"u": "a"})
    for name in ["smollm2", "qwen2.5", "qwen3"]:
        template = (DATA / f"templates/{name}.jinja").read_text()
        yield fields(template, cases["conversations"]["history"])


def schema() -> Seeds:
    yield from (fields(text.replace("'", '"')) for text in literals_of("test_grammar.c") if text.startswith("{'"))
    yield from (fields(text, "ab(c") for text in literals_of("test_gbnf.c") if "::=" in text)
    for block in (DATA / "schemas.txt").read_text().split("\n\n"):
        source, *texts = block.strip().split("\n")
        for text in [line[2:] for line in texts if line.startswith("+")][:2]:
            yield fields(source, text)
        if '"min' in source and '"max' in source:  # nothing may be left that fits
            yield fields(re.sub('"(min|max)', lambda word: '"max' if word[1] == "min" else '"min', source))
        if not source.startswith("#"):
            tool = f'{{"properties": {{"a": {source}}}, "required": ["a"]}}'
            yield fields(tool, '<tool_call>\n{"name": "f", "arguments": {"a": ', "json")
            yield fields(tool, "<tool_call>\n<function=f>\n<parameter=a>\n", "xml")


def reply() -> Seeds:
    calls = load("rendered_calls.json")
    for rendering in calls["renderings"]:
        for call in re.findall(r"<tool_call>.*?\n</tool_call>", rendering["text"], re.DOTALL):
            yield fields(call, calls["tools"][:1], "x" * ("<function" in call))
    yield fields("<think>\nSo\n</think>\n\nA stop, or an end", [], "", "stop!", "end")
    literals = [text.replace("`", '"') for text in literals_of("test_calls.c")]
    tools = json.loads(next(text for text in literals if text.startswith('[{"function"')))
    for text in literals:
        if "<" in text or "{" in text:
            yield fields(text, tools, "x" * ("<function" in text))


def tokenizer() -> Seeds:
    file = json.loads((FIXTURES / "dense-1bit-hf/tokenizer.json").read_text())
    words = [*"Ġtheoc12!ĊÃ©Ìģ", "Ġt", "he", "Ġthe", "12"]
    file["model"] |= {"vocab": {word: i for i, word in enumerate(words)}, "merges": ["Ġ t", ["h", "e"], "Ġt he", "1 2"]}
    for i, token in enumerate(file["added_tokens"]):
        token |= {"id": len(words) + i, "special": i > 0, "normalized": i == 0}
    config = {"eos_token": {"content": "<|im_end|>"}, "chat_template": [{"name": "default", "template": "x"}]}
    yield fields("the the\n121 the\u0301 é!", file, config, {"eos_token_id": [1], "text_config": {"bos_token_id": 2}})
    file["post_processor"] = {"processors": [{"single": [{"SpecialToken": {"id": "<|im_start|>"}}]}]}
    steps = [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel"}]
    file |= {"normalizer": None, "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps}}
    yield fields("<|im_start|>the 12<|endoftext|> cot", file)
    yield fields("the he", file | {"model": file["model"] | {"ignore_merges": True}})
    yield fields(
        "한국어 \u1100\u1161\u11a8 a\u0323\u0307 😀<|im_end|>",
        json.loads((FIXTURES / "llama-hf/tokenizer.json").read_text()),
    )


def request() -> Seeds:
    calls = load("rendered_calls.json")
    written = calls["renderings"][0]["text"].replace("<think>\n", "<think>\nSo")[:230]
    for protocol, bodies in json.loads((HERE / "requests.json").read_text()).items():
        for body in bodies:
            yield fields(body, protocol, written)
            yield fields(body, protocol, "", "no_vision")
            yield fields(body | {"stream": True}, protocol, written)
    for name, conversation in load("jinja_cases.json")["conversations"].items():
        yield fields(conversation, "chat", name)


def cache() -> Seeds:
    save, ask, evict, restart, damage = range(5)
    for model in range(3):
        for how in range(16):
            first, second = [150, 255, 1], [100, 70, 0]
            steps = [save, *first, save, *second, damage, how, 0, how, 120, 3, restart, ask, *first]
            yield bytes([model, *steps, ask, *second, evict, 10, 255])


# Model files


def describe_gguf(path: Path) -> tuple[dict[str, Any], dict[str, list[int]], int]:
    """The keys, the type and shape of each tensor, and the header's size."""
    file = io.BytesIO(path.read_bytes())

    def read(kind: int) -> Any:
        if kind == 8:
            return file.read(read(10)).decode()
        if kind == 9:
            kind = read(4)
            return [read(kind) for _ in range(read(10))]
        form = "<" + "BbHhIif?..Qqd"[kind]
        return struct.unpack(form, file.read(struct.calcsize(form)))[0]

    file.seek(8)
    n_tensors, n_keys = read(10), read(10)
    keys = {read(8): read(read(4)) for _ in range(n_keys)}
    tensors = {}
    for _ in range(n_tensors):
        name, dims, kind, _ = read(8), [read(10) for _ in range(read(4))], read(4), read(10)
        tensors[name] = [kind, *dims]
    return keys, tensors, file.tell()


def gguf_seed(path: Path, target: str = "") -> bytes:
    keys, tensors, _ = describe_gguf(path)
    if not target:
        words = {"tokens": ["!", "Ġ", "t", "Ġt", "<|im_end|>"], "token_type": [1, 1, 1, 1, 3], "eos_token_id": 4}
        keys |= {f"tokenizer.ggml.{key}": value for key, value in words.items()}
        keys |= {"tokenizer.ggml.bos_token_id": 0, "tokenizer.chat_template": "x"}
    return fields({"keys": keys, "tensors": tensors}, "", target)


def small_models(folder: Path) -> Path:
    """The fixtures' kinds of model, with the fewest tensors."""
    for name, spec in fixtures.SPECS.items():
        width = 256 if name == "llama" else 128
        sizes = {
            "embd": width,
            "ff": width,
            "heads": 2,
            "kv_heads": 1,
            "head_dim": 128,
            "key_heads": 1,
            "value_heads": 2,
        }
        layers = 2 if spec.arch == "qwen35" else 1
        small = replace(spec, **sizes, layers=layers, interval=2, block=min(spec.block, 128))  # type: ignore[arg-type]
        fixtures.Model(name, small).write(folder)
    small = replace(kquants.SPECS["k-llama"], ff=256, layers=1)
    kquants.KModel("k-llama", small).write_gguf(folder / "k-llama-mixed.gguf", "mixed")
    return folder


def gguf() -> Seeds:
    with TemporaryDirectory() as folder:
        for path in sorted(small_models(Path(folder)).glob("*.gguf")):
            yield gguf_seed(path)
            if path.name.startswith(("dense-ternary-Q2_0", "rotated-v2-PQ2_0")):
                size = describe_gguf(path)[2]
                yield fields(path.read_bytes()[:size], path.stat().st_size - size)
    with TemporaryDirectory() as folder, tarfile.open(DATA / "converted/files.tar.xz") as archive:
        archive.extractall(folder)
        yield from (gguf_seed(Path(folder, f"{name}.gguf")) for name in ("llama", "qwen2", "qwen35"))
        parts = [describe_gguf(path) for path in sorted(Path(folder).glob("split-*"))]
        brief = [{key: v for key, v in keys.items() if not key.startswith("tokenizer.")} for keys, _, _ in parts]
        yield fields([{"keys": keys, "tensors": part[1]} for keys, part in zip(brief, parts, strict=True)], "")
    yield gguf_seed(FIXTURES / "mtp-ollama.gguf")
    for target in ["dense-1bit-Q1_0", "dense-ternary-PQ2_0", "hybrid-1bit-Q1_0", "rotated-v2-PQ2_0"]:
        for path in sorted(FIXTURES.glob(target.rsplit("-", 1)[0] + "-d*.gguf")):
            yield gguf_seed(path, f"{target}.gguf")
    yield gguf_seed(FIXTURES / "lora/rotated-v2.gguf", "rotated-v2-PQ2_0.gguf")
    keys, tensors, _ = describe_gguf(FIXTURES / "dense-ternary-dflash.gguf")
    reduced = {"d2t": [27, 1], "output.weight": [1, 384, 1]}  # the data is zeros, which make one distinct token
    yield fields({"keys": keys, "tensors": tensors | reduced}, "", "dense-ternary-PQ2_0.gguf")
    keys = {"general.type": "kv-mean-center", "kv_mean_center.k_rot": True}
    means = {f"kv_bar.blk.{layer}.k": [0, 256] for layer in range(2)}
    yield fields({"keys": keys, "tensors": means}, "", "dense-1bit-Q1_0.gguf")
    for path in sorted(FIXTURES.glob("vision/mmproj-*.gguf")):
        yield gguf_seed(path, "vision/model-PQ2_0.gguf")


def describe_folder(folder: Path) -> dict[str, object]:
    tensors: dict[str, object] = {}
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        tensors |= {name: [entry["dtype"], *entry["shape"]] for name, entry in header.items() if "shape" in entry}
    return tensors


def folder_seed(folder: Path, index: object = "") -> bytes:
    config, preprocessor = json.loads((folder / "config.json").read_text()), folder / "preprocessor_config.json"
    settings = preprocessor.read_text() if preprocessor.exists() else ""
    return fields(config, describe_folder(folder), index, settings, describe_folder(folder / "mtp") or "")


def safetensors() -> Seeds:
    with TemporaryDirectory() as folder:
        for config in sorted(small_models(Path(folder)).glob("*/config.json")):
            yield folder_seed(config.parent)
        yield folder_seed(Path(folder, "llama-hf"), {"weight_map": {"a": "shard", "b": "shard"}})
    for name in ["mtp-hf", "mtp-mlx", "rotated-v2-mlx-mtp", "vision/hf", "vision/mlx"]:
        yield folder_seed(FIXTURES / name)
    peft = FIXTURES / "lora/mtp-peft"
    yield fields(json.loads((peft / "adapter_config.json").read_text()), describe_folder(peft))
    header = b'{"a":{"dtype":"F16","shape":[1,2],"data_offsets":[0,4]}}'
    yield fields({}, len(header).to_bytes(8, "little") + header + bytes(4))


def store() -> Seeds:
    files = [
        "M-Q4_K_M.gguf",
        "M-UD-Q4_K_XL.gguf",
        "mmproj-F16.gguf",
        "config.json",
        "tokenizer.json",
        "mtp/a.safetensors",
    ]
    files += ["model.safetensors", "Q8_0/m-00001-of-00002.gguf", "Q8_0/m-00002-of-00002.gguf", "nul.Q2_K.gguf"]
    kinds = ["model", "projector", "adapter", "params"]
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{k}", "digest": "sha256:" + "a" * 64, "size": 1} for k in kinds
    ]
    for name in ["hf.co/o/n", "o/n:UD-Q4_K_XL", "o/n:q8_0", "o/n:mmproj", "o/n:safetensors", "n:Q2_K", "bonsai2.5-27b"]:
        yield fields(name, "\n".join(files), {"layers": layers})


# Each target's seeds, and the sources whose string literals are its dictionary.
TARGETS: dict[str, tuple[Callable[[], Seeds], list[str]]] = {
    "cache": (cache, ["engine/cache/record.c"]),
    "gguf": (
        gguf,
        ["format/gguf*.c", "model/*.c", "model/draft/*.c", "model/lora/*.c", "text/tokenizer/tokenizer_gguf.c"],
    ),
    "jinja": (jinja, ["text/jinja/*.c"]),
    "reply": (reply, ["text/*.h", "text/reply/*.c", "text/reply/calls/*.[ch]"]),
    "request": (request, ["server/protocols/*.c", "chat/*.h", "text/template.c", "text/*.h"]),
    "safetensors": (safetensors, ["format/*.c", "model/*.c", "model/lora/*.c"]),
    "schema": (schema, ["text/grammar/*.c"]),
    "store": (store, ["hub/choose.c", "hub/listing.c", "hub/name.c", "hub/ollama_manifest.c", "hub/store_names.c"]),
    "tokenizer": (tokenizer, ["text/tokenizer/tokenizer*.c"]),
}


def dictionary(patterns: list[str]) -> str:
    paths: list[Path] = []
    for pattern in patterns:
        paths += sorted((ROOT / "src").glob(pattern)) or sys.exit(f"no source matches {pattern}")
    code = re.sub(r"#include.*|'\\?.'", "", "".join(path.read_text() for path in paths))
    literals = {text.replace(r"\n", r"\x0a") for text in re.findall(r'"(?:[^"\\\n]|\\.)*"', code)}
    word = re.compile(r'"([!#-\[\]-~]|\\["\\]|\\x0a){1,48}"')
    return "".join(f"{literal}\n" for literal in sorted(literals) if word.fullmatch(literal))


def main() -> None:
    out = Path(sys.argv[1])
    shutil.rmtree(out, ignore_errors=True)
    for name, (seeds, sources) in TARGETS.items():
        (out / name).mkdir(parents=True)
        for finding in HERE.glob(f"findings/{name}-*"):
            shutil.copy(finding, out / name)
        for number, seed in enumerate(seeds()):
            (out / name / f"{number:03}").write_bytes(seed)
        (out / f"{name}.dict").write_text(dictionary(sources))


if __name__ == "__main__":
    main()
