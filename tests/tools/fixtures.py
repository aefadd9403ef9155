#!/usr/bin/env python3
"""Write the small random-weight models of tests/data/fixtures/README.md, in every packing. Needs numpy.

fixtures.py OUT               the model files, always the same
fixtures.py OUT --reference   also NAME.logits, computed by transformers from NAME-hf/
"""

import argparse
import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from packing import Array, Matrix, Metadata, Tensors, fields, hadamard, rotation_keys, write_gguf, write_safetensors
from synth import vocabulary

PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "self_attn.q_norm": "attn_q_norm",
    "self_attn.k_norm": "attn_k_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "linear_attn.in_proj_qkv": "attn_qkv",
    "linear_attn.in_proj_z": "attn_gate",
    "linear_attn.in_proj_a": "ssm_alpha",
    "linear_attn.in_proj_b": "ssm_beta",
    "linear_attn.out_proj": "ssm_out",
    "linear_attn.norm": "ssm_norm",
    "linear_attn.conv1d": "ssm_conv1d",
    "linear_attn.dt_bias": "ssm_dt.bias",
    "linear_attn.A_log": "ssm_a",
}
# type: (weights per scale, codes, step, zero)
FAMILIES = {
    "Q1_0": (128, 2, 2, 1),
    "PQ2_0": (128, 3, 1, 1),
    "TQ1_0": (256, 3, 1, 1),
    "TQ2_0": (256, 4, 1, 1),
    "Q8_0": (32, 255, 1, 128),
    "Q4_0": (32, 16, 1, 8),
    "Q4_1": (32, 16, 1, 0),
}
TERNARY = ("PQ2_0", "PTQ1_0", "Q2_0")
D = 128  # size of a Gated DeltaNet head


@dataclass(frozen=True)
class Spec:
    arch: str
    types: tuple[str, ...]  # matrices take these types in turn
    files: tuple[str, ...]  # packings to write; "mixed" keeps each matrix's own type
    embd: int = 256
    ff: int = 640
    layers: int = 2
    heads: int = 4
    kv_heads: int = 2
    head_dim: int = 128
    vocab: int = 293
    tied: bool = False
    yarn: bool = False
    interval: int = 2
    key_heads: int = 2
    value_heads: int = 6
    block: int = 0  # Hadamard block; 0 is unrotated
    mtp: bool = False


SPECS = {
    "dense-1bit": Spec("qwen3", ("Q1_0",), ("Q1_0", "mlx"), tied=True, yarn=True),
    "dense-ternary": Spec("qwen3", ("PQ2_0",), (*TERNARY, "Q2_0_legacy", "mlx"), embd=384, yarn=True),
    "hybrid-1bit": Spec("qwen35", ("Q1_0",), ("Q1_0", "mlx"), layers=8, interval=4, head_dim=256),
    "rotated-v1": Spec(
        "qwen35",
        ("PQ2_0",),
        (*TERNARY, "mlx"),
        embd=512,
        ff=2048,
        layers=4,
        head_dim=256,
        key_heads=4,
        value_heads=12,
        block=512,
    ),
    "rotated-v2": Spec(
        "qwen35",
        ("PQ2_0",),
        (*TERNARY, "mlx"),
        embd=1024,
        ff=1536,
        head_dim=256,
        key_heads=4,
        value_heads=4,
        block=512,
        tied=True,
        mtp=True,
    ),
    "qwen2": Spec(
        "qwen2",
        ("Q8_0", "Q4_0", "Q4_1", "F16", "BF16", "F32"),
        ("mixed",),
        embd=384,
        ff=416,
        heads=6,
        head_dim=64,
        tied=True,
    ),
    "llama": Spec("llama", ("TQ1_0", "TQ2_0"), ("mixed",), ff=768, head_dim=64),
}


