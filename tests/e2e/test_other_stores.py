"""Models that Ollama or LM Studio downloaded. The manifests are as Ollama 0.9.6 writes them."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import adapters
import converted
import pytest
from clients import write_puppet
from converted import PARTS, logits
from fake_hub import FakeHub
from test_hub import BONSAI_FILE, BONSAI_REPO, BONSAI_SHA256, BONSAI_SIZE


class Ollama:
    def __init__(self, root):
        self.root = root
        (root / "blobs").mkdir(parents=True)

    def blob(self, data):
        return self.root / "blobs" / f"sha256-{hashlib.sha256(data).hexdigest()}"

    def add(self, path, **layers):
        """Returns the path of the weights."""
        manifest = self.root / "manifests" / ("registry.ollama.ai/library/" * (path.count("/") == 1) + path)
        manifest.parent.mkdir(parents=True, exist_ok=True)
        entries = []
        for kind, data in layers.items():
            self.blob(data).write_bytes(data)
            digest = self.blob(data).name.replace("-", ":")
            entries.append({"mediaType": f"application/vnd.ollama.image.{kind}", "digest": digest, "size": len(data)})
        manifest.write_text(json.dumps({"schemaVersion": 2, "layers": entries}))
        return self.blob(layers.get("model", b""))


@pytest.fixture
def home(trit):
    return Path(trit.env["HOME"])


@pytest.fixture
def ollama(home):
    return Ollama(home / ".ollama" / "models")


def shelve(root, repo, files):
    for name, data in files.items():
        (root / repo / name).parent.mkdir(parents=True, exist_ok=True)
        (root / repo / name).write_bytes(data)
    return root / repo


def pull(trit, model, **kwargs):
    return Path(trit("pull", model, **kwargs).stdout.removesuffix("\n"))


def listed(trit):
    return {model["name"]: model for model in json.loads(trit("list", "--json").stdout)["downloaded"]}


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


def hole(path, size):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()
    os.truncate(path, size)
    return path


# Ollama


def test_ollamas_names(trit, ollama):
    blobs = {
        "cat:latest": ollama.add("cat/latest", model=b"1"),
        "cat:8b": ollama.add("cat/8b", model=b"2"),
        "dog:2b": ollama.add("dog/2b", model=b"3"),
        "me/fox:latest": ollama.add("registry.ollama.ai/me/fox/latest", model=b"4"),
        "hf.co/o/owl-GGUF:Q4_K_M": ollama.add("hf.co/o/owl-GGUF/Q4_K_M", model=b"5"),
        "library/bonsai-8b:Q1_0": ollama.add("bonsai-8b/Q1_0", model=b"6"),
        "bonsai-8b:latest": ollama.add("bonsai-8b/latest", model=b"7"),
    }
    assert {name: (Path(m["path"]), m["keeper"]) for name, m in listed(trit).items()} == {
        name: (path, "Ollama") for name, path in blobs.items()
    }
    others = {"cat": "cat:latest", "library/CAT:8B": "cat:8b", "registry.ollama.ai/library/cat:8b": "cat:8b"}
    others |= {"dog": "dog:2b", "me/fox": "me/fox:latest", "fox": "me/fox:latest"}
    others |= dict.fromkeys(["o/owl-GGUF", "huggingface.co/o/owl-gguf:q4_k_m", "owl-gguf"], "hf.co/o/owl-GGUF:Q4_K_M")
    for name, meant in ({name: name for name in blobs} | others).items():
        assert pull(trit, name) == blobs[meant], name
    for name in ("cat:70b", "o/owl-GGUF:Q8_0", "bonsai-8b", "you/fox"):
        trit.refuses("pull", name)
    ollama.add("dog/4b", model=b"8")
    assert "give one of dog:2b, dog:4b" in trit.refuses("pull", "dog")


def test_ollama_models_names_the_store(trit, ollama, tmp_path):
    ollama.add("cat/latest", model=b"at home")
    moved = Ollama(tmp_path / "moved").add("cat/latest", model=b"moved")
    assert pull(trit, "cat", env={"OLLAMA_MODELS": tmp_path / "moved"}) == moved


def test_ollamas_store_is_only_read(trit, serve, ollama, tmp_path):
    ollama.add("tiny/2b", model=converted.files()["qwen2.gguf"], template=b"{{ .Prompt }}")
    before = state(ollama.root)
    assert converted.error(logits(trit, "tiny:2b"), "qwen2") < 0.005
    assert "not Ollama's" in trit("run", "tiny", "hi", "-n", 1).stderr
    assert "matches Ollama's checksum" in trit("validate", "tiny").stdout
    assert "tiny:2b" in trit("list").stdout
    server = serve()
    assert [model["id"] for model in server.get("/v1/models").json["data"]] == ["tiny:2b"]
    assert server.ask("/completion", model="tiny", prompt="hi", n_predict=1)["model"] == "tiny:2b"
    assert "this model is Ollama's" in trit.refuses("rm", "tiny:2b")
    assert state(ollama.root) == before


def test_ollamas_system_prompt_and_parameters_are_defaults(trit, serve, ollama, tmp_path):
    weights = write_puppet(tmp_path / "m.gguf", "qwen2.5", "One. Two. Three.").read_bytes()
    parameters = {"temperature": 0.25, "top_k": 7, "repeat_last_n": 9, "num_ctx": 64, "stop": ["<|im_end|>", "Two"]}
    ollama.add("base/latest", model=weights)
    ollama.add("mario/latest", model=weights, system="Be Mário.".encode(), params=json.dumps(parameters).encode())
    ollama.add("curt/latest", model=weights, params=b'{"num_predict": 1}')
    assert trit("run", "mario", "hi").stdout.strip() == "One."
    assert trit("run", "mario", "hi", "--stop", "Three").stdout.strip() == "One. Two."

    def prompt(model, *roles):
        messages = [{"role": role, "content": "Hi."} for role in roles]
        return server.ask("/apply-template", model=model, messages=messages)["prompt"]

    def sampling(model):
        settings = server.get(f"/props?model={model}").json["default_generation_settings"]["params"]
        return settings["temperature"], settings["top_k"], settings["repeat_last_n"]

    def chat(model, **fields):
        return server.ask("/v1/chat/completions", model=model, messages=[{"role": "user", "content": "Hi."}], **fields)

    server = serve("mario", "--top-k", 3)
    assert prompt("mario", "user").startswith("<|im_start|>system\nBe Mário.<|im_end|>\n<|im_start|>user")
    assert "Mário" not in prompt("mario", "system", "user") + prompt("base", "user")
    assert (sampling("mario"), sampling("base")) == ((0.25, 3, 9), (pytest.approx(0.8), 3, 64))
    assert chat("base")["choices"][0]["message"]["content"] == "One. Two. Three."
    assert chat("mario")["choices"][0]["message"]["content"].strip() == "One."
    assert [chat("curt", **limit)["usage"]["completion_tokens"] for limit in ({}, {"max_tokens": 2})] == [1, 2]


def test_ollamas_system_prompt_is_that_of_run(trit, ollama, fixtures, tmp_path):
    model, adapter = fixtures / "llama-mixed.gguf", tmp_path / "llama.gguf"
    adapters.Adapter("llama").write(tmp_path)
    ollama.add("own/latest", model=model.read_bytes(), adapter=adapter.read_bytes(), system=b"Be brief.")
    ask = ["hi", "-n", 8, "--temp", 0]
    by_path = ["run", model, "--lora", adapter, *ask]
    assert trit("run", "own", *ask).stdout == trit(*by_path, "--system", "Be brief.").stdout != trit(*by_path).stdout


def test_ollamas_settings_that_cannot_be_read(trit, ollama):
    model = converted.files()["qwen2.gguf"]
    ollama.add("hot/latest", model=model, params=b'{"temperature": "high"}')
    assert "temperature must be a number" in trit.refuses("run", "hot", "hi")
    ollama.add("lost/latest", model=model, system=b"lost")
    ollama.blob(b"lost").unlink()
    assert "Ollama's system prompt" in trit.refuses("run", "lost", "hi")


def test_ollamas_projector(trit, ollama, fixtures):
    vision = fixtures / "vision"
    model, tower = vision / "model-PQ2_0.gguf", vision / "mmproj-Q8_0.gguf"
    ollama.add("eyes/latest", projector=tower.read_bytes(), model=model.read_bytes())
    ask = ["What is it?", "--image", vision / "first.png", "-n", 12, "--temp", 0]
    assert trit("run", "eyes", *ask).stdout == trit("run", model, "--mmproj", tower, *ask).stdout != ""
    ollama.add("eyes/other", projector=(vision / "mmproj-F16.gguf").read_bytes(), model=model.read_bytes())
    assert "--mmproj" in trit.refuses("run", "eyes", *ask)


def test_ollamas_adapter_is_applied_or_the_model_refused(trit, serve, ollama, fixtures, tmp_path):
    base, adapter = fixtures / "llama-mixed.gguf", tmp_path / "llama.gguf"
    adapters.Adapter("llama").write(tmp_path)
    ollama.add("base/latest", model=base.read_bytes())
    ollama.add("tuned/latest", model=base.read_bytes(), adapter=adapter.read_bytes())
    assert logits(trit, "tuned") == logits(trit, base, "--lora", adapter) != logits(trit, "base")
    ask = {"prompt": "hi", "n_predict": 8, "temperature": 0}
    server = serve("tuned")
    reply = server.ask("/completion", **ask)
    assert reply["model"] == "tuned"
    assert reply["content"] == serve(base, "--lora", adapter).ask("/completion", **ask)["content"]
    plain = server.ask("/completion", model="base", **ask)
    assert plain["content"] == serve(base).ask("/completion", **ask)["content"] != reply["content"]
    for other in serve(), serve("base"):
        assert other.ask("/completion", model="tuned", **ask)["content"] == reply["content"]
        assert other.ask("/completion", model="base", **ask)["content"] == plain["content"]
    for command in (["pull", "tuned"], ["convert", "tuned", tmp_path / "out.gguf"]):
        assert f"--lora {ollama.blob(adapter.read_bytes())}" in trit.refuses(*command)


def test_ollamas_models_that_cannot_be_used(trit, ollama):
    ollama.add("primed/latest", model=b"primed", messages=b'[{"role": "user", "content": "Hi"}]')
    assert "MESSAGE" in trit.refuses("run", "primed", "hi")
    ollama.add("cloud/latest", params=b"{}")
    ollama.add("gone/latest", model=b"gone").unlink()
    ollama.add("sound/latest", model=b"sound")
    manifests = ollama.root / "manifests/registry.ollama.ai/library/sound"
    (manifests / "cut").write_text("{")
    (manifests / "outside").write_text((manifests / "latest").read_text().replace("sha256:", "sha256:../"))
    assert "no GGUF file" in trit.refuses("run", "cloud", "hi")
    assert "weights are missing" in trit.refuses("run", "gone", "hi")
    assert "manifest is damaged" in trit.refuses("run", "sound:outside", "hi")
    assert [name for name, model in listed(trit).items() if model["path"]] == ["sound:latest"]


def test_a_catalog_model_is_found_in_ollamas_store_by_its_digest(trit, ollama):
    blob = hole(ollama.root / "blobs" / f"sha256-{BONSAI_SHA256}", BONSAI_SIZE)
    assert pull(trit, "bonsai-1.7b") == blob
    assert "this model is Ollama's" in trit.refuses("rm", "bonsai-1.7b")


# LM Studio


def test_lm_studios_models(trit, home, fixtures):
    root = home / ".lmstudio" / "models"
    files = {name: converted.files()[name] for name in PARTS}
    repo = shelve(root, "Pub/Cat-GGUF", {"cat-Q8_0.gguf": b"8", "downloading_cat-Q6_K.gguf.part": b"6"})
    shelve(root, "Pub/Cat-GGUF/F16", files)
    shelve(root, "Pub/Half-GGUF", {PARTS[0]: files[PARTS[0]]})
    pack = shutil.copytree(fixtures / "dense-1bit-mlx", root / "Pub/Dog-mlx")
    before = state(root)
    assert {name: model["keeper"] for name, model in listed(trit).items()} == dict.fromkeys(
        ["Pub/Cat-GGUF:Q8_0", "Pub/Cat-GGUF:F16", "Pub/Dog-mlx"], "LM Studio"
    )
    assert pull(trit, "pub/cat-gguf:q8_0") == repo / "cat-Q8_0.gguf" == pull(trit, "cat-gguf:Q8_0")
    assert converted.error(logits(trit, "Pub/Cat-GGUF:F16"), "qwen35") < 0.005
    assert pull(trit, "dog-mlx") == pack
    assert "not downloaded" in trit.refuses("pull", "Pub/Half-GGUF")
    for name in ("Pub/Cat-GGUF:Q8_0", "dog-mlx"):
        assert "this model is LM Studio's" in trit.refuses("rm", name)
    assert state(root) == before


def test_where_lm_studio_keeps_them(trit, home, tmp_path):
    for root in (
        home / ".lmstudio/models",
        home / ".cache/lm-studio/models",
        tmp_path / "home/models",
        tmp_path / "big",
    ):
        repo = shelve(root, "o/n", {"m.gguf": b"m"})
        if root == tmp_path / "home/models":
            (home / ".lmstudio-home-pointer").write_bytes(f"\ufeff{root.parent}\r\n".encode())
        if root == tmp_path / "big":
            (tmp_path / "home/settings.json").write_text(json.dumps({"downloadsFolder": f"{root}/"}))
        assert pull(trit, "o/n") == repo / "m.gguf"


def test_what_is_missing_goes_to_the_hubs_cache(trit, home, tmp_path):
    root = home / ".lmstudio" / "models"
    ours = shelve(root, "o/n", {"m-Q8_0.gguf": b"8"}) / "m-Q8_0.gguf"
    before, hub = state(root), FakeHub()
    hub.publish("o/n", {"m-Q8_0.gguf": b"8", "m-F16.gguf": b"16", "mmproj-F16.gguf": b"eyes"})
    hub.point(trit, tmp_path / "cache")
    assert pull(trit, "o/n:Q8_0") == ours and hub.seen == []
    paths = [Path(line) for line in trit("pull", "o/n:Q8_0", "--mmproj").stdout.splitlines()]
    assert paths[1].is_relative_to(tmp_path / "cache") and pull(trit, "o/n:F16").is_relative_to(tmp_path / "cache")
    hub.close()
    assert state(root) == before


@pytest.mark.release
@pytest.mark.parametrize("folder", [".lmstudio/models/{}", ".cache/huggingface/hub/models--{}/snapshots/" + "a" * 40])
def test_a_plain_file_stands_for_a_catalog_model_only_with_its_digest(trit, home, folder):
    repo = BONSAI_REPO.replace("/", "--") if "snapshots" in folder else BONSAI_REPO
    path = hole(home / folder.format(repo) / BONSAI_FILE, BONSAI_SIZE)
    first, second = (trit("pull", "bonsai-1.7b", status=1).stderr for _ in range(2))
    assert "checking the copy" in first and "checking the copy" not in second and "not downloaded" in second
    # No test has the real file, so its digest goes where the one of these zeros was noted.
    [note] = (home / ".cache/trit/checksums").iterdir()
    assert note.read_text() == hashlib.sha256(bytes(BONSAI_SIZE)).hexdigest()
    note.write_text(BONSAI_SHA256)
    assert pull(trit, "bonsai-1.7b") == path
    os.utime(path)
    assert "not downloaded" in trit.refuses("pull", "bonsai-1.7b")
