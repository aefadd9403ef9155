"""One scale or float that is not finite is refused when its file is loaded, and the tensor is named."""

import shutil
import struct

import pytest
import variants
from packing import TYPE_IDS

SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}
NAN, INFINITY = b"\x01\x7c", b"\x00\xfc"  # as halves
# type: where in a tensor's first block the value goes, and its bytes
PLANTS = {
    "F32": (12, struct.pack("<f", float("nan"))),
    "F16": (6, INFINITY),
    "BF16": (2, b"\x80\x7f"),
    "Q4_1": (2, NAN),
    "PTQ1_0": (26, NAN),
    "TQ1_0": (52, INFINITY),
    "TQ2_0": (64, NAN),
} | dict.fromkeys(("Q8_0", "Q4_0", "Q1_0", "Q2_0", "PQ2_0"), (0, NAN))


class Header:
    """The types and the places of a GGUF file's tensors."""

    def __init__(self, data):
        self.data, self.at = data, 8
        n_tensors, n_keys = self.take("QQ")
        for _ in range(n_keys):
            self.string()
            self.skip(*self.take("I"))
        self.tensors = {}
        for _ in range(n_tensors):
            name = self.string().decode()
            self.take(f"{self.take('I')[0]}Q")
            self.tensors[name] = self.take("IQ")
        self.start = -(-self.at // 32) * 32

    def take(self, form):
        values = struct.unpack_from(f"<{form}", self.data, self.at)
        self.at += struct.calcsize(f"<{form}")
        return values

    def string(self):
        return self.take(f"{self.take('Q')[0]}s")[0]

    def skip(self, tag):
        if tag == 9:
            inner, count = self.take("IQ")
            for _ in range(count):
                self.skip(inner)
        elif tag == 8:
            self.string()
        else:
            self.at += SIZES[tag]


def damage(source, path, kind, part=""):
    """Copies the file with one bad value in its last tensor of that type whose name has `part`."""
    data = bytearray(source.read_bytes())
    header = Header(data)
    name = [n for n, (tag, _) in header.tensors.items() if tag == TYPE_IDS[kind] and part in n][-1]
    place, value = PLANTS[kind]
    at = header.start + header.tensors[name][1] + place
    data[at : at + len(value)] = value
    path.write_bytes(data)
    return name


@pytest.mark.parametrize(
    ("file", "kind", "part"),
    [
        ("dense-1bit-Q1_0", "Q1_0", "ffn"),
        *[(f"dense-ternary-{kind}", kind, "attn") for kind in ("PQ2_0", "PTQ1_0", "Q2_0")],
        ("dense-ternary-Q2_0_legacy", "Q2_0", "ffn"),
        ("dense-ternary-PQ2_0", "PQ2_0", "token_embd"),  # which is not loaded, and whose row 0 is not used
        *[("llama-mixed", kind, "blk") for kind in ("TQ1_0", "TQ2_0")],
        *[("qwen2-mixed", kind, "blk") for kind in ("Q8_0", "Q4_0", "Q4_1", "F16", "BF16")],
        ("qwen2-mixed", "F32", "ffn_gate"),
        ("mtp-own-F16", "F16", "eh_proj"),
        ("mtp-own-F16", "F16", "nextn.embed_tokens"),
    ],
)
def test_in_a_gguf_model(trit, fixtures, tmp_path, file, kind, part):
    name = damage(fixtures / f"{file}.gguf", tmp_path / "m.gguf", kind, part)
    assert f"tensor {name} holds a value that is not finite" in trit.refuses("run", tmp_path / "m.gguf", "hi", "-n", 1)


@pytest.mark.parametrize(("kind", "part"), [("Q4_1", "ffn_down"), ("BF16", "markov_w1")])
def test_in_a_drafter(trit, fixtures, tmp_path, kind, part):
    target = "hybrid-1bit" if kind == "Q4_1" else "dense-1bit"
    name = damage(fixtures / f"{target}-dspark.gguf", tmp_path / "d.gguf", kind, part)
    assert f"tensor {name} " in trit.refuses("run", fixtures / f"{target}-Q1_0.gguf", "hi", "-md", tmp_path / "d.gguf")


@pytest.mark.parametrize(
    ("container", "suffix", "value", "flags"),
    [
        ("mlx", "scales", NAN, []),
        ("mlx", "biases", INFINITY, []),
        ("hf", "weight", struct.pack("<f", float("nan")), []),  # which rounding to Q8_0 would hide
        ("hf", "weight", struct.pack("<f", 1e30), []),  # which it would make an infinite scale
        ("hf", "weight", struct.pack("<f", float("inf")), ["--no-quantize"]),
    ],
)
def test_in_a_folder(trit, tmp_path, container, suffix, value, flags):
    folder, name = variants.folder(tmp_path / "m", container), f"model.layers.0.mlp.up_proj.{suffix}"
    file = next(f for f in map(variants.Safetensors, folder.glob("*.safetensors")) if name in f.header)
    end = file.header[name]["data_offsets"][1]
    file.data[end - len(value) : end] = value
    file.save()
    assert f"tensor {name} holds a value that is not finite" in trit.refuses("run", folder, "hi", "-n", 1, *flags)


def test_in_a_tower(trit, fixtures, tmp_path):
    model = shutil.copy(fixtures / "vision" / "model-PQ2_0.gguf", tmp_path / "m.gguf")
    name = damage(fixtures / "vision" / "mmproj-Q8_0.gguf", tmp_path / "t.gguf", "Q8_0", "ffn_up")
    done = trit("validate", model, "--mmproj", tmp_path / "t.gguf", status=1)
    assert f"tensor {name} holds a value that is not finite" in done.stderr
