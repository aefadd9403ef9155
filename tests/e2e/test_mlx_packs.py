"""MLX's first schema, and the MTP heads in a pack's mtp/. test_drafters holds those heads to llama.cpp's drafts."""

import json

import numpy as np
import pytest
import variants
from conftest import DATA
from drafters import write_affine_head
from fixtures import SPECS, Model
from packing import write_safetensors
from test_rotated_folders import logits


def write_first_schema(folder, model):
    """As the packs' artifact.py saves a text model: no prefix, no rotation file and the tokenizer alone."""
    model.write_mlx(folder)
    old = json.loads((folder / "config.json").read_text())
    config = {key: old[key] for key in ("model_type", "text_config", "modules", "quantization")}
    for file in folder.iterdir():
        if file.name not in ("model.safetensors", "tokenizer.json"):
            file.unlink()
    (folder / "config.json").write_text(json.dumps(config | {"schema_version": 1}))
    tensors = variants.Safetensors(folder / "model.safetensors")
    tensors.header = {name.removeprefix("language_model."): entry for name, entry in tensors.header.items()}
    tensors.save()


@pytest.mark.release
@pytest.mark.parametrize("name", ["rotated-v1", "rotated-v2"])
def test_the_first_schema_is_the_same_model(trit, fixtures, tmp_path, name):
    model, folder = Model(name, SPECS[name]), tmp_path / "pack"
    write_first_schema(folder, model)
    ours = logits(trit, folder, model.tokens[:8])
    theirs = np.fromfile(DATA / "fixtures" / f"{name}.logits", "<f4")[: ours.size]
    assert np.linalg.norm(ours - theirs) < 0.06 * np.linalg.norm(theirs)
    variants.edit_json(folder / "config.json", gdn_activation_layout="tiled")
    assert "gdn_activation_layout must be grouped" in trit.refuses("inspect", folder)


@pytest.fixture
def pack(tmp_path):
    return variants.folder(tmp_path / "pack", "mlx", "untied")


def head_in(kind):
    model = Model("untied", variants.SPECS["untied"])
    block = model.mtp_block()
    for name, (tensor, _) in block.items():
        if len(tensor.shape) == 2:
            model.matrix("head", *tensor.shape, kind=kind)
            block[name] = model.tensors["head.weight"], kind
    return block


@pytest.mark.parametrize("bits", [3, 4])
def test_an_affine_head_drafts_and_converts_exactly(trit, pack, tmp_path, bits):
    block = head_in("Q4_1")
    matrices = [tensor for tensor, kind in block.values() if kind == "Q4_1"]
    for matrix in matrices:
        matrix.codes %= 1 << bits
    write_affine_head(pack, block, bits)
    command = ["run", pack, "--raw", "one", "-n", 6, "--temp", 0, "--draft-min", 2]
    drafted = trit(*command)
    assert "speculation mtp" in drafted.stderr and drafted.stdout == trit(*command, "--spec", "off").stdout
    trit("convert", pack, tmp_path / "m.gguf")
    converted = (tmp_path / "m.gguf").read_bytes()
    assert len(matrices) == 8 and all(matrix.blocks("Q4_1").tobytes() in converted for matrix in matrices)


def test_a_head_that_does_not_fit_is_left_out_with_a_note(trit, pack):
    good = head_in("Q4_1")
    query = good["blk.2.attn_q.weight"][0]

    def expect(words):
        assert "MTP head cannot be used" in trit("run", pack, "--raw", "one", "-n", 1).stderr
        assert words in trit.refuses("run", pack, "--raw", "one", "--spec", "mtp")

    (pack / "mtp").mkdir()
    expect("no model.safetensors")
    write_safetensors(pack / "mtp/model.safetensors", {"other": (np.ones(4), "F16")})
    expect("neither fc.weight nor")
    for change, words in [
        ({"blk.2.attn_q.weight": (query[np.arange(8)], "Q4_1")}, "q_proj are not an affine quantisation"),
        ({"blk.2.attn_sinks.weight": (np.ones(4), "F32")}, "attn_sinks.weight has no part"),
    ]:
        write_affine_head(pack, good | change, 4)
        expect(words)
