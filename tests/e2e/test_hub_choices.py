"""Community repositories: which files a name means, and what is refused before it is downloaded."""

import json
import os
import time
from pathlib import Path

import converted
import numpy as np
import packing
import pytest
import variants
from converted import PARTS
from fake_hub import FakeHub, answer, cut, ignore_range

OFFLINE = {"HF_HUB_OFFLINE": 1}
MIB = 1 << 20
COMMUNITY = ["M-Q4_K_M.gguf", "M-Q4_K_S.gguf", "M-UD-Q4_K_XL.gguf", "M-Q8_0.gguf", "mtp-M-Q8_0.gguf", "M.i1-Q6_K.gguf"]
COMMUNITY += ["M-Q2_K.gguf", "M-UD-Q2_K.gguf", "mmproj-F16-00001-of-00002.gguf", "mmproj-F16-00002-of-00002.gguf"]
COMMUNITY += [f"{stem}-0000{i}-of-00002.gguf" for stem in ("BF16/M-BF16", "Q5_K_M/model") for i in (1, 2)]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def hub(trit, cache):
    hub = FakeHub()
    hub.publish("o/m-GGUF", {name: name.encode() for name in COMMUNITY})
    hub.point(trit, cache)
    yield hub
    hub.close()


def pull(trit, model, **kwargs):
    return Path(trit("pull", model, **kwargs).stdout.removesuffix("\n"))


def listed(trit):
    return {model["name"]: model for model in json.loads(trit("list", "--json").stdout)["downloaded"]}


def whole_downloads(hub):
    """The files that were asked for to their end."""
    asked = [seen for seen in hub.requests("file") if seen.headers.get("Range", "-").endswith("-")]
    return [Path(seen.path.partition("?")[0]).name for seen in asked]


# Names


@pytest.mark.parametrize(
    ("model", "file"),
    [
        ("o/m-GGUF:q4_k_m", "M-Q4_K_M.gguf"),
        ("hf.co/o/m-GGUF:Q4_K_S", "M-Q4_K_S.gguf"),
        ("HuggingFace.co/o/m-GGUF", "M-Q4_K_M.gguf"),
        ("o/m-GGUF:latest", "M-Q4_K_M.gguf"),
        ("o/m-GGUF:UD-Q4_K_XL", "M-UD-Q4_K_XL.gguf"),
        ("o/m-GGUF:Q4_K_XL", "M-UD-Q4_K_XL.gguf"),
        ("o/m-GGUF:Q2_K", "M-Q2_K.gguf"),
        ("o/m-GGUF:UD-Q2_K", "M-UD-Q2_K.gguf"),
        ("o/m-GGUF:i1-Q6_K", "M.i1-Q6_K.gguf"),
        ("o/m-GGUF:Q8_0", "M-Q8_0.gguf"),
        ("o/m-GGUF:BF16", "BF16/M-BF16-00001-of-00002.gguf"),
        ("o/m-GGUF:M-BF16-00002-of-00002.gguf", "BF16/M-BF16-00001-of-00002.gguf"),
        ("o/m-GGUF:Q5_K_M", "Q5_K_M/model-00001-of-00002.gguf"),
        ("o/m-GGUF:mmproj", "mmproj-F16-00001-of-00002.gguf"),
    ],
)
def test_a_tag_chooses_as_in_ollama_and_llama_cpp(trit, hub, model, file):
    assert pull(trit, model).read_text() == file == pull(trit, model, env=OFFLINE).read_text()
    assert len(whole_downloads(hub)) == 1 + ("-of-" in file)


def test_the_last_part_of_a_name(trit, hub):
    assert "no such file or catalog model" in trit.refuses("pull", "m-gguf")
    path = pull(trit, "o/m-GGUF:Q4_K_M")
    assert pull(trit, "m-gguf") == path == pull(trit, "M-GGUF:q4_k_m")
    assert "no such file or catalog model" in trit.refuses("pull", "m-gguf:Q8_0")
    hub.publish("p/m-GGUF", {"other-Q8_0.gguf": b"other"})
    other = pull(trit, "p/m-GGUF")
    for command in ("pull", "rm"):
        assert "give one of o/m-GGUF:Q4_K_M, p/m-GGUF:Q8_0" in trit.refuses(command, "m-gguf")
    assert pull(trit, "m-gguf:Q8_0") == other
    trit("rm", "m-gguf:Q8_0")
    assert list(listed(trit)) == ["o/m-GGUF:Q4_K_M"]


