"""--lora and --lora-scaled, against peft on transformers. See tests/data/adapters/README.md."""

import functools
import hashlib
import json
import platform
import shutil

import converted
import kquants
import numpy as np
import pytest
from adapters import DATA, TOKENS, Adapter, write_peft
from evaluating import write_lines
from packing import write_gguf
from test_cuda import emulated  # noqa: F401
from test_gpu import LAVAPIPE, needs_lavapipe

FLOAT_BOUND, INT8_BOUND = 0.005, 0.06
LLAMA, ROTATED = "llama-mixed.gguf", "rotated-v1-PQ2_0.gguf"
Q = "base_model.model.model.layers.0.self_attn.q_proj"

adapter = functools.cache(Adapter)


@pytest.fixture(scope="module")
def lora(tmp_path_factory):
    """lora("llama.gguf") and lora("llama-peft") are the paths of that adapter."""
    folder = tmp_path_factory.mktemp("lora")

    def path(name):
        if not (folder / name).exists():
            adapter(name.removesuffix(".gguf").removesuffix("-peft")).write(folder)
        return folder / name

    return path


@pytest.fixture
def logits(trit, fixtures, tmp_path):
    def compute(model, *flags, count=TOKENS, **kwargs):
        tokens = (fixtures / f"{model.rsplit('-', 1)[0]}.tokens").read_text().split(",")[:count]
        trit("logits", fixtures / model, "--tokens", ",".join(tokens), "--out", tmp_path / "out", *flags, **kwargs)
        return (tmp_path / "out").read_bytes()

    return compute


@pytest.fixture
def refusal(trit, fixtures, tmp_path):
    def refuse(*flags, **kwargs):
        return trit.refuses("logits", fixtures / LLAMA, "--tokens", 1, "--out", tmp_path / "out", *flags, **kwargs)

    return refuse


def error(name, data):
    ours = np.frombuffer(data, "<f4")
    theirs = np.fromfile(DATA / f"{name}.logits", "<f4")[: ours.size]
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def both(lora):
    return "--lora-scaled", f"{lora('rotated-v1-peft')}:0.5", "--lora-scaled", f"{lora('rotated-v1-writers.gguf')}:-1.5"


@pytest.mark.release
@pytest.mark.parametrize(
    "model", [LLAMA, "qwen2-mixed.gguf", "hybrid-1bit-Q1_0.gguf", ROTATED, "rotated-v1-mlx", "rotated-v2-PTQ1_0.gguf"]
)
def test_both_containers_match_peft(logits, lora, model):
    name = model.rsplit("-", 1)[0]
    assert error(name, logits(model)) > 3 * INT8_BOUND
    for file, flags, bound in [(model, [], INT8_BOUND), (f"{name}-hf", ["--no-quantize"], FLOAT_BOUND)]:
        ours = logits(file, "--lora", lora(f"{name}-peft"), *flags)
        assert error(name, ours) < bound
        assert name == "qwen2" or ours == logits(file, "--lora", lora(f"{name}.gguf"), *flags)


def test_adapters_add_up_with_their_scales(logits, lora):
    ours = logits(ROTATED, *both(lora), count=5)
    assert error("rotated-v1-both", ours) < INT8_BOUND
    assert error("rotated-v1-both", logits("rotated-v1-hf", "--no-quantize", *both(lora), count=5)) < FLOAT_BOUND
    assert ours == logits(ROTATED, "--lora-scaled", ",".join(both(lora)[1::2]), count=5)


def test_an_adapter_reaches_the_halves_of_fused_tensors(trit, fixtures, lora, tmp_path):
    metadata, tensors = adapter("rotated-v1").model.gguf("PQ2_0")
    for whole, *pieces in [
        ["attn_qkv_gate", "attn_qkv", "attn_gate"],
        ["ssm_beta_alpha", "ssm_beta", "ssm_alpha"],
        ["attn_qkv", "attn_q", "attn_k", "attn_v"],
    ]:
        at = next(name for name in tensors if name.endswith(f".{pieces[-1]}.weight")).rsplit(".", 2)[0]
        converted.fuse(tensors, *(f"{at}.{name}.weight" for name in (whole, *pieces)))
    write_gguf(tmp_path / "fused.gguf", metadata, tensors)
    flags = "--lora", lora("rotated-v1.gguf")
    assert converted.logits(trit, tmp_path / "fused.gguf", *flags) == converted.logits(trit, fixtures / ROTATED, *flags)


