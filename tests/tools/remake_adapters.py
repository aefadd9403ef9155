#!/usr/bin/env python3
"""Remake tests/data/adapters, which its README describes. Needs numpy, torch, transformers and peft.

remake_adapters.py FIXTURES LLAMA_CPP

It also checks that adapters.py writes the tensors that peft and LLAMA_CPP/convert_lora_to_gguf.py do.
"""

import argparse
import importlib
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch
from adapters import DATA, MIXES, RECIPES, TOKENS, Adapter
from packing import Tensors
from transformers import AutoModelForCausalLM

peft: Any = importlib.import_module("peft")


def load(fixtures: Path, adapter: Adapter) -> Any:
    return AutoModelForCausalLM.from_pretrained(fixtures / f"{adapter.recipe.target}-hf", dtype=torch.float32)


def expect_same(ours: Tensors, theirs: dict[str, Any]) -> None:
    assert ours.keys() == theirs.keys(), ours.keys() ^ theirs.keys()
    for name, (values, _) in ours.items():
        np.testing.assert_array_equal(values, theirs[name], name)


def check_writers(adapter: Adapter, fixtures: Path, llama: Path, work: Path) -> None:
    model = peft.PeftModel.from_pretrained(load(fixtures, adapter), work / f"{adapter.name}-peft")
    model.save_pretrained(work / "saved", save_embedding_layers=False)
    saved = importlib.import_module("safetensors.numpy").load_file(work / "saved/adapter_model.safetensors")
    expect_same(adapter.peft()[1], saved)
    base = model.base_model.model
    base.config.update({"architectures": [type(base).__name__], "mtp_num_hidden_layers": 1})  # the converter's needs
    base.config.save_pretrained(work / "base")
    words = ["convert", work / "saved", "--base", work / "base", "--outtype", "f32", "--outfile", work / "saved.gguf"]
    with mock.patch.object(sys, "argv", [*map(str, words)]):
        runpy.run_path(str(llama / "convert_lora_to_gguf.py"), run_name="__main__")
    reader = importlib.import_module("gguf").GGUFReader(work / "saved.gguf")
    expect_same(adapter.gguf()[1], {t.name: t.data for t in reader.tensors})


def reference(mix: dict[str, float], fixtures: Path, work: Path) -> Any:
    adapter = Adapter(next(iter(mix)))
    model = peft.PeftModel.from_pretrained(load(fixtures, adapter), work / f"{adapter.name}-peft", adapter.name)
    for name in list(mix)[1:]:
        model.load_adapter(work / f"{name}-peft", name)
    model.base_model.set_adapter(list(mix))
    for layer in model.modules():
        for name in layer.scaling if isinstance(layer, peft.tuners.lora.LoraLayer) else ():
            layer.scaling[name] *= mix[name]
    return model(torch.tensor([adapter.model.tokens[:TOKENS]])).logits[0].numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fixtures", type=Path)
    parser.add_argument("llama", type=Path)
    args = parser.parse_args()
    sys.path.insert(0, str(args.llama))
    torch.set_grad_enabled(False)
    peft.LoraConfig(task_type="CAUSAL_LM").save_pretrained(DATA)
    with tempfile.TemporaryDirectory() as folder:
        work, adapters = Path(folder), [Adapter(name) for name in RECIPES]
        for adapter in adapters:
            adapter.write(work)
        for name, mix in MIXES.items():
            reference(mix, args.fixtures, work).astype("<f4").tofile(DATA / f"{name}.logits")
        for adapter in adapters:
            check_writers(adapter, args.fixtures, args.llama, work)


if __name__ == "__main__":
    main()
