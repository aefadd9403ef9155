/* Hyperparameters from GGUF metadata. */
#include <math.h>
#include <stdio.h>

#include "compute/backend.h"
#include "model/hparams.h"

struct keys {
    const struct gguf *g;
    const char *prefix;
    struct reading r;
};

static const struct gguf_value *find(const struct keys *k, const char *key)
{
    char name[96];
    snprintf(name, sizeof name, "%s.%s", k->prefix, key);
    return gguf_find(k->g, name);
}

static double number(const struct keys *k, const char *key, double fallback)
{
    const struct gguf_value *v = find(k, key);
    double value = v ? NAN : fallback;
    gguf_number(v, 0, &value);
    return value;
}

static size_t count(struct keys *k, const char *key, double fallback)
{
    return reading_count(&k->r, key, number(k, key, fallback), fallback == 0 ? 0 : 1);
}

static double positive(struct keys *k, const char *key, double fallback)
{
    return reading_positive(&k->r, key, number(k, key, fallback));
}

static void require(struct keys *k, const char *key, double neutral)
{
    reading_require(&k->r, key, number(k, key, neutral), neutral);
}

/* A key may list a count for each layer, with 0 for the layers that have no such thing. */
static size_t count_in_layers(struct keys *k, const char *key, double fallback)
{
    const struct gguf_value *v = find(k, key);
    double shared = number(k, key, fallback);
    for (size_t i = 1, n = v ? v->count : 0; i < n; i++) {
        double value = NAN;
        gguf_number(v, i, &value);
        shared = shared == 0 ? value : shared;
        if (!k->r.rc && value != 0 && value != shared)
            k->r.rc = fail(k->r.err, TRIT_E_UNSUPPORTED,
                           "unsupported: %s differs between the layers; choose another model", key);
    }
    return reading_count(&k->r, key, shared, 1);
}

