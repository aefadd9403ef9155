#!/usr/bin/env python3
"""Write the small random-weight drafters of tests/data/drafters/README.md, for fixtures.py's models. Needs numpy.

    drafters.py OUT

OUT/refused holds files that trit must refuse as drafters for dense-1bit.
"""

import argparse
import copy
import json
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from fixtures import SPECS, Model, Spec
from packing import Array, Matrix, Metadata, Tensors, hadamard, rotation_keys, write_gguf, write_safetensors
from synth import vocabulary

DATA = Path(__file__).resolve().parent.parent / "data/drafters"
RANK, SNR_FEATURES = 32, 128
REDUCED = ("rotated-v1-dspark", "dense-ternary-dflash", "rotated-v2-dflash2")
PRISM_NAMES = {
    "fc.": "dspark.fc.",
    "enc.output_norm.": "dspark.hidden_norm.",
    "log_snr_": "dspark.log_snr_",
    "markov_w1.": "dspark.markov_head_a.",
    "markov_w2.": "dspark.markov_head_b.",
    "conf_proj.": "dspark.confidence_head.",
}
YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 16.0, "rope.scaling.original_context_length": 128}


@dataclass(frozen=True)
class Block:
    target: str
    kind: str  # dspark, dflash or dflash2
    type: str  # of the matrices
    size: int
    taps: tuple[int, ...]  # each is the stream after so many layers
    keys: Metadata = field(default_factory=dict)
    prism: bool = False  # PrismML's layout
    snr: bool = False
    confidence_with_markov: bool = True

    @property
    def name(self) -> str:
        return f"{self.target}-{self.kind}"


BLOCKS = [
    Block("dense-ternary", "dspark", "BF16", 4, (1, 2), {"context_length": 40}, prism=True, snr=True),
    Block("dense-1bit", "dspark", "BF16", 5, (1,), snr=True, confidence_with_markov=False),
    Block("hybrid-1bit", "dspark", "Q4_1", 4, (2, 5, 7)),
    Block("rotated-v1", "dspark", "BF16", 6, (0, 3), {"sample_from_anchor": False}),
    Block("dense-ternary", "dflash", "F16", 8, (1, 0), {"attention.causal": True, "embedding_scale": 0.5}),
    Block(
        "hybrid-1bit",
        "dflash2",
        "BF16",
        16,
        (1, 4, 6),
        YARN
        | {"attention.sliding_window": 12, "attention.sliding_window_pattern": [1, 0]}
        | {"rope.dimension_sections": [32, 0, 0, 0], "conv_kernel_size": 2},
    ),
    Block(
        "rotated-v2",
        "dflash2",
        "BF16",
        6,
        (1,),
        {"attention.sliding_window": 24, "attention.sliding_window_pattern": [1, 1], "conv_kernel_size": 3}
        | {"logit_scale": 2.0, "final_logit_softcapping": 8.0},
    ),
]


