"""`trit inspect`, `tokenize` and `bench`."""

import json
import statistics

import pytest
import variants
from fixtures import SPECS


@pytest.mark.parametrize(
    ("name", "file", "packing", "version"),
    [
        ("dense-1bit", "Q1_0.gguf", "Q1_0", None),
        ("dense-ternary", "mlx", "PQ2_0", None),
        ("rotated-v1", "PTQ1_0.gguf", "PTQ1_0", 1),
        ("rotated-v2", "Q2_0.gguf", "Q2_0", 2),
    ],
)
def test_inspect_describes_a_model(trit, fixtures, name, file, packing, version):
    spec, path = SPECS[name], fixtures / f"{name}-{file}"
    report = json.loads(trit("inspect", path, "--json", "-c", 1000).stdout)
    attention = spec.layers // spec.interval if spec.arch == "qwen35" else spec.layers
    expected = {"architecture": spec.arch, "packing": packing, "layers": spec.layers, "attention_layers": attention}
    expected |= {"mtp_layers": spec.mtp, "tied_head": spec.tied, "vocabulary": spec.vocab}
    expected["rotation"] = version and {"version": version, "block_size": spec.block}
    assert {key: report[key] for key in expected} == expected
    memory = report["memory"]
    assert memory["kv_bytes"] == 1000 * attention * spec.kv_heads * spec.head_dim * 2 * 2
    assert memory["total_bytes"] == memory["weights_bytes"] + memory["kv_bytes"] + memory["state_bytes"]
    text = trit("inspect", path).stdout
    assert spec.arch in text and packing in text and ("Hadamard" in text) == bool(version)


def test_inspect_finds_sidecars_by_content(trit, tmp_path):
    model = variants.gguf().write(tmp_path / "mmproj-in-name-only.gguf")
    variants.gguf().write(tmp_path / "a.GGUF", **{"general.architecture": "clip"})
    variants.gguf().write(tmp_path / "b.gguf", **{"general.architecture": "dflash"})
    (tmp_path / "c.gguf").write_text("damaged")
    sidecars = json.loads(trit("inspect", model.name, "--json", cwd=tmp_path).stdout)["sidecars"]
    assert [(s["kind"], s["file"]) for s in sidecars] == [("projector", "a.GGUF"), ("drafter", "b.gguf")]
    assert "a.GGUF (projector" in trit("inspect", model).stdout


def test_tokenize_needs_no_weights(trit, tmp_path):
    vocabulary = variants.gguf()
    vocabulary.tensors.clear()
    folder = variants.folder(tmp_path / "folder", "mlx")
    (folder / "model.safetensors").unlink()
    for model in (vocabulary.write(tmp_path / "vocabulary.gguf"), folder):
        assert trit("tokenize", model, input="a t<|im_end|>\r\n\0").stdout == "[64,256,292,201,198,188]\n"
        assert trit("tokenize", model).stdout == "[]\n"
        assert "UTF-8" in trit.refuses("tokenize", model, input=b"a\xff")


@pytest.mark.parametrize("file", ["dense-1bit-Q1_0.gguf", "hybrid-1bit-Q1_0.gguf"])
def test_bench_times_every_combination(trit, fixtures, file):
    flags = ["-p", "8,5", "-n", 3, "-d", "0,70", "-t", "1,2", "-b", 4, "-r", 2, "-o", "json"]
    results = json.loads(trit("bench", fixtures / file, *flags).stdout)
    tests = [(r["n_threads"], r["n_depth"], r["n_prompt"], r["n_gen"]) for r in results]
    assert tests == [(t, d, p, n) for t in (1, 2) for d in (0, 70) for p, n in ((8, 0), (5, 0), (0, 3))]
    for r in results:
        assert r["n_batch"] == 4 and len(r["samples_ts"]) == 2
        assert r["n_evaluated"] == 2 * (r["n_prompt"] + r["n_gen"])
        assert r["avg_ts"] == pytest.approx(statistics.mean(r["samples_ts"]))
        assert r["stddev_ts"] == pytest.approx(statistics.stdev(r["samples_ts"]), abs=1e-6 * r["avg_ts"])
        assert r["kernels"] and r["load_ms"] > 0 and r["peak_memory_bytes"] > (fixtures / file).stat().st_size


def test_bench_table_and_profile(trit, fixtures):
    model = fixtures / "hybrid-1bit-Q1_0.gguf"
    text = trit("bench", model, "-p", 4, "-n", 2, "-d", 9, "-r", 1, "--profile").stdout
    assert all(part in text for part in ("pp4 @ d9 |", "tg2 @ d9 |", "matrix products", "delta rule", "sampling"))


def test_bench_fills_the_context_but_no_more(trit, fixtures):
    flags = [fixtures / "dense-1bit-Q1_0.gguf", "-p", 0, "-n", 4, "-d", 6, "-r", 1, "-o", "json"]
    assert json.loads(trit("bench", *flags, "-c", 11).stdout)[0]["n_evaluated"] == 4
    assert "do not fit in a context of 10" in trit.refuses("bench", *flags, "-c", 10)
