"""The synthetic model files, and the work that one token costs on each."""

import math
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests/tools"))

import synth

KV_VALUE_BYTES = 2  # every program keeps its cache in half floats by default


def bytes_per_token(model: str, packing: str, depth: int = 0) -> int:
    """What a decode step must read: all tensors but an untied embedding table, and `depth` tokens of KV."""
    shape = synth.SHAPES[model]
    read = (t for t in synth.tensors(shape) if shape["tied_embeddings"] or t.name != "token_embd.weight")
    kv_values: int = depth * shape["kv_values_per_token"]
    return sum(t.size(synth.PACKINGS[packing]) for t in read) + kv_values * KV_VALUE_BYTES


def macs_per_token(model: str) -> int:
    """Multiply-adds of a prefill token: the layers' matrices, without embedding, head, convolution or attention."""
    layers = (t for t in synth.tensors(synth.SHAPES[model]) if t.name.startswith("blk."))
    return sum(math.prod(t.shape) for t in layers if len(t.shape) == 2 and "conv1d" not in t.name)


def ensure(path: Path, name: str, shape: synth.Shape, packing: str) -> Path:
    if not path.exists():
        print(f"writing {path}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        synth.write(name, shape, packing, path)
    return path


def model_file(folder: Path, model: str, packing: str) -> Path:
    return ensure(folder / f"{model}-{packing}.gguf", model, synth.SHAPES[model], packing)


def filler_file(folder: Path, model: str) -> Path:
    """A model with the same KV cache as `model` and next to no weights, to fill a long context quickly."""
    shape = synth.SHAPES[model]
    narrow = shape | {"n_embd": 32, "n_ff": 32, "n_head": shape["n_head_kv"], "n_vocab": 512}
    return ensure(folder / f"{model}-filler.gguf", f"{model} filler", narrow, "Q8_0")