@pytest.mark.release
def test_k_quants_take_an_adapter_as_their_floats_do(trit, tmp_path):
    model = kquants.KModel("k-rotated", kquants.SPECS["k-rotated"])
    model.write(tmp_path)
    Adapter("rotated-v2", model).write(tmp_path)
    floats, plain, ours = (
        np.frombuffer(converted.logits(trit, tmp_path / file, *flags), "<f4")
        for file, *flags in [
            ["k-rotated-hf", "--no-quantize", "--lora", tmp_path / "rotated-v2-peft"],
            ["k-rotated-mixed.gguf"],
            ["k-rotated-mixed.gguf", "--lora", tmp_path / "rotated-v2.gguf"],
        ]
    )
    assert np.linalg.norm(ours - floats) < INT8_BOUND * np.linalg.norm(floats) < np.linalg.norm(plain - floats) / 3


def test_threads_and_batch_size_change_no_bit(logits, lora):
    flags = [("-t", t, "-b", b, "--lora", lora("qwen2-peft")) for t, b in [(1, 1), (2, 7), (2, 512)]]
    assert len({logits("qwen2-mixed.gguf", *some, count=70) for some in flags}) == 1


@pytest.mark.release
@pytest.mark.parametrize("isa", ["scalar", "armv8" if platform.machine() in ("aarch64", "arm64") else "avx2"])
def test_other_instruction_sets_match_peft(logits, lora, isa):
    ours = logits("qwen2-hf", "--no-quantize", "--lora", lora("qwen2-peft"), count=7, env={"TRIT_ISA": isa})
    assert error("qwen2", ours) < FLOAT_BOUND


@pytest.mark.release
def test_a_split_with_cuda_matches_peft(emulated, logits, lora):  # noqa: F811
    ours = logits(LLAMA, "--device", "cuda", "-ngl", 1, "--lora", lora("llama.gguf"), count=2)
    assert error("llama", ours) < INT8_BOUND


@pytest.mark.slow
@pytest.mark.release
@pytest.mark.parametrize("layers", ["all", 2])
def test_cuda_matches_peft_whole_and_split(emulated, logits, lora, layers):  # noqa: F811
    flags = ("--device", "cuda", "-ngl", layers, *both(lora))
    ours = logits(ROTATED, *flags, count=3)
    assert error("rotated-v1-both", ours) < INT8_BOUND
    assert layers != "all" or ours == logits(ROTATED, *flags, "-b", 1, count=3)


@pytest.mark.slow
@pytest.mark.release
@needs_lavapipe
def test_vulkan_matches_peft(logits, lora):
    env = {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}
    assert error("rotated-v1-both", logits(ROTATED, "--device", "vulkan", *both(lora), count=3, env=env)) < INT8_BOUND


@pytest.mark.release
def test_drafters_change_nothing(trit, fixtures, lora):
    command = [
        "run",
        fixtures / "rotated-v2-PQ2_0.gguf",
        "--raw",
        "one",
        "-n",
        12,
        "--temp",
        0,
        "--ignore-eos",
        "-b",
        8,
    ]
    adapted = [*command, "--lora", lora("rotated-v2.gguf"), "--draft-min", 3]
    texts = {trit(*adapted, "--spec", kind).stdout for kind in ("off", "mtp")}
    texts.add(trit(*adapted, "-md", fixtures / "rotated-v2-dflash2.gguf").stdout)
    assert len(texts) == 1 and trit(*command).stdout not in texts


def test_files_as_people_have_them(logits, lora, tmp_path):
    want = logits(LLAMA, "--lora", lora("llama.gguf"), count=2)
    config, tensors = adapter("llama").peft()
    renamed = {name.replace("_A.w", "_A.default.w").replace("_B.w", "_B.default.w"): t for name, t in tensors.items()}
    renamed["base_model.model.model.embed_tokens.base_layer.weight"] = np.zeros((293, 256), np.float32), "F16"
    write_peft(tmp_path / "a,b:c", {}, renamed)
    text = json.dumps({key: config[key] for key in ("peft_type", "r", "lora_alpha")}, indent=1)
    (tmp_path / "a,b:c/adapter_config.json").write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    assert logits(LLAMA, "--lora", tmp_path / "a,b:c", count=2) == want
    assert logits(LLAMA, "--lora-scaled", f"{tmp_path}/a,b:c:1", count=2) == want

    metadata, tensors = adapter("llama").gguf()
    del metadata["adapter.lora.alpha"]
    tiny = {
        name: (values * (2.0**-30 if name.endswith("b") else 2.0**20), kind) for name, (values, kind) in tensors.items()
    }
    write_gguf(tmp_path / "tiny.gguf", metadata, tiny)
    assert logits(LLAMA, "--lora-scaled", f"{tmp_path}/tiny.gguf:2048", count=2) == want
    assert logits(LLAMA, "--lora-scaled", f"{tmp_path}/tiny.gguf:0", count=2) == logits(LLAMA, count=2)