class BlockDrafter(Model):
    """Its layers are those of a Qwen3. Its other tensors have the names of the dflash layout."""

    def __init__(self, block: Block) -> None:
        target = SPECS[block.target]
        embd, vocab = target.embd, target.vocab
        super().__init__(block.name, Spec("qwen3", (block.type,), (), embd, ff=288, head_dim=64, tied=True))
        del self.tensors["model.embed_tokens.weight"]
        self.block = block
        self.matrix("fc", embd, len(block.taps) * embd)
        self.norm("enc.output_norm", embd)
        if block.kind == "dspark":
            self.matrix("markov_w1", vocab, RANK, RANK**0.5, "BF16")
            self.matrix("markov_w2", vocab, RANK)
            self.matrix("conf_proj", 1, embd + RANK * block.confidence_with_markov, 2)
            self.tensors["conf_proj.bias"] = self.grid(0.5, 1, 1)
        for i, width in enumerate((SNR_FEATURES, embd) if block.snr else (), 1):
            self.matrix(f"log_snr_fc{i}", embd, width, 1.5, "BF16")
            self.tensors[f"log_snr_fc{i}.bias"] = self.grid(-0.5, 0.5, embd)
        if block.kind == "dflash2":
            self.matrix("selector_hidden", RANK, embd)
            self.matrix("selector_predecessor", vocab, RANK, RANK**0.5, "Q8_0")
            self.matrix("selector_successor", vocab, RANK, 2, "Q8_0")
            taps = block.keys["conv_kernel_size"]
            for at in (f"blk.{i}.{half}" for i in range(self.spec.layers) for half in ("attn", "ffn")):
                self.tensors[f"{at}_conv_base"] = self.grid(-1, 1, 2, taps, embd)
                self.matrix(f"{at}_conv_proj", 2 * taps * embd // 16, embd, 0.3)

    def metadata(self, prism: bool) -> Metadata:
        s, b, mask = self.spec, self.block, self.spec.vocab - 5
        keys = self.shape_keys() | {"rope.freq_base": 1e3}
        own: Metadata = {"block_size": b.size, "target_layers": [tap - prism for tap in b.taps]}
        if b.kind == "dspark":
            own |= {"markov_rank": RANK, "confidence_head": True}
            own |= {"confidence_head_with_markov": b.confidence_with_markov}
        if b.snr:
            own |= {"log_snr_conditioning": True, "min_log_snr": -9.0, "max_log_snr": 9.0}
        if b.kind == "dflash2":
            own |= {"conv_group_size": 16, "selector_rank": RANK, "selector_top_k": 8}
        if prism:
            keys["vocab_size"] = s.vocab
            own = {f"dspark.{key}": v for key, v in (own | {"mask_token_id": mask}).items()}
            tokenizer: Metadata = {"tokenizer.ggml.model": "none"}
        else:
            tokenizer = vocabulary(s.vocab, "qwen2") | {"tokenizer.ggml.mask_token_id": mask}
        arch = "dspark" if prism else "dflash"
        general = {"general.architecture": arch, "general.name": f"{self.name} (random weights)"}
        return general | {f"{arch}.{key}": v for key, v in (keys | own | b.keys).items()} | tokenizer

    def table(self, prism: bool) -> Tensors:
        tensors: Tensors = {}
        for name, tensor in self.tensors.items():
            ours = self.gguf_name(name)
            for start, theirs in PRISM_NAMES.items() if prism else ():
                ours = theirs + ours.removeprefix(start) if ours.startswith(start) else ours
            tensors[ours] = tensor, self.types.get(name, "F32")
        return tensors

    def write(self, out: Path) -> None:
        prism = self.block.prism
        tensors = self.table(prism)
        if prism:  # like the published files, it has copies of the target's embedding and head
            target = Model(self.block.target, SPECS[self.block.target]).tensors
            tensors["token_embd.weight"] = target["model.embed_tokens.weight"], "Q2_0_legacy"
            tensors["output.weight"] = values(target["lm_head.weight"]), "F16"
        write_gguf(out / f"{self.name}.gguf", self.metadata(prism), tensors)
        if self.name in REDUCED and (DATA / f"{self.name}.drafts").exists():
            (out / "reduced").mkdir(exist_ok=True)
            write_gguf(out / f"reduced/{self.name}.gguf", self.metadata(prism), tensors | self.reduced())

    def reduced(self) -> Tensors:
        """A vocabulary of only the tokens that come near the top in the reference, which thus holds for it too."""
        target = Model(self.block.target, SPECS[self.block.target])
        logits = np.fromfile(DATA / f"{self.name}.drafts", "<f4").reshape(-1, 2 + target.spec.vocab)[:, 2:]
        tokens = self.rng.permutation(np.unique(np.argsort(logits, kind="stable")[:, -8:]))
        name = "model.embed_tokens.weight" if target.spec.tied else "lm_head.weight"
        head = values(target.tensors[name])
        if target.rotated(name):
            head = hadamard(head, target.spec.block) * target.signs[head.shape[1]]
        tensors: Tensors = {"d2t": (tokens, "I64"), "output.weight": (head[tokens], "F32")}
        if "markov_w2.weight" in self.tensors:
            tensors["markov_w2.weight"] = self.tensors["markov_w2.weight"][tokens], self.block.type
        return tensors


def values(tensor: Array | Matrix) -> Array:
    return tensor.values() if isinstance(tensor, Matrix) else tensor


class MtpModel(Model):
    """A small Qwen3.5 in floats, with an MTP head. That of mtp-own has its own tables, and no final norm."""

    FOLDER_NAMES = (
        ("nextn.eh_proj", "fc"),
        ("nextn.enorm", "pre_fc_norm_embedding"),
        ("nextn.hnorm", "pre_fc_norm_hidden"),
        ("nextn.shared_head_norm", "norm"),
    )

    def __init__(self, name: str) -> None:
        super().__init__(name, Spec("qwen35", ("F16",), (), ff=256, key_heads=1, value_heads=1, mtp=True))
        trunk, self.tensors = self.tensors, {}
        s, at = self.spec, f"model.layers.{self.spec.layers}"
        self.layer(at, False)
        self.matrix(f"{at}.nextn.eh_proj", s.embd, 2 * s.embd)
        for norm in ("enorm", "hnorm") if name == "mtp-own" else ("enorm", "hnorm", "shared_head_norm"):
            self.norm(f"{at}.nextn.{norm}", s.embd)
        for table in ("embed_tokens", "shared_head_head") if name == "mtp-own" else ():
            self.matrix(f"{at}.nextn.{table}", s.vocab, s.embd, 2)
        self.head, self.tensors = self.tensors, trunk

    def mtp_block(self) -> Tensors:
        return {self.gguf_name(name): (t, self.types.get(name, "F32")) for name, t in self.head.items()}

    def write_rotated(self, path: Path) -> None:
        """The same model, with a rotation folded into the matrices of the head alone."""
        metadata, tensors = self.gguf("F16")
        rng, block = np.random.RandomState(0), 128
        signs = {width: rng.choice([-1, 1], width).astype(np.float32) for width in (256, 512)}
        matrices = {self.gguf_name(name): values(t) for name, t in self.head.items() if len(t.shape) == 2}
        for name, matrix in matrices.items():
            tensors[name] = hadamard(matrix * signs[matrix.shape[1]], block), "F32"
        write_gguf(path, metadata | rotation_keys(block, signs, list(matrices)), tensors)

    def write_as_ollama(self, path: Path) -> None:
        """Ollama adds 1 to the norms of the head's layer, and leaves the others as the checkpoint has them."""
        metadata, tensors = self.gguf("F16")
        renamed: Tensors = {"v.blk.0.attn_q.weight": (np.ones((32, 32)), "F16"), "mm.0.bias": (np.ones(32), "F32")}
        for name, (tensor, kind) in tensors.items():
            name = name.replace("ssm_dt.bias", "ssm_dt").replace("blk.2.", "mtp.layers.0.")
            for ours, theirs in self.FOLDER_NAMES:
                if ours in name:
                    assert isinstance(tensor, np.ndarray)
                    name, tensor = f"mtp.{theirs}.weight", tensor - ("norm" in theirs)
            renamed[name] = tensor, kind
        del metadata["qwen35.nextn_predict_layers"], metadata["qwen35.full_attention_interval"]
        keys = {"block_count": 2, "attention.head_count_kv": [0, 2], "rope.dimension_sections": [11, 11, 10]}
        keys |= {"ssm.v_head_reordered": True, "rope.mrope_interleaved": True, "vision.block_count": 1}
        write_gguf(path, metadata | {f"qwen35.{key}": value for key, value in keys.items()}, renamed)

    def write(self, out: Path) -> None:
        self.write_gguf(out / f"{self.name}-F16.gguf", "F16")
        (out / f"{self.name}.tokens").write_text(",".join(map(str, self.tokens)))
        if self.name == "mtp-own":
            return
        self.write_rotated(out / f"{self.name}-rotated.gguf")
        self.write_as_ollama(out / f"{self.name}-ollama.gguf")
        whole = copy.copy(self)
        whole.tensors = dict(self.tensors)
        for name, tensor in self.head.items():
            name = name.removeprefix(f"model.layers.{self.spec.layers}.")
            for ours, theirs in self.FOLDER_NAMES:
                name = name.replace(ours, theirs)
            outside = name.startswith(tuple(theirs for _, theirs in self.FOLDER_NAMES))
            whole.tensors[f"mtp.{name}" if outside else f"mtp.layers.0.{name}"] = tensor
        whole.write_hf(out / f"{self.name}-hf")
        head = {name.removeprefix("mtp."): t for name, t in whole.tensors.items() if name.startswith("mtp.")}
        pack = out / f"{self.name}-mlx"
        self.write_mlx(pack)
        (pack / "mtp").mkdir(exist_ok=True)
        (pack / "mtp/config.json").write_text(json.dumps({"model_type": "qwen3_5_mtp"}))
        write_safetensors(pack / "mtp/model.safetensors", {name: (t, "F16") for name, t in head.items()}, "mlx")


def write_affine_head(pack: Path, block: Tensors, bits: int) -> None:
    """Gives an MLX pack the MTP block of a GGUF, in the form of Bonsai 2.5."""
    tensors: Tensors = {}
    for name, (t, _) in block.items():
        stem = name.split(".", 2)[2].removesuffix(".weight")
        if not isinstance(t, Matrix):
            tensors[f"{stem}.weight"] = t, "F32"
            continue
        stream = np.unpackbits(t.codes[..., None], axis=-1, count=bits, bitorder="little").reshape(t.shape[0], -1)
        tensors[f"{stem}.weight"] = np.packbits(stream, axis=-1, bitorder="little").view("<u4"), "U32"
        tensors[f"{stem}.scales"] = t.scale, "F16"
        tensors[f"{stem}.biases"] = -t.zero * t.scale if t.offset is None else t.offset, "F16"
    (pack / "mtp").mkdir(exist_ok=True)
    write_safetensors(pack / "mtp/mtp-v2-head.safetensors", tensors, "mlx")


def write_refused(out: Path) -> None:
    """One fault each, in a DFlash2 drafter; and a model whose MTP head lacks a tensor."""
    good = BlockDrafter(replace(BLOCKS[-1], target="dense-1bit", type="Q4_0"))
    spare = np.zeros(128, np.float32), "F32"
    keys: dict[str, Metadata] = {
        "lilicorr": {"lilicorr.hidden_size": 64},
        "rotation": {"prism.hadamard.version": 1},
        "gelu": {"dflash.hidden_activation": "gelu"},
        "partial-rope": {"dflash.rope.dimension_count": 32},
        "scale": {"dflash.attention.scale": 1.0},
        "value-scale": {"dflash.attention.value_scale": 2.0},
        "rope-pattern": {"dflash.attention.rope_pattern": [1, 0]},
        "latent": {"dflash.attention.kv_lora_rank": 64},
        "hyper": {"dflash.hyper_connection.count": 4},
        "deep-tap": {"dflash.target_layers": [3]},
        "mask": {"tokenizer.ggml.mask_token_id": 293},
        "block": {"dflash.block_size": 1},
        "group": {"dflash.conv_group_size": 24},
        "pattern": {"dflash.attention.sliding_window_pattern": [1]},
    }
    tensors: dict[str, Tensors] = {
        "d2t": {"d2t": spare},
        "d2t-twice": {"d2t": (np.arange(20) % 19, "I64")},
        "d2t-outside": {"d2t": (np.arange(20) + 274, "I64")},
        "d2t-negative": {"d2t": (np.arange(20) - 1, "I64")},
        "d2t-headless": {"d2t": (np.arange(20), "I64")},
        "d2t-whole-head": {"d2t": (np.arange(20), "I64"), "output.weight": (np.zeros((293, 256)), "F16")},
        "integers": {"fc.weight": (np.zeros((256, 256)), "I64")},
        "joint": {"joint_proj.weight": spare},
        "bias": {"blk.1.attn_k.bias": spare},
        "vocabulary": {"token_embd.weight": (np.zeros((300, 256), np.float32), "F16")},
    }
    out.mkdir(exist_ok=True)
    metadata, table = good.metadata(False), good.table(False)
    for name in (*keys, *tensors):
        write_gguf(out / f"{name}.gguf", metadata | keys.get(name, {}), table | tensors.get(name, {}))
    del table["blk.0.attn_v.weight"]
    write_gguf(out / "no-values.gguf", metadata, table)
    model = MtpModel("mtp")
    del model.head["model.layers.2.nextn.hnorm.weight"]
    model.write_gguf(out / "mtp.gguf", "F16")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    out.mkdir(parents=True, exist_ok=True)
    for model in (*map(BlockDrafter, BLOCKS), MtpModel("mtp"), MtpModel("mtp-own")):
        model.write(out)
    rotated = Model("rotated-v2", SPECS["rotated-v2"])
    rotated.write_mlx(out / "rotated-v2-mlx-mtp")
    write_affine_head(out / "rotated-v2-mlx-mtp", rotated.mtp_block(), 8)
    write_refused(out / "refused")


if __name__ == "__main__":
    main()
