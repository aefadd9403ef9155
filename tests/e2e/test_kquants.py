"""The K-quants, Q5_0 and Q5_1: their values against the gguf package, and their logits against transformers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from drafters import Block, BlockDrafter
from gguf import GGUFReader
from gguf.quants import dequantize
from kquants import HALVES, SPECS, TYPES, KModel, random_blocks
from packing import write_gguf
from test_cuda import emulated  # noqa: F401
from test_cuda import pytestmark as needs_emulator
from test_gpu import LAVAPIPE, needs_lavapipe
from test_logits import error

NOT_FINITE = {"nan": b"\x01\x7c", "minus-infinity": b"\x00\xfc"}  # as halves


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kquants")
    for name, spec in SPECS.items():
        model = KModel(name, spec)
        model.write_gguf(folder / f"{name}.gguf", "mixed")
        (folder / f"{name}.tokens").write_text(",".join(map(str, model.tokens)))
    return folder


@pytest.fixture
def logits(trit, models, tmp_path):
    def compute(name, *flags, **kwargs):
        tokens = (models / f"{name}.tokens").read_text()
        trit("logits", models / f"{name}.gguf", "--tokens", tokens, "--out", tmp_path / "logits", *flags, **kwargs)
        return (tmp_path / "logits").read_bytes()

    return compute


def tensors(path):
    return {t.name: t for t in GGUFReader(path).tensors}


def values(tensor):
    return dequantize(tensor.data, tensor.tensor_type)


def altered(source, path, kind, place, data):
    """Copies the file with other bytes in the first block of its last tensor of that type, and returns its name."""
    tensor = [t for t in tensors(source).values() if t.tensor_type.name == kind][-1]
    whole = bytearray(source.read_bytes())
    whole[tensor.data_offset + place : tensor.data_offset + place + len(data)] = data
    path.write_bytes(whole)
    return tensor.name


@pytest.mark.parametrize("name", SPECS)
def test_logits_are_within_the_bound_and_do_not_depend_on_batches(logits, name):
    (result,) = {logits(name, "-t", t, "-b", b) for t, b in [(1, 1), (2, 3), (3, 7), (2, 512)]}
    assert error(name, result) < 0.06


@pytest.mark.slow
@needs_lavapipe
@pytest.mark.parametrize("name", SPECS)
def test_logits_on_vulkan_are_within_the_bound(logits, name):
    env = {"VK_ICD_FILENAMES": LAVAPIPE, "GALLIVM_PERF": "nopt"}
    assert error(name, logits(name, "--device", "vulkan", env=env)) < 0.06


@pytest.mark.slow
@needs_emulator
@pytest.mark.usefixtures("emulated")
@pytest.mark.parametrize("name", SPECS)
def test_logits_on_cuda_are_within_the_bound(logits, name):
    assert error(name, logits(name, "--device", "cuda")) < 0.06


@pytest.mark.parametrize("tied", [False, True])
def test_a_mix_with_ternary_types_agrees_with_its_weights_as_floats(trit, tmp_path, tied):
    """llama-quantize writes such mixes. Products that share an input then need it in different forms."""
    spec = replace(SPECS["k-llama"], types=("Q6_K", "TQ2_0", "Q4_K", "TQ1_0", "Q4_0"), tied=tied)
    model = KModel("mix", spec)
    metadata, table = model.gguf("mixed")
    write_gguf(tmp_path / "mix.gguf", metadata, table)
    mix = tensors(tmp_path / "mix.gguf")
    assert {t.tensor_type.name for t in mix.values()} == {"F32", *spec.types}
    write_gguf(tmp_path / "floats.gguf", metadata, {name: (values(t), "F32") for name, t in mix.items()})
    tokens = ",".join(map(str, model.tokens))
    for name in ("mix", "floats"):
        trit("logits", tmp_path / f"{name}.gguf", "--tokens", tokens, "--out", tmp_path / name)
    ours, exact = (np.fromfile(tmp_path / name, "<f4") for name in ("mix", "floats"))
    assert np.linalg.norm(ours - exact) < 0.06 * np.linalg.norm(exact)


def test_every_weight_has_the_value_that_the_gguf_package_gives(trit, models, tmp_path):
    trit("convert", models / "k-llama.gguf", tmp_path / "out.gguf", "--type", "F32")
    ours, theirs = tensors(tmp_path / "out.gguf"), tensors(models / "k-llama.gguf")
    assert {t.tensor_type.name for t in theirs.values()} == {"F32", *TYPES}
    for name, tensor in theirs.items():
        assert ours[name].tensor_type.name == "F32"
        assert np.array_equal(ours[name].data, values(tensor)), name


def test_convert_to_f32_leaves_no_gate_quantised(trit, tmp_path):
    """llama-quantize quantises the gates of a hybrid model like any other matrix."""
    model, gate = KModel("gates", SPECS["k-rotated"]), "blk.0.ssm_alpha.weight"
    metadata, table = model.gguf("mixed")
    blocks = random_blocks(model.rng, "Q4_K", *table[gate][0].shape, 0.05)
    write_gguf(tmp_path / "in.gguf", metadata, table | {gate: (blocks, "Q4_K")})
    trit("convert", tmp_path / "in.gguf", tmp_path / "out.gguf", "--type", "F32")
    ours = tensors(tmp_path / "out.gguf")
    assert ours[gate].tensor_type.name == "F32" and np.array_equal(ours[gate].data, blocks.values())


def test_convert_keeps_their_bytes_and_rounds_only_when_asked(trit, models, tmp_path):
    source = models / "k-llama.gguf"
    trit("convert", source, tmp_path / "same.gguf")
    assert "--lossy" in trit.refuses("convert", source, tmp_path / "q8.gguf", "--type", "Q8_0")
    trit("convert", source, tmp_path / "q8.gguf", "--type", "Q8_0", "--lossy")
    same, rounded = tensors(tmp_path / "same.gguf"), tensors(tmp_path / "q8.gguf")
    for name, tensor in tensors(source).items():
        assert same[name].tensor_type == tensor.tensor_type and np.array_equal(same[name].data, tensor.data)
        off = np.linalg.norm(values(rounded[name]) - values(tensor)) / np.linalg.norm(values(tensor))
        assert off == 0 if tensor.tensor_type.name == "Q5_0" else off < 0.01, name


def test_validate_and_inspect_know_them(trit, models):
    assert "Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K" in trit("validate", models / "k-rotated.gguf").stdout
    assert json.loads(trit("inspect", models / "k-llama.gguf", "--json").stdout)["packing"] in TYPES


@pytest.mark.parametrize(
    ("kind", "place"), [(kind, at + i) for kind, (at, second) in HALVES.items() for i in ((0, 2) if second else (0,))]
)
@pytest.mark.parametrize("value", NOT_FINITE)
def test_a_scale_that_is_not_finite_is_refused(trit, models, tmp_path, kind, place, value):
    name = altered(models / "k-llama.gguf", tmp_path / "m.gguf", kind, place, NOT_FINITE[value])
    assert f"tensor {name} holds a value that is not finite" in trit.refuses("run", tmp_path / "m.gguf", "hi", "-n", 1)


class KDrafter(BlockDrafter, KModel):
    pass


@pytest.mark.parametrize("kind", ["Q4_K", "Q6_K"])
def test_a_drafter_in_them_drafts_and_changes_no_word(trit, fixtures, tmp_path, kind):
    KDrafter(Block("hybrid-1bit", "dspark", kind, 4, (2, 5, 7))).write(tmp_path)
    command = ["run", fixtures / "hybrid-1bit-Q1_0.gguf", "--raw", "one", "-n", 12, "--temp", 0]
    drafted = trit(*command, "-md", tmp_path / "hybrid-1bit-dspark.gguf", "--draft-min", 2)
    assert drafted.stdout == trit(*command).stdout and "draft" in drafted.stderr
