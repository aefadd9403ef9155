"""Models that the fixtures do not cover: long contexts, RoPE scalings and unusual but legal files."""

import long_context
import numpy as np
import pytest
import variants
from conftest import DATA
from packing import Matrix


@pytest.fixture
def logits(trit, tmp_path):
    def compute(model, *flags, tokens=range(20)):
        done = trit("logits", model, "--tokens", ",".join(map(str, tokens)), "--out", tmp_path / "logits", *flags)
        return np.fromfile(tmp_path / "logits", "<f4").reshape(len(tokens), -1), done.stderr

    return compute


@pytest.mark.release
@pytest.mark.parametrize(("index", "case"), list(enumerate(long_context.CASES)))
def test_long_contexts_match_transformers(logits, fixtures, tmp_path_factory, index, case):
    folder = long_context.checkpoint(case, fixtures, tmp_path_factory.mktemp(case))
    ours = logits(folder, "--no-quantize", tokens=long_context.tokens())[0][long_context.POSITIONS]
    theirs = np.load(DATA / "fixtures" / "long-context.npy")[index]
    assert (np.linalg.norm(ours - theirs, axis=1) < 0.005 * np.linalg.norm(theirs, axis=1)).all()


def test_q2_with_a_scale_for_each_64_runs_as_the_same_weights_in_q4(logits, tmp_path):
    q2, q4, rng = variants.gguf(), variants.gguf(), np.random.RandomState(0)
    for name, (tensor, _) in q2.tensors.items():
        if isinstance(tensor, Matrix):
            codes = rng.randint(4, size=tensor.shape).astype(np.uint8)
            scale = rng.uniform(0.02, 0.1, (len(codes), tensor.shape[1] // 64)).astype(np.float16)
            q2.tensors[name] = Matrix(codes, scale, 1, 1), "Q2_0"
            q4.tensors[name] = Matrix(codes + 7, np.repeat(scale, 2, 1), 1, 8), "Q4_0"
    ours, told = logits(q2.write(tmp_path / "q2.gguf"))
    assert "runs as Q4_0" in told
    assert np.array_equal(ours, logits(q4.write(tmp_path / "q4.gguf"))[0])


def test_identity_signs_are_all_ones(logits, tmp_path):
    model = variants.gguf("tied")
    mode, widths, values = (f"prism.hadamard.sign_{key}" for key in ("mode", "widths", "values"))
    ones = model.write(tmp_path / "ones.gguf", **{values: [1] * len(model.metadata[values])})
    identity = model.write(tmp_path / "identity.gguf", **{mode: "identity", widths: None, values: None})
    assert np.array_equal(logits(ones)[0], logits(identity)[0])
    assert not np.array_equal(logits(ones)[0], logits(model.write(tmp_path / "signed.gguf"))[0])


@pytest.mark.parametrize("name", ["token_embd.weight", "blk.0.ffn_down.weight", "blk.0.attn_v.weight"])
@pytest.mark.parametrize("isa", ["scalar", ""])
def test_scales_that_are_not_numbers_give_no_answer(trit, tmp_path, name, isa):
    model = variants.gguf()
    model.tensors[name][0].scale[:] = np.nan
    assert "damaged" in trit.refuses("run", model.write(tmp_path / "nan.gguf"), "hi", "-n", 4, env={"TRIT_ISA": isa})
