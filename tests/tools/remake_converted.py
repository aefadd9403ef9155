#!/usr/bin/env python3
"""Remake tests/data/converted with llama.cpp's tools. Needs numpy, torch, transformers and sentencepiece.

remake_converted.py LLAMA_CPP_SOURCE LLAMA_GGUF_SPLIT
"""

import argparse
import io
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import replace
from pathlib import Path

from fixtures import Model, Spec, reference

OUT = Path(__file__).resolve().parents[1] / "data" / "converted"
SMALL = Spec("llama", ("Q1_0",), (), embd=128, ff=128, layers=1, heads=2, kv_heads=1, head_dim=64, tied=True)
SPECS = {
    "llama": SMALL,
    "qwen2": replace(SMALL, arch="qwen2"),
    "qwen35": replace(SMALL, arch="qwen35", layers=2, value_heads=4, head_dim=256),
}
CLASSES = {"llama": "LlamaForCausalLM", "qwen2": "Qwen2ForCausalLM", "qwen35": "Qwen3_5ForConditionalGeneration"}
TOKENS = list(range(40, 280, 20))
# The converter knows a pre-tokenizer by its output, which it has never seen from so small a vocabulary.
CONVERT = """import sys
sys.path.insert(0, sys.argv.pop(1))
import conversion.base, convert_hf_to_gguf
conversion.base.TextModel.get_vocab_base_pre = lambda *_: "qwen2"
convert_hf_to_gguf.main()
"""


class Convertible(Model):
    def config(self) -> dict[str, object]:
        return super().config() | {"architectures": [CLASSES[self.name]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", type=Path)
    parser.add_argument("split", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(OUT / "files.tar.xz", "w:xz") as archive:
        for name, spec in SPECS.items():
            folder, whole = Path(scratch, name), Path(scratch, f"{name}.gguf")
            Convertible(name, spec).write_hf(folder)
            reference(folder, TOKENS).tofile(OUT / f"{name}.logits")
            flags = ["--outtype", "f16", "--fuse-qkv", *(["--no-mtp"] if name == "qwen35" else [])]
            subprocess.run([sys.executable, "-c", CONVERT, args.source, folder, "--outfile", whole, *flags], check=True)
        flags = ["--split-max-tensors", "12", "--no-tensor-first-split"]
        subprocess.run([args.split, *flags, Path(scratch, "qwen35.gguf"), Path(scratch, "split")], check=True)
        for path in sorted(Path(scratch).glob("*.gguf")):
            entry = tarfile.TarInfo(path.name)
            entry.size = path.stat().st_size
            archive.addfile(entry, io.BytesIO(path.read_bytes()))


if __name__ == "__main__":
    main()
