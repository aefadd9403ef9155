"""Tiny float models, and their forward pass in numpy with the KV cache of docs/kv-cache.md."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from fixtures import D, Model, Spec
from packing import Array, hadamard

CONTEXT = 262144


def rms(x: Array, weights: Array) -> Array:
    return np.asarray(weights * x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


def stored(x: Array, kind: str, rotation: int) -> Array:
    """What a cache of this type gives back for `x`, with the rotation undone."""
    if kind == "f16":
        return x.astype(np.float16).astype(np.float32)
    rotation = 1 if x.shape[-1] % 64 else rotation
    blocks = hadamard(x, rotation).reshape(-1, 32)
    extreme = np.take_along_axis(blocks, np.abs(blocks).argmax(1)[:, None], 1)
    scale = (np.abs(extreme) / 127 if kind == "q8_0" else extreme / -8).astype(np.float16).astype(np.float32)
    codes = np.round(blocks / scale) if kind == "q8_0" else np.minimum(15, np.floor(blocks / scale + 8.5)) - 8
    return hadamard((scale * codes).reshape(x.shape), rotation)


class TinyModel(Model):
    """A llama, or a hybrid whose odd layers attend. The Gated DeltaNet layers have one head."""

    def __init__(self, arch: str, layers: int, heads: int, kv_heads: int, head_dim: int) -> None:
        shape = (64, 64, layers, heads, kv_heads, head_dim)
        super().__init__(arch, Spec(arch, ("F32",), (), *shape, key_heads=1, value_heads=1))
        self.attention_layers = list(range(1, layers, 2) if self.hybrid else range(layers))
        self.pairs = head_dim // (8 if self.hybrid else 2)

    def __getitem__(self, name: str) -> Array:
        return np.asarray(self.tensors[name if name in self.tensors else f"{name}.weight"])

    def save(self, folder: Path) -> Path:
        self.write_hf(folder)
        config = self.config()
        text = config.get("text_config", config)
        text["max_position_embeddings"] = CONTEXT
        if self.hybrid:
            text["rope_parameters"]["mrope_section"] = [len(range(axis, self.pairs, 3)) for axis in range(3)]
        (folder / "config.json").write_text(json.dumps(config))
        return folder

    def delta_net(self, at: str, n: Array) -> Array:
        u = np.pad(n @ self[f"{at}.in_proj_qkv"].T, ((3, 0), (0, 0)))
        taps = self[f"{at}.conv1d"]
        q, k, v = np.split(silu(np.asarray(sum(taps[:, j] * u[j : j + len(n)] for j in range(4)))), 3, axis=1)
        q, k = (x / np.sqrt((x * x).sum(1, keepdims=True) + 1e-6) for x in (q, k))
        beta = sigmoid(n @ self[f"{at}.in_proj_b"].T)
        rate = np.logaddexp(0, n @ self[f"{at}.in_proj_a"].T + self[f"{at}.dt_bias"])
        decay = np.exp(-np.exp(self[f"{at}.A_log"]) * rate)
        state, y = np.zeros((D, D), np.float32), np.empty_like(v)
        for t in range(len(n)):
            state *= decay[t]
            state += np.outer(k[t], beta[t] * (v[t] - k[t] @ state))
            y[t] = q[t] @ state / D**0.5
        gated = rms(y, self[f"{at}.norm"]) * silu(n @ self[f"{at}.in_proj_z"].T)
        return np.asarray(gated @ self[f"{at}.out_proj"].T)

    def turned(self, x: Array, norm: str) -> Array:
        """The angles are in single precision, as models are trained."""
        x, r = rms(x, self[norm]) if self.hybrid else x, self.pairs
        frequencies = (1e4 ** (-np.arange(r) / r)).astype(np.float32)
        angles = np.arange(len(x), dtype=np.float32)[:, None, None] * frequencies
        a, b, cos, sin = x[..., :r], x[..., r : 2 * r], np.cos(angles), np.sin(angles)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos, x[..., 2 * r :]], -1)

    def attend(self, at: str, n: Array, rows: Sequence[int], types: tuple[str, str], mean: Array) -> Array:
        s, d = self.spec, self.spec.head_dim
        both = (n @ self[f"{at}.q_proj"].T).reshape(len(n), s.heads, -1)
        k, v = ((n @ self[f"{at}.{x}_proj"].T).reshape(len(n), s.kv_heads, d) for x in "kv")
        q, k = self.turned(both[..., :d], f"{at}.q_norm"), self.turned(k, f"{at}.k_norm")
        k, v = stored(k - mean, types[0], d & -d), stored(v, types[1], 64)
        k, v = (x.repeat(s.heads // s.kv_heads, 1) for x in (k, v))
        out = np.zeros((len(n), s.heads, d), np.float32)
        for t in rows:
            scores = np.einsum("hd,phd->hp", q[t], k[: t + 1]).astype(np.float64) / d**0.5
            weights = np.exp(scores - scores.max(1, keepdims=True))
            out[t] = np.einsum("hp,phd->hd", weights / weights.sum(1, keepdims=True), v[: t + 1])
        out = out * sigmoid(both[..., d:]) if self.hybrid else out
        return np.asarray(out.reshape(len(n), -1) @ self[f"{at}.o_proj"].T)

    def logits(
        self, tokens: Sequence[int], rows: Sequence[int], types: tuple[str, str], means: dict[int, Array] | None = None
    ) -> Array:
        """Of the given rows. `means` has one [kv_heads][head_dim] for each attention layer, by its number."""
        x = self["model.embed_tokens"][list(tokens)]
        for i in range(self.spec.layers):
            at = f"model.layers.{i}"
            n = rms(x, self[f"{at}.input_layernorm"])
            if i in self.attention_layers:
                needed = rows if i + 1 == self.spec.layers else range(len(x))
                x = x + self.attend(f"{at}.self_attn", n, needed, types, means[i] if means else np.zeros(1, np.float32))
            else:
                x = x + self.delta_net(f"{at}.linear_attn", n)
            n = rms(x, self[f"{at}.post_attention_layernorm"])
            hidden = silu(n @ self[f"{at}.mlp.gate_proj"].T) * (n @ self[f"{at}.mlp.up_proj"].T)
            x = x + hidden @ self[f"{at}.mlp.down_proj"].T
        return np.asarray(rms(x[list(rows)], self["model.norm"]) @ self["lm_head"].T)