static int read_architecture(enum architecture *arch, const struct gguf *g, struct trit_error *err)
{
    struct span name = gguf_string(gguf_find(g, "general.architecture"));
    if (span_equals(gguf_string(gguf_find(g, "general.type")), "adapter"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "this is an adapter, which cannot run alone; give the model's own file, and "
                    "this one with --lora");
    for (*arch = 0; *arch < ARCH_COUNT; ++*arch)
        if (span_equals(name, architecture_name(*arch)))
            return 0;
    if (span_equals(name, "clip"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "this is a vision projector, not a language model; give the model's own file");
    if (span_equals(name, "dspark") || span_equals(name, "dflash"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "this is a drafter, which cannot run alone; give the model's own file");
    if (!name.data)
        return fail(err, TRIT_E_FORMAT, "not a model: it has no general.architecture");
    return fail(err, TRIT_E_UNSUPPORTED,
                "unsupported architecture %.*s; trit runs qwen3, qwen35, qwen2 and llama",
                (int)min_size(name.size, 64), name.data);
}

static void read_rope(struct hparams *hp, struct keys *k)
{
    struct rope_params *rope = &hp->rope;
    struct span type = gguf_string(find(k, "rope.scaling.type"));
    bool yarn = span_equals(type, "yarn"), none = span_equals(type, "none");
    if (!k->r.rc && type.data && !yarn && !none && !span_equals(type, "linear"))
        k->r.rc = fail(k->r.err, TRIT_E_UNSUPPORTED, "unsupported RoPE scaling %.*s",
                       (int)min_size(type.size, 64), type.data);
    rope->dims = count(k, "rope.dimension_count", (double)hp->head_dim);
    rope->base = positive(k, "rope.freq_base", 10000);
    const char *factor =
        find(k, "rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
    rope->factor = none || number(k, factor, 0) == 0 ? 1 : positive(k, factor, NAN);
    rope->original_context =
        positive(k, "rope.scaling.original_context_length", (double)hp->context);
    rope_set_scaling(rope, yarn ? ROPE_YARN : ROPE_LINEAR);
    if (yarn) {
        rope->beta_fast = positive(k, "rope.scaling.yarn_beta_fast", rope->beta_fast);
        rope->beta_slow = positive(k, "rope.scaling.yarn_beta_slow", rope->beta_slow);
        /* The converter writes both transformers' attention_factor and vLLM's attn_factor here.
         * One below 1 is the latter, which is no magnitude: neither llama.cpp nor transformers
         * applies it, and nor does trit in a folder. */
        const double stated = positive(k, "rope.scaling.yarn_attn_factor", rope->magnitude);
        rope->magnitude = stated < 1 ? rope->magnitude : stated;
        require(k, "rope.scaling.yarn_ext_factor", 1);
        require(k, "rope.scaling.yarn_log_multiplier", 0);
        require(k, "rope.scaling.yarn_truncate", true);
    }
    rope->magnitude *= positive(k, "rope.scaling.attn_factor", 1);
}

static size_t section(struct keys *k, size_t axis, double value)
{
    gguf_number(find(k, "rope.dimension_sections"), axis, &value);
    return reading_count(&k->r, "rope.dimension_sections", value, 0);
}

static bool is_zero(const struct gguf_value *v, size_t index)
{
    double value = 1;
    gguf_number(v, index, &value);
    return value == 0;
}

static void read_hybrid(struct hparams *hp, struct keys *k)
{
    hp->rope.y_pairs = section(k, 1, DEFAULT_Y_PAIRS);
    hp->rope.x_pairs = section(k, 2, DEFAULT_X_PAIRS);
    hp->gdn_key_heads = count(k, "ssm.group_count", NAN);
    hp->gdn_value_heads = count(k, "ssm.time_step_rank", NAN);
    hp->gdn_dim = count(k, "ssm.state_size", NAN);
    size_t interval = count(k, "full_attention_interval", 4);
    const struct gguf_value *listed = find(k, "attention.recurrent_layers");
    /* Ollama marks the recurrent layers by giving them no KV heads. */
    const struct gguf_value *kv_heads = find(k, "attention.head_count_kv");
    bool by_kv_heads = false;
    for (size_t i = 0; i < min_size(hp->layers, MAX_LAYERS); i++)
        by_kv_heads |= is_zero(kv_heads, i);
    for (size_t i = 0; i < min_size(hp->layers, MAX_LAYERS); i++) {
        double recurrent = (double)((i + 1) % interval);
        if (by_kv_heads)
            recurrent = is_zero(kv_heads, i);
        gguf_number(listed, i, &recurrent);
        hp->recurrent[i] = recurrent != 0;
    }
}

bool hparams_has_ollama_mtp(const struct gguf *g)
{
    return tensor_find(&g->tensors, "mtp.fc.weight");
}

int hparams_from_keys(struct hparams *hp, const struct gguf *g, const char *prefix,
                      struct trit_error *err)
{
    struct keys k = {g, prefix, {.err = err}};
    const bool apart = hp->arch == ARCH_QWEN35 && hparams_has_ollama_mtp(g);
    hp->mtp_layers = apart ? 1 : count(&k, "nextn_predict_layers", 0);
    hp->layers =
        reading_count(&k.r, "block_count",
                      number(&k, "block_count", NAN) - (apart ? 0 : (double)hp->mtp_layers), 1);
    hp->context = count(&k, "context_length", NAN);
    hp->embd = count(&k, "embedding_length", NAN);
    hp->ff = count_in_layers(&k, "feed_forward_length", NAN);
    hp->heads = count_in_layers(&k, "attention.head_count", NAN);
    hp->kv_heads = count_in_layers(&k, "attention.head_count_kv", (double)hp->heads);
    hp->head_dim = count(&k, "attention.key_length", (double)hp->embd / (double)hp->heads);
    hp->eps = (float)positive(&k, "attention.layer_norm_rms_epsilon", NAN);
    read_rope(hp, &k);
    if (hp->arch == ARCH_QWEN35)
        read_hybrid(hp, &k);
    return k.r.rc ? k.r.rc : hparams_check(hp, err);
}

/* These keys belong to relatives of the four architectures, whose tensors may look the same. */
static void refuse_relatives(const struct hparams *hp, struct keys *k)
{
    static const char *const switches[] = {
        "expert_count",        "attn_logit_softcapping",   "final_logit_softcapping",
        "attention.clamp_kqv", "attention.max_alibi_bias", "attention.temperature_scale",
        "rope.scaling.alpha",
    };
    static const char *const scales[] = {"logit_scale", "embedding_scale", "residual_scale",
                                         "attention.value_scale", "attention.output_scale"};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        require(k, switches[i], 0);
    for (size_t i = 0; i < COUNT_OF(scales); i++) /* A scale of 0 stands for none. */
        if (number(k, scales[i], 0) != 0)
            require(k, scales[i], 1);
    if (number(k, "attention.scale", 0) != 0)
        require(k, "attention.scale", 1 / sqrt((double)hp->head_dim));
    if (number(k, "attention.sliding_window", 0) < (double)hp->context)
        require(k, "attention.sliding_window", 0);
    require(k, "attention.causal", true);
    require(k, "attention.value_length", (double)hp->head_dim);
    reading_require_text(&k->r, "hidden_activation", gguf_string(find(k, "hidden_activation")),
                         "silu");
    if (hp->arch != ARCH_QWEN35)
        return;
    require(k, "ssm.conv_kernel", CONV_TAPS);
    require(k, "ssm.inner_size", (double)(hp->gdn_value_heads * hp->gdn_dim));
    require(k, "rope.mrope_interleaved", true);
    if (hp->gdn_value_heads != hp->gdn_key_heads)
        require(k, "ssm.v_head_reordered", true);
    reading_require_text(&k->r, "rope.section_order", gguf_string(find(k, "rope.section_order")),
                         "tyxz");
}

int hparams_from_gguf(struct hparams *hp, const struct gguf *g, struct trit_error *err)
{
    int rc = read_architecture(&hp->arch, g, err);
    if (!rc)
        rc = hparams_from_keys(hp, g, architecture_name(hp->arch), err);
    if (rc)
        return rc;
    struct keys k = {g, architecture_name(hp->arch), {.err = err}};
    refuse_relatives(hp, &k);
    const struct tensor *table = tensor_find(&g->tensors, "token_embd.weight");
    hp->vocabulary = reading_count(&k.r, "the size of tensor token_embd.weight",
                                   table ? (double)table->rows : NAN, 1);
    return k.r.rc;
}