@pytest.mark.parametrize("name", ["C:m.gguf", "m.gguf:stream.gguf", "nul.gguf", "Com1 .x/m.gguf", ".. /m.gguf"])
def test_a_name_that_windows_gives_a_meaning(trit, hub, cache, name):
    hub.publish("o/odd", {name: b"weights"})
    assert f"{name}: a file cannot have this name" in trit.refuses("pull", "o/odd")
    assert not cache.exists()


# Split files


@pytest.mark.parametrize("links", ["", "1"], ids=["links", "no links"])
def test_a_split_file_is_one_model(trit, hub, cache, serve, links):
    trit.env["HF_HUB_DISABLE_SYMLINKS"] = links
    files = {f"F16/{name}": converted.files()[name] for name in PARTS}
    hub.publish("o/split", files)
    hub.faults["file"] = [None] * 5 + [answer(404)]
    assert PARTS[2] in trit.refuses("pull", "o/split")
    assert "not downloaded" in trit.refuses("pull", "o/split", env=OFFLINE)
    assert listed(trit)["o/split:F16"]["path"] is None

    assert converted.error(converted.logits(trit, "o/split"), "qwen35") < 0.005
    assert {name: model["size"] for name, model in listed(trit).items()} == {
        "o/split:F16": sum(map(len, files.values()))
    }
    assert trit("validate", "split").stdout.count("matches the hub's checksum") == 3
    server = serve()
    assert [model["id"] for model in server.get("/v1/models").json["data"]] == ["o/split:F16"]
    server.stop()
    trit("rm", "o/split:F16")
    assert not list(cache.glob("models--*"))


def test_a_repository_that_lacks_a_part(trit, hub):
    hub.publish("o/split", {name: converted.files()[name] for name in PARTS[:2]})
    assert f"lacks {PARTS[2]}" in trit.refuses("pull", "o/split")
    assert hub.requests("file") == []


# Refusing early


def large(path, change=lambda model: None, **keys):
    """A sound model, with more than a header's worth of weights."""
    model = variants.gguf()
    model.tensors["token_embd.weight"] = np.zeros((4096, 128), np.float32), "F32"
    model.tensors["output.weight"] = np.zeros((4096, 128), np.float32), "F32"
    change(model)
    return model.write(path, **keys)


def with_iq2(model):
    model.tensors["blk.0.ffn_up.weight"] = packing.Encoded((128, 256), np.zeros(128 * 66, np.uint8)), "IQ2_XXS"


def with_sinks(model):
    model.tensors["blk.0.attn_sinks.weight"] = np.zeros(2, np.float32), "F32"


@pytest.mark.parametrize(
    ("change", "keys", "cause"),
    [
        (with_iq2, {}, "tensor blk.0.ffn_up.weight has unsupported type 16 (IQ2_XXS); choose another file"),
        (with_iq2, {"general.architecture": "clip"}, "IQ2_XXS"),
        (with_sinks, {}, "tensor blk.0.attn_sinks.weight has no part"),
        (id, {"general.architecture": "gemma3"}, "unsupported architecture gemma3"),
        (id, {"qwen3.attention.sliding_window": 512}, "sliding_window"),
        (id, {"tokenizer.ggml.model": "llama"}, "unsupported tokenizer"),
    ],
)
def test_a_gguf_is_judged_by_its_header(trit, hub, cache, tmp_path, monkeypatch, change, keys, cause):
    monkeypatch.setitem(packing.TYPE_IDS, "IQ2_XXS", 16)
    hub.publish("o/n", {"m.gguf": large(tmp_path / "m.gguf", change, **keys).read_bytes()})
    for command in (["pull", "o/n"], ["run", "o/n", "hi"]):
        assert cause in trit.refuses(*command)
    assert hub.ranges() == [f"bytes=0-{MIB - 1}"] * 2 and not cache.exists()


def test_every_part_is_judged_before_the_first_is_downloaded(trit, hub, tmp_path):
    parts = converted.split(large(tmp_path / "m.gguf"), tmp_path, "m")
    metadata, tensors = converted.read(parts[2])
    name = next(iter(tensors))
    variants.Gguf(metadata, {key.replace(name, "unknown"): value for key, value in tensors.items()}).write(parts[2])
    hub.publish("o/n", {part.name: part.read_bytes() for part in parts})
    assert name in trit.refuses("pull", "o/n")
    assert whole_downloads(hub) == []


