#!/usr/bin/env python3
"""Write the random LoRA adapters of tests/data/adapters/README.md, for fixtures.py's models. Needs numpy.

adapters.py OUT     OUT/NAME-peft/ and OUT/NAME.gguf, which differ only if the first has patterns or rsLoRA
"""

import argparse
import json
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from drafters import MtpModel
from fixtures import SPECS, D, Model
from packing import Array, Metadata, Tensors, write_gguf, write_safetensors

DATA = Path(__file__).resolve().parent.parent / "data/adapters"
EMBEDDING = "model.embed_tokens"
TOKENS = 24  # of the fixture's own, in each reference


@dataclass(frozen=True)
class Recipe:
    target: str
    rank: int
    alpha: float
    only: tuple[str, ...] = ()  # the endings of the modules to adapt; every matrix if there are none
    ranks: dict[str, int] = field(default_factory=dict)  # other ranks, by those endings
    config: Metadata = field(default_factory=dict)
    type: str = "F32"


RECIPES = {
    "llama": Recipe("llama", 3, 6),
    "qwen2": Recipe(
        "qwen2",
        4,
        2,
        ranks={"up_proj": 33},
        config={
            "use_rslora": True,
            "rank_pattern": {"up_proj": 33},
            "alpha_pattern": {"^model.layers.1.mlp.down_proj": 9, r"layers\.\d+\.self_attn\.[qv]_proj": 5, "proj": 99},
        },
        type="BF16",
    ),
    "hybrid-1bit": Recipe("hybrid-1bit", 2, 1, type="F16"),
    "rotated-v1": Recipe("rotated-v1", 16, 16),
    "rotated-v1-writers": Recipe("rotated-v1", 1, 1, ("down_proj", "o_proj", "out_proj", "embed_tokens")),
    "rotated-v2": Recipe("rotated-v2", 5, 5),
    "mtp": Recipe("mtp", 2, 2, ("embed_tokens", "out_proj", "lm_head"), config={"alpha_pattern": {"lm_.*": 2}}),
}
# Each reference, with the adapters that it has and their scales.
MIXES = {name: {name: 1.0} for name in RECIPES if name not in ("rotated-v1-writers", "mtp")}
MIXES["rotated-v1-both"] = {"rotated-v1": 0.5, "rotated-v1-writers": -1.5}


class Adapter:
    """Pairs (A, B) by module, in PEFT's shapes and order of heads. `model` replaces the recipe's target."""

    def __init__(self, name: str, model: Model | None = None) -> None:
        self.name, self.recipe, target = name, RECIPES[name], RECIPES[name].target
        self.model = model or (Model(target, SPECS[target]) if target in SPECS else MtpModel(target))
        self.model.rng = np.random.RandomState(zlib.crc32(f"{name}-lora".encode()))
        self.pairs: dict[str, tuple[Array, Array]] = {}
        for weight in filter(self.model.tensors.__contains__, self.model.types):
            module, (rows, width) = weight.removesuffix(".weight"), self.model.tensors[weight].shape
            if self.recipe.only and not module.endswith(self.recipe.only):
                continue
            rank = self.recipe.ranks.get(module.split(".")[-1], self.recipe.rank)
            a, b = (3 / width) ** 0.5, 0.3 / rank**0.5
            if module == EMBEDDING:
                rows, width, a = width, rows, a if self.model.spec.tied else 1.7
            self.pairs[module] = self.model.grid(-a, a, rank, width), self.model.grid(-b, b, rows, rank)

    def peft(self) -> tuple[Metadata, Tensors]:
        r = self.recipe
        config = json.loads((DATA / "adapter_config.json").read_text())
        config |= {"r": r.rank, "lora_alpha": r.alpha} | r.config
        config["target_modules"] = sorted({module.split(".")[-1] for module in self.pairs})
        tensors: Tensors = {}
        for module, pair in self.pairs.items():
            for half, values in zip("AB", pair, strict=True):
                ending = f"lora_embedding_{half}" if module == EMBEDDING else f"lora_{half}.weight"
                tensors[f"base_model.model.{module}.{ending}"] = values, r.type
        return config, tensors

    def gguf(self) -> tuple[Metadata, Tensors]:
        """As convert_lora_to_gguf.py writes it, which knows nothing of `recipe.config`."""
        s = self.model.spec
        tiled = np.arange(s.value_heads * D).reshape(s.key_heads, -1, D).swapaxes(0, 1).ravel()
        metadata: Metadata = {"general.architecture": s.arch, "general.type": "adapter", "adapter.type": "lora"}
        tensors: Tensors = {}
        for module, (a, b) in self.pairs.items():
            name = self.model.gguf_name(f"{module}.weight")
            a = a.T if module == EMBEDDING else a[:, tiled] if module.endswith("out_proj") else a
            tensors[f"{name}.lora_a"] = np.ascontiguousarray(a), self.recipe.type
            tensors[f"{name}.lora_b"] = self.model.gguf_order(module, b), self.recipe.type
        return metadata | {"adapter.lora.alpha": float(self.recipe.alpha)}, tensors

    def write(self, out: Path) -> None:
        write_peft(out / f"{self.name}-peft", *self.peft())
        write_gguf(out / f"{self.name}.gguf", *self.gguf())


def write_peft(folder: Path, config: Metadata, tensors: Tensors) -> None:
    folder.mkdir(exist_ok=True)
    (folder / "adapter_config.json").write_text(json.dumps(config, indent=2))
    write_safetensors(folder / "adapter_model.safetensors", tensors)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    for name in RECIPES:
        Adapter(name).write(out)


if __name__ == "__main__":
    main()
