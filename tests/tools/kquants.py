#!/usr/bin/env python3
"""Write small random-weight models in the K-quants, Q5_0 and Q5_1. The gguf package says what their bytes mean.

kquants.py OUT               the model files, always the same
kquants.py OUT --reference   also NAME.logits, computed by transformers from the dequantised weights
"""

import numpy as np
from fixtures import Model, Spec, main
from gguf import GGML_QUANT_SIZES, GGMLQuantizationType
from gguf.quants import dequantize
from packing import Array, Matrix

# type: where a block has its scale, and the size of the half that follows it, if one does, as a multiple of the scale
HALVES = {
    "Q6_K": (208, 0.0),
    "Q4_K": (0, 7.5),
    "Q2_K": (80, 1.5),
    "Q5_0": (0, 0.0),
    "Q3_K": (108, 0.0),
    "Q5_K": (0, 15.5),
    "Q5_1": (0, -15.5),
}
TYPES = tuple(HALVES)
SPECS = {
    "k-llama": Spec("llama", (*TYPES[1:], TYPES[0]), ("mixed",), ff=768, head_dim=64),
    "k-rotated": Spec("qwen35", TYPES, ("mixed",), ff=512, head_dim=256, value_heads=4, block=256, tied=True),
}


class Blocks(Matrix):
    """Rows of blocks, as a file holds them."""

    def __init__(self, data: Array, kind: str) -> None:
        self.data, self.kind = data, kind

    @property
    def shape(self) -> tuple[int, ...]:
        values, size = GGML_QUANT_SIZES[GGMLQuantizationType[self.kind]]
        return len(self.data), self.data.shape[1] // size * values

    def __getitem__(self, rows: Array) -> "Blocks":
        return Blocks(self.data[rows], self.kind)

    def values(self) -> Array:
        return dequantize(self.data, GGMLQuantizationType[self.kind])

    def blocks(self, kind: str) -> Array:
        assert kind == self.kind
        return self.data


def random_blocks(rng: np.random.RandomState, kind: str, rows: int, width: int, rms: float) -> Blocks:
    """Every byte but those of the halves is random."""
    values, size = GGML_QUANT_SIZES[GGMLQuantizationType[kind]]
    data = rng.randint(256, size=(rows, width // values, size)).astype(np.uint8)
    at, ratio = HALVES[kind]
    halves = rng.uniform(0.5, 1.5, (*data.shape[:2], 1)) * ([1, ratio] if ratio else [1])

    def scaled(factor: float) -> Blocks:
        data[..., at : at + 2 * halves.shape[2]] = (halves * factor).astype("<f2").view(np.uint8)
        return Blocks(data.reshape(rows, -1), kind)

    return scaled(rms / float(scaled(1).values().std()))


class KModel(Model):
    """As llama-quantize does, it falls back on Q5_0 where 256 does not divide a width."""

    def matrix(self, name: str, rows: int, width: int, gain: float = 1.0, kind: str | None = None) -> None:
        kind = kind or self.spec.types[len(self.types) % len(self.spec.types)]
        if kind not in TYPES:
            super().matrix(name, rows, width, gain, kind)
            return
        kind = self.types[f"{name}.weight"] = "Q5_0" if width % 256 else kind
        self.tensors[f"{name}.weight"] = random_blocks(self.rng, kind, rows, width, gain / width**0.5)
        if self.spec.block and width not in self.signs:
            self.signs[width] = self.rng.choice([-1, 1], width).astype(np.float32)

    def rotated(self, name: str) -> bool:
        return bool(self.spec.block) and self.types.get(name) in TYPES


if __name__ == "__main__":
    main(__doc__, KModel, SPECS)
