"""The benchmark harness: its synthetic files, its arithmetic and its command line. Nothing here is timed."""

import json
import random
import struct
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench"))
sys.path.append(str(Path(__file__).resolve().parents[1] / "tools"))

import chart
import programs
import results
import summary
import synth
import table
import workload
from cases import CASES
from results import BenchError, Ceilings, Round, Run, Timing

PUBLISHED = [(name, kind) for name, shape in synth.SHAPES.items() for kind in shape["files"]]
TINY = synth.SHAPES["bonsai-1.7b"] | {"n_layer": 1, "n_embd": 384, "n_ff": 128, "n_head": 8, "n_vocab": 30000}


@pytest.mark.parametrize(("name", "kind"), PUBLISHED)
def test_tensors_are_as_large_as_the_published_files(name, kind):
    shape = synth.SHAPES[name]
    tensors = list(synth.tensors(shape))
    assert len(tensors) == shape["n_tensors"]
    sizes = [t.size(synth.PACKINGS[kind]) for t in tensors]
    assert sum(size + -size % 32 for size in sizes) == shape["files"][kind]["tensor_bytes"]


@pytest.mark.parametrize(
    ("name", "version", "block", "widths", "names"),
    [
        ("bonsai2-2b", 2, 512, [2048, 6144], 150),
        ("bonsai2-4b", 2, 512, [2560, 4096, 9216], 200),
        ("bonsai2-9b", 1, 4096, [4096, 12288], 201),
        ("bonsai2-27b", 1, 1024, [5120, 6144, 17408], 401),
    ],
)
def test_rotation_is_as_published(name, version, block, widths, names):
    written = synth.rotation(synth.SHAPES[name], random.Random(1))
    keys = {key.removeprefix("prism.hadamard."): v for key, v in written.items()}
    assert (keys["version"], keys["block_size"], keys["sign_widths"]) == (version, block, widths)
    assert len(keys["weight_names"]) == names
    assert len(keys["sign_values"]) == sum(widths) and set(keys["sign_values"]) == {-1, 1}
    assert keys.get("tied_output", False) == (version == 2)


def embedding_blocks(folder, kind, block_bytes, count):
    """The first tensor of a file; the header ends with the entry of the last one."""
    synth.write("tiny", TINY, kind, folder / "m.gguf")
    data = (folder / "m.gguf").read_bytes()
    end = data.index(b"blk.0.ffn_down.weight") + len("blk.0.ffn_down.weight") + struct.calcsize("<I2QIQ")
    start = end + -end % 32
    return [data[start + i * block_bytes : start + (i + 1) * block_bytes] for i in range(count)]


def test_group_64_rows_hold_each_scale_twice(tmp_path):
    scales = [block[:2] for block in embedding_blocks(tmp_path, "Q2_0", 18, 30000 * 6)]
    assert scales[0::2] == scales[1::2]
    assert len(set(scales)) > 100