@pytest.mark.parametrize(
    "faults", [[], [ignore_range] * 2, [cut(1000), None, answer(503)]], ids=["plain", "no ranges", "faults"]
)
def test_a_long_header_of_a_sound_model(trit, hub, tmp_path, faults):
    data = large(tmp_path / "m.gguf", **{"general.description": "x" * MIB}).read_bytes()
    hub.publish("o/n", {"m.gguf": data})
    hub.faults["file"] = list(faults)
    assert pull(trit, "o/n").read_bytes() == data
    assert hub.ranges()[-2:] == [f"bytes={MIB}-{4 * MIB - 1}", None]


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config.json", {"model_type": "gemma3"}, "unsupported architecture gemma3"),
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "awq"),
        ("config.json", {"quantization": {"bits": 4, "group_size": 64}}, "MLX"),
        ("tokenizer.json", {"model": {"type": "Unigram"}}, "tokenizer.json"),
    ],
)
def test_a_checkpoint_is_judged_by_its_small_files(trit, hub, tmp_path, file, changes, cause):
    folder = variants.folder(tmp_path / "m", "hf", "untied")
    sound = {path.name: path.read_bytes() for path in folder.iterdir()}
    variants.edit_json(folder / file, **changes)
    hub.publish("o/n", sound | {file: (folder / file).read_bytes()})
    assert cause in trit.refuses("pull", "o/n")
    assert not [name for name in whole_downloads(hub) if name.endswith(".safetensors")]
    hub.publish("o/n", sound)
    trit("inspect", "o/n")


def test_the_mtp_folder_of_a_pack(trit, hub):
    pack = {name: b"{}" for name in ("config.json", "tokenizer.json", "model.safetensors")}
    hub.publish("o/n", pack | {"mtp/head.safetensors": b"head", "mtp/README.md": b"no"})
    folder = pull(trit, "o/n")
    assert os.listdir(folder / "mtp") == ["head.safetensors"]
    (folder / "mtp/head.safetensors").unlink()
    assert pull(trit, "o/n", env=OFFLINE) == folder


# Rate limits


def test_a_rate_limit_that_is_used_up_is_waited_out(trit, hub):
    hub.faults["revision"] = [answer(429, headers={"RateLimit": '"api";r=5;t=200'})]
    hub.faults["tree"] = [answer(429, headers={"RateLimit": '"api"; r=0; t=0', "Retry-After": 200})]
    start = time.monotonic()
    told = trit("pull", "o/m-GGUF:Q8_0").stderr
    assert "trying again in 0 s" in told and "trying again in 1 s" in told and time.monotonic() - start >= 1
    hub.faults["revision"] = [answer(429, headers={"RateLimit": '"api";r=0;t=3000'})]
    assert "try again later" in trit.refuses("pull", "o/m-GGUF:Q2_K")


# The default file of bonsai2.5-27b

CATALOG = json.loads((Path(__file__).parents[2] / "src/hub/catalog.json").read_text())
BONSAI = next(model for model in CATALOG["models"] if model["name"] == "bonsai2.5-27b")


def place(cache, packing):
    """Puts a hole of the right size where the download would be."""
    file = next(file for file in BONSAI["files"] if file["packing"] == packing)
    path = cache / f"models--{BONSAI['repo'].replace('/', '--')}" / "snapshots" / BONSAI["revision"] / file["name"]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, file["size"])
    return path


def test_the_default_has_an_mtp_head_but_a_plain_file_stays_in_use(trit, hub, cache):
    trit.refuses("pull", "bonsai2.5-27b")
    assert hub.seen[0].path.endswith("/Ternary-Bonsai-2.5-27B-PQ2_0-mtp.gguf")
    hub.seen.clear()
    plain = place(cache, "PQ2_0")
    assert pull(trit, "bonsai2.5-27b") == plain == pull(trit, BONSAI["repo"]) and hub.seen == []
    assert list(listed(trit)) == ["bonsai2.5-27b"]
    assert "not downloaded" in trit.refuses("pull", "bonsai2.5-27b:PQ2_0_mtp", env=OFFLINE)
    with_head = place(cache, "PQ2_0_mtp")
    assert pull(trit, "bonsai2.5-27b") == with_head == pull(trit, "Ternary-Bonsai-2.5-27B-GGUF:latest")
    assert list(listed(trit)) == ["bonsai2.5-27b", "bonsai2.5-27b:PQ2_0"]
    trit("rm", "bonsai2.5-27b")
    assert plain.exists() and not with_head.exists()
