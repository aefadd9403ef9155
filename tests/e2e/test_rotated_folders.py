"""Float checkpoints whose weights are still rotated, as their hadamard_packing.json says."""

import json

import numpy as np
import pytest
import variants
from conftest import DATA
from fixtures import SPECS, Model
from packing import Matrix

MANIFEST = "hadamard_packing.json"


def write_rotated(path, model):
    """Writes the fixture's weights as they are packed, with the rotation left in. Returns the manifest."""
    names = [name for name in model.tensors if model.rotated(name)]
    records = [{"name": name.replace("model.", "model.language_model."), "axis": -1} for name in names]
    records[0]["role"] = "inverse-after-lookup"
    records[1]["role"] = "fold-before-matmul"
    manifest = {
        "schema_version": 3 if model.spec.tied else 2,
        "kind": "hadamard-weight-fold",
        "status": "requires-matching-runtime",
        "transform": {
            "name": "normalized-signed-sylvester-walsh-hadamard",
            "block_size": model.spec.block,
            "sign_mode": "explicit",
        },
        "signs": {str(width): [int(s) for s in signs] for width, signs in model.signs.items()},
        "tensors": records,
    } | ({"tied_output": True} if model.spec.tied else {})
    model.tensors = {name: t.values() if isinstance(t, Matrix) else t for name, t in model.tensors.items()}
    model.types = {}
    model.write_hf(path)
    (path / MANIFEST).write_text(json.dumps(manifest))
    return manifest


def logits(trit, model, tokens, *flags):
    out = model.parent / "logits"
    trit("logits", model, "--tokens", ",".join(map(str, tokens)), "--out", out, *flags)
    return np.fromfile(out, "<f4")


@pytest.mark.parametrize("name", ["rotated-v1", "rotated-v2"])
def test_the_rotation_is_applied_and_converted(trit, tmp_path, name):
    model = Model(name, SPECS[name])
    write_rotated(tmp_path / "folder", model)
    trit("convert", tmp_path / "folder", tmp_path / "m.gguf", "--type", "F32")
    for path in (tmp_path / "folder", tmp_path / "m.gguf"):
        ours = logits(trit, path, model.tokens[:8], "--no-quantize")
        theirs = np.fromfile(DATA / "fixtures" / f"{name}.logits", "<f4")[: ours.size]
        assert np.linalg.norm(ours - theirs) < 0.005 * np.linalg.norm(theirs)


def test_a_manifest_that_cannot_be_applied_is_refused(trit, tmp_path):
    folder = tmp_path / "folder"
    good = write_rotated(folder, Model("untied", variants.SPECS["untied"]))
    first, second, *rest = good["tensors"]
    for change, words in [
        ({"schema_version": 4}, "schema_version 4"),
        ({"schema_version": 3}, "tied_output"),
        ({"schema_version": 3, "tied_output": True}, "tied_output"),
        ({"status": "unfolded"}, "status"),
        ({"transform": good["transform"] | {"name": "other"}}, "transform"),
        ({"transform": good["transform"] | {"block_size": 96}}, "power of two"),
        ({"transform": good["transform"] | {"block_size": 512}}, "does not divide"),
        ({"signs": {}}, "no vector of width"),
        ({"signs": {width: [0] * int(width) for width in good["signs"]}}, "a sign is 0"),
        ({"tensors": []}, "lists nothing"),
        ({"tensors": [first, second, second]}, "repeated"),
        ({"tensors": [first, second | {"axis": 0}]}, "axis"),
        ({"tensors": [first | {"role": "fold-before-matmul"}, *rest]}, "cannot be rotated that way"),
        ({"tensors": [first, second | {"role": "other"}]}, "unknown role"),
        ({"tensors": [first, second | {"name": "model.visual.merger.weight"}]}, "missing"),
    ]:
        (folder / MANIFEST).write_text(json.dumps(good | change))
        said = trit.refuses("logits", folder, "--tokens", "1", "--out", tmp_path / "logits")
        assert MANIFEST in said and words in said
    (folder / MANIFEST).write_text("{")
    assert MANIFEST in trit.refuses("run", folder, "hi")
    assert MANIFEST in trit.refuses("convert", folder, tmp_path / "m.gguf")
