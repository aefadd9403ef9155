"""A setting that changes the answers is honoured or refused, and never passed over."""

import json

import numpy as np
import pytest
import variants
from converted import logits

YARN = {"rope.scaling.type": "yarn", "rope.scaling.factor": 4.0, "rope.scaling.original_context_length": 512}
# A key, a value that changes nothing, and one that does.
KEYS = [
    ("expert_count", 0, 8),
    ("attn_logit_softcapping", 0.0, 50.0),
    ("final_logit_softcapping", 0.0, 30.0),
    ("logit_scale", 1.0, 0.25),
    ("embedding_scale", 0.0, 12.0),
    ("residual_scale", 1.0, 0.22),
    ("attention.scale", 128**-0.5, 0.01),
    ("attention.clamp_kqv", 0.0, 8.0),
    ("attention.max_alibi_bias", 0.0, 8.0),
    ("attention.sliding_window", 32768, 4096),
    ("attention.causal", True, False),
    ("attention.value_length", 128, 64),
    ("attention.head_count_kv", [1, 1], [1, 2]),
    ("hidden_activation", "silu", "gelu"),
    ("rope.section_order", "tyxz", "zyxt"),
    ("rope.mrope_interleaved", True, False),
    ("rope.scaling.yarn_truncate", True, False),
    ("rope.scaling.yarn_ext_factor", 1.0, 0.5),
    ("ssm.v_head_reordered", True, False),
]
CONFIG = [
    ("final_logit_softcapping", None, 30.0),
    ("logits_scaling", 1.0, 8.0),
    ("is_causal", True, False),
    ("use_bidirectional_attention", False, True),
    ("hidden_act", "swish", "gelu"),
    ("output_gate_type", "swish", "sigmoid"),
    ("attn_output_gate", True, False),
    ("linear_value_head_dim", 128, 64),
]


def prefixed(architecture, keys):
    return {f"{architecture}.{key}": value for key, value in keys.items()}


def test_keys_of_a_gguf(trit, tmp_path):
    model, path = variants.gguf("untied"), tmp_path / "m.gguf"
    neutral = YARN | {key: value for key, value, _ in KEYS}
    expected = logits(trit, model.write(path, **prefixed("qwen35", YARN)))
    assert logits(trit, model.write(path, **prefixed("qwen35", neutral))) == expected
    for key, _, other in KEYS:
        refusal = trit.refuses("inspect", model.write(path, **prefixed("qwen35", neutral | {key: other})))
        assert f"unsupported: {key} " in refusal and "choose another model" in refusal


def test_keys_of_a_config(trit, tmp_path):
    folder = variants.folder(tmp_path / "m", "hf", "untied")
    config = folder / "config.json"
    neutral = json.loads(config.read_text())["text_config"] | {key: value for key, value, _ in CONFIG}
    for key, _, other in CONFIG:
        variants.edit_json(config, text_config=neutral | {key: other})
        assert f"unsupported: {key} " in trit.refuses("inspect", folder)
    variants.edit_json(config, text_config=neutral)
    trit("inspect", folder)
    variants.edit_json(config, quantization_config={"quant_method": "bitnet", "quantization_mode": "online"})
    assert "quantization_config (bitnet)" in trit.refuses("inspect", folder)


@pytest.mark.parametrize(
    ("keys", "scaling"),
    [
        ({"rope.scale_linear": 8.0}, {"rope_type": "linear", "factor": 8.0}),
        (
            YARN
            | {f"rope.scaling.yarn_{k}": v for k, v in [("beta_fast", 8.0), ("beta_slow", 4.0), ("attn_factor", 1.5)]},
            {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512}
            | {"beta_fast": 8.0, "beta_slow": 4.0, "attention_factor": 1.5},
        ),
        (  # This is the setting of DeepSeek-R1-0528-Qwen3-8B. Neither llama.cpp nor transformers applies it.
            YARN | {"rope.scaling.yarn_attn_factor": 0.87824886},
            {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512, "attn_factor": 0.87824886},
        ),
        ({"rope.freq_base": 500.0}, {"full_attention": {"rope_type": "default", "rope_theta": 500.0}}),
    ],
)
def test_rope_settings_mean_the_same_in_both_containers(trit, tmp_path, keys, scaling):
    """The converter writes these keys for these settings."""
    folder = variants.folder(tmp_path / "m", "mlx")
    plain = logits(trit, folder)
    variants.edit_json(folder / "config.json", rope_parameters=scaling)
    assert logits(trit, variants.gguf().write(tmp_path / "m.gguf", **prefixed("qwen3", keys))) == logits(trit, folder)
    assert logits(trit, folder) != plain


@pytest.mark.parametrize(
    ("container", "setting", "old_owner", "kept"),
    [
        ("gguf", YARN, "1290ba542d29d8be", True),
        (
            "gguf",
            {"rope.scale_linear": 8.0, "rope.scaling.factor": None, "rope.scaling.type": None},
            "80eafa85fa6e20a9",
            False,
        ),
        ("gguf", YARN | {"rope.scaling.yarn_beta_fast": 8.0}, "0d3e72a70e325849", False),
        ("mlx", {"rope_type": "default", "rope_theta": 500.0}, "35e5f2f7df6986bf", True),
        ("mlx", {"full_attention": {"rope_type": "default", "rope_theta": 500.0}}, "c81c14a8091b68eb", False),
    ],
)
def test_saved_kv_that_ignored_a_rope_setting_is_not_found(trit, tmp_path, container, setting, old_owner, kept):
    """A cache file's name starts with its owner. These owners are from a trit that ignored the rare settings."""
    if container == "gguf":
        model = variants.gguf().write(tmp_path / "m.gguf", **prefixed("qwen3", setting))
    else:
        model = variants.folder(tmp_path / "m", container)
        variants.edit_json(model / "config.json", rope_parameters=setting)
    words = ["run", model, "--raw", "a" * 70, "-n", 1, "--device", "cpu", "--cache-dir", tmp_path / "kv"]
    trit(*words, env={"TRIT_ISA": "scalar"})
    [owner] = {path.name.split("-")[0] for path in (tmp_path / "kv").glob("*.prompt")}
    assert (owner == old_owner) == kept


def test_a_tensor_outside_the_layers_of_a_folder(trit, tmp_path):
    file = variants.Safetensors(variants.folder(tmp_path / "m", "mlx") / "model.safetensors")
    end = len(file.data)
    file.data += np.ones(128, np.float32).tobytes()
    file.header["model.norm.bias"] = {"dtype": "F32", "shape": [128], "data_offsets": [end, len(file.data)]}
    file.save()
    assert "tensor model.norm.bias has no part" in trit.refuses("inspect", file.path.parent)


def test_an_adapter_is_no_model(trit, tmp_path):
    assert "--lora" in trit.refuses(
        "run", variants.gguf().write(tmp_path / "m.gguf", **{"general.type": "adapter"}), "hi"
    )
