#!/usr/bin/env python3
"""Remake tests/data/vision with transformers and llama.cpp's converter. Needs numpy, Pillow, torch and transformers.

remake_vision.py LLAMA_CPP_SOURCE
"""

import argparse
import lzma
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import Qwen2VLImageProcessorPil, Qwen3_5ForConditionalGeneration
from vision_fixture import DATA, MMPROJ_TYPES, PAD, PROMPTS, TOKENS, write


def load(folder: Path) -> Any:
    model, report = Qwen3_5ForConditionalGeneration.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    if report["missing_keys"] or report["unexpected_keys"]:
        raise SystemExit(f"{folder}: {report}")
    return model


def pixels(fixture: Path, names: tuple[str, ...]) -> Any:
    processor = Qwen2VLImageProcessorPil.from_pretrained(fixture / "hf")
    return processor([Image.open(fixture / f"{name}.png") for name in names], return_tensors="pt")


def embeddings(model: Any, images: Any) -> Any:
    return model.model.visual(images["pixel_values"], images["image_grid_thw"]).pooler_output


def logits(model: Any, images: Any) -> Any:
    """A row for each token but the pads."""
    sizes = iter((images["image_grid_thw"].prod(-1) // 4).tolist())
    ids = torch.tensor([[token for token in TOKENS for _ in range(next(sizes) if token == PAD else 1)]])
    return model(ids, mm_token_type_ids=(ids == PAD).int(), **images).logits[ids != PAD]


def convert(llama_cpp: Path, fixture: Path, kind: str) -> None:
    out = fixture / "converted.gguf"
    words = [llama_cpp / "convert_hf_to_gguf.py", fixture / "hf", "--mmproj", "--outtype", kind.lower()]
    subprocess.run([sys.executable, *map(str, words), "--outfile", str(out)], check=True)
    (DATA / f"mmproj-{kind}.gguf.xz").write_bytes(lzma.compress(out.read_bytes()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("llama_cpp", type=Path)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    with tempfile.TemporaryDirectory() as scratch:
        fixture = write(Path(scratch))
        model = load(fixture / "hf")
        for name, pictures in PROMPTS.items():
            logits(model, pixels(fixture, pictures)).numpy().tofile(DATA / f"{name}.logits")
        for name in PROMPTS["even"]:
            embeddings(model, pixels(fixture, (name,))).numpy().tofile(DATA / f"{name}.embeddings")
        embeddings(load(fixture / "wide"), pixels(fixture, ("large",))).numpy().tofile(DATA / "large.embeddings")
        for kind in MMPROJ_TYPES:
            convert(args.llama_cpp, fixture, kind)


if __name__ == "__main__":
    main()