class Model:
    """Random weights under Hugging Face's names and head order, with norms as plain multipliers."""

    def __init__(self, name: str, spec: Spec) -> None:
        self.name, self.spec = name, spec
        self.hybrid = spec.arch == "qwen35"
        self.rng = np.random.RandomState(zlib.crc32(name.encode()))
        self.tensors: dict[str, Array | Matrix] = {}
        self.types: dict[str, str] = {}
        self.signs: dict[int, Array] = {}
        self.matrix("model.embed_tokens", spec.vocab, spec.embd, 1 if spec.tied else spec.embd**0.5)
        for i in range(spec.layers):
            self.layer(f"model.layers.{i}", self.hybrid and (i + 1) % spec.interval != 0)
        self.norm("model.norm", spec.embd)
        if not spec.tied:
            self.matrix("lm_head", spec.vocab, spec.embd, 2)
        self.tokens = self.rng.randint(spec.vocab - 3, size=100).tolist()

    def grid(self, low: float, high: float, *shape: int) -> Array:
        """Uniform values that F16 and BF16 both hold exactly."""
        unit: float = 2.0 ** np.ceil(np.log2(max(-low, high))) / 128
        return (np.round(self.rng.uniform(low, high, shape) / unit) * unit).astype(np.float32)

    def norm(self, name: str, size: int) -> None:
        self.tensors[f"{name}.weight"] = self.grid(0.5, 1.5, size)

    def matrix(self, name: str, rows: int, width: int, gain: float = 1.0, kind: str | None = None) -> None:
        name, rms = f"{name}.weight", gain / width**0.5
        kind = self.types[name] = kind or self.spec.types[len(self.types) % len(self.spec.types)]
        if kind not in FAMILIES:
            self.tensors[name] = self.grid(-1.7 * rms, 1.7 * rms, rows, width)
            return
        group, count, step, zero = FAMILIES[kind]
        codes = (self.rng.randint(count, size=(rows, width)) + (kind == "Q8_0")).astype(np.uint8)
        scale = self.rng.uniform(0.5, 1.5, (rows, width // group)) * rms / (step * np.arange(count).std())
        scale[self.rng.uniform(size=scale.shape) < 0.01] = 0
        if kind == "TQ2_0":  # keep code 3 rare, so that weights stay centred
            codes[(codes == 3) & (self.rng.uniform(size=codes.shape) < 0.9)] = 1
        offset = (-7.5 * scale).astype(np.float16) if kind == "Q4_1" else None
        self.tensors[name] = Matrix(codes, scale.astype(np.float16), step, zero, offset)
        if self.rotated(name) and width not in self.signs:
            self.signs[width] = self.rng.choice([-1, 1], width).astype(np.float32)

    def rotated(self, name: str) -> bool:
        return bool(self.spec.block) and self.types.get(name) == "PQ2_0"

    def layer(self, at: str, recurrent: bool) -> None:
        s = self.spec
        self.norm(f"{at}.input_layernorm", s.embd)
        if recurrent:
            inner, channels = s.value_heads * D, (2 * s.key_heads + s.value_heads) * D
            self.matrix(f"{at}.linear_attn.in_proj_qkv", channels, s.embd)
            self.matrix(f"{at}.linear_attn.in_proj_z", inner, s.embd)
            for gate in "ab":
                self.matrix(f"{at}.linear_attn.in_proj_{gate}", s.value_heads, s.embd, kind="BF16" if s.block else None)
            self.tensors[f"{at}.linear_attn.conv1d.weight"] = self.grid(-1, 1, channels, 4)
            self.tensors[f"{at}.linear_attn.dt_bias"] = self.grid(-2, 1, s.value_heads)
            self.tensors[f"{at}.linear_attn.A_log"] = self.grid(-4, 0, s.value_heads)
            self.norm(f"{at}.linear_attn.norm", D)
            self.matrix(f"{at}.linear_attn.out_proj", s.embd, inner)
        else:
            self.attention(at)
        self.feed_forward(at)

    def attention(self, at: str, kind: str | None = None) -> None:
        s = self.spec
        heads = {"q": s.heads * (2 if self.hybrid else 1), "k": s.kv_heads, "v": s.kv_heads}
        for x, count in heads.items():
            self.matrix(f"{at}.self_attn.{x}_proj", count * s.head_dim, s.embd, kind=kind)
            if s.arch == "qwen2":
                self.tensors[f"{at}.self_attn.{x}_proj.bias"] = self.grid(-1, 1, count * s.head_dim)
            if s.arch.startswith("qwen3") and x != "v":
                self.norm(f"{at}.self_attn.{x}_norm", s.head_dim)
        self.matrix(f"{at}.self_attn.o_proj", s.embd, s.heads * s.head_dim, 4 if self.hybrid else 1.5, kind)

    def feed_forward(self, at: str, kind: str | None = None) -> None:
        s = self.spec
        self.norm(f"{at}.post_attention_layernorm", s.embd)
        self.matrix(f"{at}.mlp.gate_proj", s.ff, s.embd, kind=kind)
        self.matrix(f"{at}.mlp.up_proj", s.ff, s.embd, kind=kind)
        self.matrix(f"{at}.mlp.down_proj", s.embd, s.ff, 0.7, kind)

    def mtp_block(self) -> Tensors:
        """One more block that the forward pass must skip, as {name: (tensor, type)}."""
        s, at = self.spec, f"model.layers.{self.spec.layers}"
        extra = Model(f"{self.name}-mtp", s)
        extra.tensors = {}
        for norm in ("input_layernorm", "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm"):
            extra.norm(f"{at}.{norm}", s.embd)
        extra.attention(at, "Q8_0")
        extra.feed_forward(at, "Q8_0")
        extra.matrix(f"{at}.nextn.eh_proj", s.embd, 2 * s.embd, kind="Q8_0")
        return {self.gguf_name(name): (t, extra.types.get(name, "F32")) for name, t in extra.tensors.items()}

    def gguf_name(self, name: str) -> str:
        for theirs, ours in GGUF_NAMES.items():
            name = name.replace(theirs, ours)
        return name.replace("post_attention_layernorm", "post_attention_norm" if self.hybrid else "ffn_norm")

    def gguf_order(self, name: str, tensor: Array | Matrix) -> Array | Matrix:
        """Value heads go from grouped to tiled, and llama's RoPE pairs from halves to neighbours."""
        s = self.spec
        heads = np.arange(s.value_heads).reshape(s.key_heads, -1).T.ravel()
        rows = (heads[:, None] * D + np.arange(D)).ravel()
        if "in_proj_qkv" in name or "conv1d" in name:
            return tensor[np.concatenate([np.arange(2 * s.key_heads * D), 2 * s.key_heads * D + rows])]
        if "in_proj_z" in name:
            return tensor[rows]
        if "A_log" in name and not isinstance(tensor, Matrix):
            return -np.exp(tensor[heads])
        if any(part in name for part in ("in_proj_a", "in_proj_b", "dt_bias")):
            return tensor[heads]
        if "out_proj" in name and isinstance(tensor, Matrix) and not s.block:
            return Matrix(tensor.codes[:, rows], tensor.scale[:, heads], tensor.step, tensor.zero)
        if s.arch == "llama" and ("q_proj" in name or "k_proj" in name):
            return tensor[np.arange(tensor.shape[0]).reshape(-1, 2, s.head_dim // 2).swapaxes(1, 2).ravel()]
        return tensor

    def rotation(self, rename: Callable[[str], str]) -> Metadata:
        names = [rename(name) for name in self.tensors if self.rotated(name)]
        keys = rotation_keys(self.spec.block, self.signs, names[1:])
        keys |= {"prism.hadamard.inverse_weight_names": names[:1], "prism.hadamard.gdn_v_grouped": True}
        return keys | ({"prism.hadamard.tied_output": True} if self.spec.tied else {})

    def shape_keys(self) -> Metadata:
        """The GGUF keys that every architecture has, without their prefix."""
        s = self.spec
        return {
            "block_count": s.layers + s.mtp,
            "context_length": 32768,
            "embedding_length": s.embd,
            "feed_forward_length": s.ff,
            "attention.head_count": s.heads,
            "attention.head_count_kv": s.kv_heads,
            "attention.key_length": s.head_dim,
            "attention.value_length": s.head_dim,
            "attention.layer_norm_rms_epsilon": 1e-6,
        }

    def gguf(self, packing: str) -> tuple[Metadata, Tensors]:
        s = self.spec
        keys = self.shape_keys() | {
            "rope.freq_base": 1e4,
            "rope.dimension_count": s.head_dim // 4 if self.hybrid else s.head_dim,
        }
        if s.yarn:
            keys |= {
                "rope.scaling.type": "yarn",
                "rope.scaling.factor": 4.0,
                "rope.scaling.original_context_length": 512,
                "context_length": 2048,
            }
        if self.hybrid:
            keys |= {
                "rope.dimension_sections": [11, 11, 10, 0],
                "full_attention_interval": s.interval,
                "ssm.conv_kernel": 4,
                "ssm.inner_size": s.value_heads * D,
                "ssm.state_size": D,
                "ssm.time_step_rank": s.value_heads,
                "ssm.group_count": s.key_heads,
            }
        if s.mtp:
            keys["nextn_predict_layers"] = 1
        metadata: Metadata = {"general.architecture": s.arch, "general.name": f"{self.name} (random weights)"}
        metadata |= {f"{s.arch}.{key}": v for key, v in keys.items()} | vocabulary(s.vocab, "qwen2")
        if s.block:
            metadata |= self.rotation(self.gguf_name) | {"prism.hadamard.version": 2 if s.tied else 1}
        tensors: Tensors = {}
        for name, tensor in self.tensors.items():
            kind = packing if packing != "mixed" and isinstance(tensor, Matrix) else self.types.get(name, "F32")
            tensors[self.gguf_name(name)] = self.gguf_order(name, tensor), kind
        return metadata, tensors | (self.mtp_block() if s.mtp else {})

    def write_gguf(self, path: Path, packing: str) -> None:
        write_gguf(path, *self.gguf(packing))

    def config(self) -> Metadata:
        s = self.spec
        config: Metadata = {
            "model_type": s.arch,
            "vocab_size": s.vocab,
            "hidden_size": s.embd,
            "intermediate_size": s.ff,
            "num_hidden_layers": s.layers,
            "num_attention_heads": s.heads,
            "num_key_value_heads": s.kv_heads,
            "head_dim": s.head_dim,
            "hidden_act": "silu",
            "rms_norm_eps": 1e-6,
            "max_position_embeddings": 32768,
            "tie_word_embeddings": s.tied,
            "bos_token_id": s.vocab - 3,
            "eos_token_id": s.vocab - 1,
        }
        if not self.hybrid:
            yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
            return (
                config
                | {"rope_theta": 1e4}
                | ({"rope_scaling": yarn, "max_position_embeddings": 2048} if s.yarn else {})
            )
        config |= {
            "model_type": "qwen3_5_text",
            "full_attention_interval": s.interval,
            "attn_output_gate": True,
            "layer_types": ["linear_attention" if (i + 1) % s.interval else "full_attention" for i in range(s.layers)],
            "linear_conv_kernel_dim": 4,
            "linear_key_head_dim": D,
            "linear_value_head_dim": D,
            "linear_num_key_heads": s.key_heads,
            "linear_num_value_heads": s.value_heads,
            "rope_parameters": {
                "rope_type": "default",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.25,
                "mrope_interleaved": True,
                "mrope_section": [11, 11, 10],
            },
        }
        return {"model_type": "qwen3_5", "tie_word_embeddings": s.tied, "text_config": config}

    def write_folder(self, folder: Path, config: Metadata) -> None:
        words = vocabulary(self.spec.vocab, "qwen2")
        tokens = words["tokenizer.ggml.tokens"]
        flags = {"single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True}
        bytes_only = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
        split = {"type": "Split", "pattern": {"Regex": PATTERN}, "behavior": "Isolated", "invert": False}
        tokenizer = {
            "version": "1.0",
            "added_tokens": [{"id": i, "content": tokens[i]} | flags for i in range(len(tokens) - 3, len(tokens))],
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": {"type": "Sequence", "pretokenizers": [split, bytes_only]},
            "decoder": bytes_only,
            "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens[:-3])}, "merges": [["Ġ", "t"]]},
        }
        folder.mkdir(exist_ok=True)
        for name, content in {
            "config": config,
            "tokenizer": tokenizer,
            "tokenizer_config": {"eos_token": tokens[-1]},
        }.items():
            (folder / f"{name}.json").write_text(json.dumps(content, indent=1))
        (folder / "chat_template.jinja").write_text(words["tokenizer.chat_template"])

    def write_mlx(self, folder: Path) -> None:
        prefix, bits = "language_model." if self.hybrid else "", 1 if self.spec.types == ("Q1_0",) else 2
        config: Metadata = self.config() | {"quantization": {"bits": bits, "group_size": 128}}
        tensors: Tensors = {}
        modules = []
        for name, t in self.tensors.items():
            path = name.removesuffix(".weight")
            if not isinstance(t, Matrix):
                tensors[prefix + name] = t[..., None] if "conv1d" in name else t, "F32" if "A_log" in name else "F16"
                continue
            parts: Tensors = {
                "weight": (fields(t.codes, bits).view("<u4"), "U32"),
                "scales": (t.step * t.scale, "F16"),
                "biases": (-t.scale, "F16"),
            }
            if self.rotated(name):
                parts["signs"] = self.signs[t.shape[1]], "F32"
                modules.append(
                    {"path": path, "block": self.spec.block, "embedding": "embed" in name, "dtype": "float16"}
                )
            tensors |= {f"{prefix}{path}.{part}": v for part, v in parts.items()}
        if modules:
            config["quantization"]["mode"] = "affine"
            config |= {
                "model_type": "prism_hadamard_qwen35",
                "schema_version": 2,
                "base_model_type": "qwen3_5",
                "tensor_namespace": "mlx-vlm-qwen3_5",
                "gdn_activation_layout": "grouped",
                "hadamard_config": "hadamard.json",
                "modules": modules,
            }
        self.write_folder(folder, config)
        write_safetensors(folder / "model.safetensors", tensors, "mlx")
        if modules:
            (folder / "hadamard.json").write_text(json.dumps(self.rotation(lambda name: prefix + name)))

    def write_hf(self, folder: Path) -> None:
        """An ordinary F32 checkpoint in two shards, with any rotation multiplied out."""
        tensors: Tensors = {}
        for name, t in self.tensors.items():
            t = t.values() if isinstance(t, Matrix) else t
            if self.rotated(name):
                t = hadamard(t, self.spec.block) * self.signs[t.shape[1]]
            if self.hybrid and "norm" in name and "linear_attn" not in name:
                t = t - 1
            name = name.replace("model.", "model.language_model.") if self.hybrid else name
            tensors[name] = t[:, None] if "conv1d" in name else t, "F32"
        self.write_folder(folder, self.config())
        shard = {name: f"model-0000{1 + 2 * i // len(tensors)}-of-00002.safetensors" for i, name in enumerate(tensors)}
        for file in set(shard.values()):
            write_safetensors(folder / file, {name: t for name, t in tensors.items() if shard[name] == file})
        (folder / "model.safetensors.index.json").write_text(
            json.dumps({"metadata": {}, "weight_map": shard}, indent=1)
        )

    def write(self, out: Path) -> None:
        self.write_hf(out / f"{self.name}-hf")
        for packing in self.spec.files:
            if packing == "mlx":
                self.write_mlx(out / f"{self.name}-mlx")
            else:
                self.write_gguf(out / f"{self.name}-{packing}.gguf", packing)
        (out / f"{self.name}.tokens").write_text(",".join(map(str, self.tokens)))


def reference(folder: Path, tokens: list[int]) -> Array:
    """Logits from transformers, in float32, one row per token."""
    import torch
    from transformers import AutoModelForCausalLM

    model, report = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
    if report["missing_keys"] or report["unexpected_keys"]:
        raise SystemExit(f"{folder}: {report}")
    with torch.no_grad():
        return np.asarray(model(torch.tensor([tokens])).logits[0])


def main(description: str | None, kind: type[Model], specs: dict[str, Spec]) -> None:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--reference", action="store_true")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    for name, spec in specs.items():
        model = kind(name, spec)
        model.write(args.out)
        if args.reference:
            reference(args.out / f"{name}-hf", model.tokens).tofile(args.out / f"{name}.logits")


if __name__ == "__main__":
    main(__doc__, Model, SPECS)