def test_cached_prompts_never_cross_between_adapters(serve, fixtures, lora, tmp_path):
    def ask(*flags):
        server = serve(fixtures / LLAMA, "--cache-dir", tmp_path / "cache", "--no-warmup", *flags)
        reply = server.ask("/completion", prompt=list(range(130)), n_predict=1, n_probs=3, temperature=0)
        assert (
            "lora"
            in server.post("/completion", {"prompt": [7], "lora": [{"id": 0, "scale": 0}]}).json["error"]["message"]
        )
        server.stop()
        return reply["tokens_cached"] > 0, str(reply["completion_probabilities"])

    file = shutil.copy(lora("llama.gguf"), tmp_path / "a.gguf")
    plain, adapted, scaled = ask(), ask("--lora", file), ask("--lora-scaled", f"{file}:0.5")
    metadata, tensors = adapter("llama").gguf()
    del tensors["blk.0.attn_k.weight.lora_a"], tensors["blk.0.attn_k.weight.lora_b"]
    write_gguf(file, metadata, tensors)
    firsts = [plain, adapted, scaled, ask("--lora", file)]
    assert not any(cached for cached, _ in firsts) and len({answer for _, answer in firsts}) == 4
    assert ask("--lora", lora("llama-peft")) == (True, adapted[1])


def test_a_server_adapts_its_own_model_alone(trit, serve, fixtures, lora, tmp_path):
    shutil.copy(fixtures / "dense-1bit-Q1_0.gguf", tmp_path / "other.gguf")
    server = serve(fixtures / LLAMA, "--models-root", tmp_path, "--lora", lora("llama.gguf"))
    other = next(m["id"] for m in server.get("/v1/models").json["data"] if "other" in m["id"])
    assert server.post("/v1/completions", {"model": other, "prompt": "a", "max_tokens": 1}).status == 200
    command = ["serve", "--port", 0, "--lora", lora("llama.gguf")]
    assert "needs the MODEL" in trit.refuses(*command, "--models-root", tmp_path, status=None)
    assert "for another model" in trit.refuses(*command, tmp_path / "other.gguf")


def test_perplexitys_base_has_the_adapters_unless_it_is_named(trit, fixtures, lora):
    def measure(*flags):
        return json.loads(trit("perplexity", fixtures / LLAMA, "-f", "-", "--json", *flags, input="A fox.").stdout)

    flags = "--lora", lora("llama.gguf")
    named, own = measure(*flags, "--base", fixtures / LLAMA), measure(*flags, "-ctk", "q8_0", "--compare")
    assert named["base"]["perplexity"] == measure()["perplexity"] != named["perplexity"] == own["base"]["perplexity"]


def test_eval_runs_the_adapter_and_records_it(trit, fixtures, serve, lora, tmp_path):
    suite = write_lines(tmp_path / "s.jsonl", [{"id": "a", "prompt": "p", "expect": {"exact": "no"}}])

    def run(*flags):
        return json.loads(trit("eval", suite, "-n", 8, "--json", *flags, cwd=tmp_path).stdout)

    engine = fixtures / LLAMA, "--lora-scaled", f"{lora('llama.gguf')}:2"
    local, digest = run(*engine), hashlib.sha256(lora("llama.gguf").read_bytes()).hexdigest()
    assert local["engine"]["lora"] == [{"scale": 2, "sha256": digest}]
    assert run("--url", serve(*engine).url)["output_sha256"] == local["output_sha256"]
    assert run(fixtures / LLAMA)["output_sha256"] != local["output_sha256"]