def test_base_3_blocks_end_with_their_scale(tmp_path):
    blocks = embedding_blocks(tmp_path, "PTQ1_0", 28, 3000)
    assert all(0.04 < struct.unpack("<e", block[26:])[0] < 0.085 for block in blocks)  # (0.7 to 1.3) / 0.82 / √384
    assert {3 * (b * 81 % 256) // 256 for block in blocks for b in block[24:26]} == {0}  # the unused fifth digit


def test_a_width_that_splits_a_group_is_refused(tmp_path):
    with pytest.raises(ValueError, match="128 does not divide"):
        synth.write("smollm2-135m", synth.SHAPES["smollm2-135m"], "Q2_0", tmp_path / "m.gguf")
    assert not list(tmp_path.iterdir())


def test_work_per_token():
    assert workload.bytes_per_token("bonsai-1.7b", "Q1_0") == 242357152  # tied: the table is the head
    assert workload.bytes_per_token("bonsai-8b", "Q1_0") == 1152704128 - 151669 * 4096 // 128 * 18
    assert workload.bytes_per_token("bonsai-1.7b", "Q1_0", 8192) == 242357152 + 8192 * 28 * 2 * 8 * 128 * 2
    assert workload.macs_per_token("bonsai-1.7b") == 28 * 2048 * (2048 + 1024 + 1024 + 2048 + 3 * 6144)
    assert workload.macs_per_token("bonsai-27b") == 26893352960 - 2 * 248320 * 5120


def one_bit_round(ours, llama, fork, read_gbs, version="1"):
    ceilings = [Ceilings(read_gbs - 2, 290), Ceilings(read_gbs + 2, 310)]
    timings = [
        Timing("trit", "Q1_0", "prefill", [140, 150, 400], ceilings=ceilings),
        Timing("trit", "Q1_0", "decode", [ours], ceilings=ceilings),
        Timing("llama.cpp", "Q1_0", "decode", [llama]),
        Timing("llama.cpp", "Q1_0", "decode", [llama / 2], "-fa 0"),
        Timing("fork", "Q1_0", "decode", [fork]),
    ]
    return Round("1.7b", {"trit": version}, timings)


def run_of(*rounds, threads=2):
    return Run("Some <CPU>", "avx2", threads, list(rounds))


THREE_ROUNDS = run_of(one_bit_round(100, 20, 50, 40), one_bit_round(80, 20, 40, 20), one_bit_round(90, 30, 30, 30))


def test_ratios_and_shares_are_medians_of_the_rounds():
    prefill, decode = summary.rows(THREE_ROUNDS)
    assert prefill.share == pytest.approx(0.704643)  # 150 × 1,409,286,144 / 300e9
    assert [(c.value is None, c.met) for c in prefill.checks] == [(False, True), (True, False), (True, False)]
    assert decode.speed == 90
    assert decode.share == pytest.approx(0.727071)  # 90 × 242,357,152 / 30e9, between 0.61 and 0.97
    assert decode.rivals["llama.cpp"] == summary.Rival(20, 4, "Q1_0")  # of 5, 4 and 3: not 90 / 20
    assert [(c.name, c.met) for c in decode.checks] == [("share", True), ("llama.cpp", True), ("best peer", False)]


def test_ternary_files_face_the_peers_fastest_packing():
    timings = [
        Timing("trit", "PTQ1_0", "decode", [39], ceilings=[Ceilings(30, 300)]),
        Timing("llama.cpp", "Q2_0", "decode", [15]),
        Timing("llama.cpp", "TQ2_0", "decode", [26]),
        Timing("fork", "Q2_0", "decode", [], failure="cannot load it"),
    ]
    row = summary.rows(run_of(Round("ternary-2b", {}, timings)))[-1]
    assert table.cells(row) == [
        "bonsai2-2b PTQ1_0",
        "decode 32",
        "39.0",
        "26.0 as TQ2_0 (1.50x)",
        "cannot load it",
        "54% of 30 GB/s",  # 39 × 418,184,448 / 30e9
        "50% met, 1.5x llama.cpp met",
    ]


def test_a_near_miss_does_not_read_as_its_target():
    assert (table.percent(0.6499), table.times(1.499), table.percent(0.58)) == ("64%", "1.49x", "58%")


def test_merging_refuses_what_cannot_be_compared():
    run = run_of(one_bit_round(100, 20, 50, 40))
    with pytest.raises(BenchError, match="4 threads"):
        results.merge([run, run_of(threads=4)])
    with pytest.raises(BenchError, match="trit 1 and on 2"):
        results.merge([run, run_of(one_bit_round(100, 20, 50, 40, version="2"))])


def test_chart_bars_are_shares_of_the_limit():
    boxes = ElementTree.fromstring(chart.svg(THREE_ROUNDS)).iter("{http://www.w3.org/2000/svg}rect")
    lengths = [float(box.get("width")) / chart.PANEL for box in boxes][-3:]
    assert lengths == pytest.approx([0.727, 0.727 / 4, 0.727 / 2], abs=0.001)


def fake_peer(folder, script):
    binary = folder / "llama-bench"
    binary.write_text(f"#!/bin/sh\n{script}\n")
    binary.chmod(0o755)
    (folder / "bonsai-1.7b-Q1_0.gguf").touch()
    return programs.Peer("peer", binary, [])


def test_warm_up_and_filler_tests_are_not_counted(tmp_path):
    tests = [
        {"model_filename": f"x/bonsai-1.7b-{file}.gguf", "n_prompt": p, "n_gen": n, "avg_ts": ts}
        for file, p, n, ts in [("filler", 0, 32, 900), ("Q1_0", 1, 0, 5), ("Q1_0", 256, 0, 30), ("Q1_0", 0, 32, 20)]
    ]
    peer = fake_peer(tmp_path, f"echo banner; echo '{json.dumps(tests)}'")
    timings = peer.time(programs.Job(CASES["1.7b"], "Q1_0", tmp_path, 2))
    assert [(t.phase, t.samples) for t in timings] == [("prefill", [30]), ("decode", [20])]


@pytest.mark.parametrize(
    ("script", "why"),
    [('echo "error: failed to load model $2" >&2; exit 1', "cannot load it"), ("kill -TERM $$", "crashes (SIGTERM)")],
)
def test_a_peers_failure_is_recorded_without_paths(tmp_path, script, why):
    timings = fake_peer(tmp_path, script).time(programs.Job(CASES["1.7b"], "Q1_0", tmp_path, 2))
    assert {t.failure for t in timings} == {why}


def compare(*args):
    command = [sys.executable, Path(chart.__file__).with_name("compare.py"), *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_saved_runs_are_merged_and_rendered(tmp_path):
    results.save(run_of(*THREE_ROUNDS.rounds[:1]), tmp_path / "a.json")
    results.save(run_of(*THREE_ROUNDS.rounds[1:]), tmp_path / "b.json")
    done = compare("--load", tmp_path / "a.json", tmp_path / "b.json", "--json", tmp_path / "both.json")
    assert done.returncode == 0, done.stderr
    assert "20.0 (4.00x)" in done.stdout and "2.5x best peer **missed**" in done.stdout
    assert results.load(tmp_path / "both.json") == THREE_ROUNDS


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--cases", "3b"], "no case '3b'"),
        (["--rounds", "0"], "not a positive"),
        (["--peer", "fork"], "NAME=PATH"),
        (["--load", __file__], "not a saved run"),
        (["--trit", "no/such/trit"], "no/such/trit"),
    ],
)
def test_bad_arguments_get_a_message(args, message):
    done = compare(*args)
    assert done.returncode and message in done.stderr and "Traceback" not in done.stderr
