/* Hyperparameters from the config.json of a Hugging Face or MLX folder. */
#include <math.h>
#include <string.h>

#include "model/hparams.h"

static double number(const json_t *object, const char *key, double fallback)
{
    const json_t *v = json_object_get(object, key);
    return json_is_number(v) ? json_number_value(v) : !v || json_is_null(v) ? fallback : NAN;
}

static const char *string(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

static size_t count(struct reading *r, const json_t *object, const char *key, double fallback)
{
    return reading_count(r, key, number(object, key, fallback), 1);
}

static double positive(struct reading *r, const json_t *object, const char *key, double fallback)
{
    return reading_positive(r, key, number(object, key, fallback));
}

static void refuse(struct reading *r, const char *what, const char *value)
{
    if (!r->rc)
        r->rc = fail(r->err, TRIT_E_UNSUPPORTED, "unsupported %s %.64s", what, value);
}

static int read_architecture(enum architecture *arch, const json_t *config, struct trit_error *err)
{
    static const struct {
        const char *type;
        enum architecture arch;
    } known[] = {
        {"llama", ARCH_LLAMA},         {"qwen2", ARCH_QWEN2},
        {"qwen3", ARCH_QWEN3},         {"qwen3_5", ARCH_QWEN35},
        {"qwen3_5_text", ARCH_QWEN35}, {"prism_hadamard_qwen35", ARCH_QWEN35},
    };
    const char *type = string(config, "model_type", "(no model_type)");
    for (size_t i = 0; i < COUNT_OF(known); i++)
        if (!strcmp(type, known[i].type)) {
            *arch = known[i].arch;
            return 0;
        }
    return fail(err, TRIT_E_UNSUPPORTED,
                "unsupported architecture %.64s; trit runs qwen3, qwen3_5, qwen2 and llama", type);
}

static size_t section(struct reading *r, const json_t *p, size_t axis, double fallback)
{
    const json_t *v = json_array_get(json_object_get(p, "mrope_section"), axis);
    return reading_count(r, "mrope_section", json_is_number(v) ? json_number_value(v) : fallback,
                         0);
}

/* transformers 5 keeps everything in rope_parameters; before, part was beside rope_scaling. */
static void read_rope(struct hparams *hp, struct reading *r, const json_t *text)
{
    struct rope_params *rope = &hp->rope;
    const json_t *p = json_object_get(text, "rope_scaling");
    if (!json_is_object(p))
        p = json_object_get(text, "rope_parameters");
    if (json_is_object(
            json_object_get(p, "full_attention"))) /* It has a set for each layer type. */
        p = json_object_get(p, "full_attention");
    const double theta = number(json_object_get(text, "rope_parameters"), "rope_theta", 10000);
    double share = number(text, "partial_rotary_factor", hp->arch == ARCH_QWEN35 ? 0.25 : 1);
    share = positive(r, p, "partial_rotary_factor", share);
    rope->dims = reading_count(r, "partial_rotary_factor", floor(share * (double)hp->head_dim), 2);
    rope->base = positive(r, p, "rope_theta", number(text, "rope_theta", theta));
    rope->original_context =
        positive(r, text, "original_max_position_embeddings",
                 number(p, "original_max_position_embeddings", (double)hp->context));
    if (hp->arch == ARCH_QWEN35) {
        rope->y_pairs = section(r, p, 1, DEFAULT_Y_PAIRS);
        rope->x_pairs = section(r, p, 2, DEFAULT_X_PAIRS);
    }

    const char *type = string(p, "rope_type", string(p, "type", "default"));
    const double stretch = strcmp(type, "yarn") ? 1 : (double)hp->context / rope->original_context;
    rope->factor = strcmp(type, "default") ? positive(r, p, "factor", stretch) : 1;
    rope_set_scaling(rope, !strcmp(type, "yarn")     ? ROPE_YARN
                           : !strcmp(type, "llama3") ? ROPE_LLAMA3
                                                     : ROPE_LINEAR);
    if (rope->scaling == ROPE_YARN) {
        rope->beta_fast = positive(r, p, "beta_fast", rope->beta_fast);
        rope->beta_slow = positive(r, p, "beta_slow", rope->beta_slow);
        rope->magnitude = positive(r, p, "attention_factor", rope->magnitude);
        if (number(p, "mscale", 0) != 0 || json_is_false(json_object_get(p, "truncate")))
            refuse(r, "RoPE scaling", "yarn with mscale or truncate");
    } else if (rope->scaling == ROPE_LLAMA3) {
        rope->beta_fast = positive(r, p, "high_freq_factor", NAN);
        rope->beta_slow = positive(r, p, "low_freq_factor", NAN);
    } else if (strcmp(type, "default") != 0 && strcmp(type, "linear") != 0) {
        refuse(r, "RoPE scaling", type);
    }
}

static void read_layer_types(struct hparams *hp, struct reading *r, const json_t *text)
{
    size_t interval = 1;
    if (hp->arch == ARCH_QWEN35) {
        hp->gdn_key_heads = count(r, text, "linear_num_key_heads", NAN);
        hp->gdn_value_heads = count(r, text, "linear_num_value_heads", NAN);
        hp->gdn_dim = count(r, text, "linear_key_head_dim", NAN);
        interval = count(r, text, "full_attention_interval", 4);
    }
    const json_t *types = json_object_get(text, "layer_types");
    for (size_t i = 0; i < min_size(hp->layers, MAX_LAYERS); i++) {
        const char *type = json_string_value(json_array_get(types, i));
        hp->recurrent[i] = type ? strcmp(type, "full_attention") != 0 : (i + 1) % interval != 0;
        if (type && hp->recurrent[i] && (!hp->gdn_dim || strcmp(type, "linear_attention") != 0))
            refuse(r, "layer type", type);
    }
    if (!types && json_is_true(json_object_get(text, "use_sliding_window")))
        refuse(r, "layer type", "sliding_attention");
}

static void require(struct reading *r, const json_t *object, const char *key, double neutral)
{
    const json_t *v = json_object_get(object, key);
    reading_require(r, key, json_is_boolean(v) ? json_is_true(v) : number(object, key, neutral),
                    neutral);
}

static void require_silu(struct reading *r, const json_t *text, const char *key)
{
    const char *name = string(text, key, "silu");
    if (strcmp(name, "swish") != 0)
        reading_require_text(r, key, span_of(name), "silu");
}

/* These keys belong to relatives of the four architectures, whose tensors may look the same. */
static void refuse_relatives(const struct hparams *hp, struct reading *r, const json_t *text)
{
    static const char *const switches[] = {
        "num_experts", "num_local_experts",           "attn_logit_softcapping",
        "clip_qkv",    "use_bidirectional_attention", "final_logit_softcapping",
    };
    static const char *const scales[] = {"logit_scale", "logits_scaling", "embedding_multiplier",
                                         "residual_multiplier"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        require(r, text, switches[i], 0);
    for (size_t i = 0; i < COUNT_OF(scales); i++)
        require(r, text, scales[i], 1);
    require(r, text, "attention_multiplier", 1 / sqrt((double)hp->head_dim));
    require(r, text, "is_causal", true);
    require_silu(r, text, "hidden_act");
    if (hp->arch != ARCH_QWEN35)
        return;
    require(r, text, "attn_output_gate", true);
    require(r, text, "linear_conv_kernel_dim", CONV_TAPS);
    require(r, text, "linear_value_head_dim", (double)hp->gdn_dim);
    require_silu(r, text, "output_gate_type");
}

/* MLX writes "quantization", and the libraries of transformers "quantization_config". Some of those
 * keep float weights, and round them or the activations as they run. */
static int check_quantization(const json_t *config, struct trit_error *err)
{
    const json_t *q = json_object_get(config, "quantization");
    const json_t *other = json_object_get(config, "quantization_config");
    if (!q && json_object_size(other))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported quantization_config (%.32s); use the original checkpoint, or a "
                    "GGUF file of this model",
                    string(other, "quant_method", "of no known method"));
    const double bits = number(q, "bits", 0), group = number(q, "group_size", 0);
    const char *mode = string(q, "mode", "affine");
    if (q && ((bits != 1 && bits != 2) || group != 128 || strcmp(mode, "affine") != 0))
        return fail(
            err, TRIT_E_UNSUPPORTED,
            "unsupported MLX quantisation (%g bits in groups of %g, %.16s); trit runs "
            "affine 1-bit and 2-bit packs in groups of 128, so use a GGUF file of this model",
            bits, group, mode);
    return 0;
}

int hparams_from_config(struct hparams *hp, const json_t *config, struct trit_error *err)
{
    struct reading r = {read_architecture(&hp->arch, config, err), err};
    const json_t *text = json_object_get(config, "text_config");
    if (!json_is_object(text))
        text = config;
    hp->layers = count(&r, text, "num_hidden_layers", NAN);
    hp->context = count(&r, text, "max_position_embeddings", NAN);
    hp->vocabulary = count(&r, text, "vocab_size", NAN);
    hp->embd = count(&r, text, "hidden_size", NAN);
    hp->ff = count(&r, text, "intermediate_size", NAN);
    hp->heads = count(&r, text, "num_attention_heads", NAN);
    hp->kv_heads = count(&r, text, "num_key_value_heads", (double)hp->heads);
    hp->head_dim = count(&r, text, "head_dim", (double)hp->embd / (double)hp->heads);
    hp->eps = (float)positive(&r, text, "rms_norm_eps", 1e-6);
    read_rope(hp, &r, text);
    read_layer_types(hp, &r, text);
    refuse_relatives(hp, &r, text);
    if (!r.rc)
        r.rc = check_quantization(config, err);
    return r.rc ? r.rc : hparams_check(hp, err);
}