def test_a_gguf_that_cannot_be_applied_is_refused(refusal, tmp_path):
    metadata, good = adapter("llama").gguf()
    a, b = good["blk.0.attn_q.weight.lora_a"], good["blk.0.attn_q.weight.lora_b"]
    wide = {
        "blk.0.attn_q.weight.lora_a": (np.ones((1025, 256)), "F16"),
        "blk.0.attn_q.weight.lora_b": (np.ones((256, 1025)), "F16"),
    }
    for keys, tensors, words in [
        ({"general.architecture": "qwen3"}, good, "its architecture is 'qwen3', not llama"),
        ({"general.type": "model"}, good, "not a LoRA adapter"),
        ({"adapter.type": "control_vector"}, good, "not a LoRA adapter"),
        ({"adapter.alora.invocation_tokens": [1]}, good, "adapter.alora.invocation_tokens"),
        ({"adapter.lora.alpha": "x"}, good, "adapter.lora.alpha"),
        ({"adapter.lora.alpha": 1e38}, good, "use less"),
        ({}, {}, "adapts none"),
        ({}, {"blk.0.attn_q.weight.lora_b": b}, "blk.0.attn_q.weight.lora_b lacks the other half"),
        ({}, good | {"blk.0.attn_norm.weight": a}, "blk.0.attn_norm.weight is no half"),
        ({}, good | {"blk.2.attn_q.weight.lora_a": a}, "blk.2.attn_q.weight.lora_a is for a matrix that"),
        ({}, good | {"blk.0.ssm_out.weight.lora_a": a}, "blk.0.ssm_out.weight.lora_a is for a matrix that"),
        ({}, good | {"blk.0.attn_q.weight.lora_a": (a[0][:, :128], "F32")}, "is 3 x 128, but must be 3 x 256"),
        ({}, good | {"blk.0.attn_q.weight.lora_a": (a[0] * np.nan, "F32")}, "lora_a holds a value that is not finite"),
        ({}, wide, "rank 1025, above the limit of 1024"),
    ]:
        write_gguf(tmp_path / "a.gguf", metadata | keys, tensors)
        assert words in refusal("--lora", tmp_path / "a.gguf")


def test_a_folder_that_cannot_be_applied_is_refused(refusal, tmp_path):
    config, good = adapter("llama").peft()
    a, folder = good[f"{Q}.lora_A.weight"], tmp_path / "peft"
    variants = {
        "use_dora": True,
        "modules_to_save": ["lm_head"],
        "bias": "all",
        "layer_replication": [[0, 2]],
        "init_lora_weights": "pissa_niter_4",
        "trainable_token_indices": [1],
        "use_something_new": True,
        "peft_type": "LOHA",
        "lora_alpha": None,
        "use_rslora": "yes",
    }
    for keys, tensors, words in [
        *(({key: value}, good, key) for key, value in variants.items()),
        ({"r": 8}, good, "have rank 3, but adapter_config.json says 8"),
        ({"alpha_pattern": {"q_proj(": 1}}, good, "'q_proj('"),
        ({"alpha_pattern": {"(.*)*(.*)*\\d\\d": 1}}, good, "too slow"),
        ({}, good | {f"{Q}.lora_magnitude_vector": a}, "lora_magnitude_vector"),
        ({}, good | {f"{Q}.lora_A.default.weight": a}, "are for the same place"),
        ({}, good | {"base_model.model.model.visual.blocks.0.attn.qkv.lora_A.weight": a}, "vision tower"),
        ({}, good | {"base_model.model.lm_head.base_layer.weight": a}, "lm_head.base_layer.weight is 3 x 256"),
    ]:
        write_peft(folder, config | keys, tensors)
        assert words in refusal("--lora", folder)
    assert "give the folder" in refusal("--lora", folder / "adapter_model.safetensors")
    (folder / "adapter_model.safetensors").rename(folder / "adapter_model.bin")
    assert "no adapter_model.safetensors" in refusal("--lora", folder)
    assert "no adapter_config.json" in refusal("--lora", tmp_path)


def test_bad_options_are_refused(refusal):
    for value in ["a.gguf", "C:\\a.gguf", "a.gguf:", "a.gguf:nan", "a.gguf:1e39", ":1", "a.gguf:1,"]:
        assert "a file and a scale" in refusal("--lora-scaled", value, status=2)
    assert "C:\\a.gguf: " in refusal("--lora-scaled", "C:\\a.gguf:0.5")
    assert "missing.gguf" in refusal("--lora", "missing.gguf")
