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

static int read_architecture(enum architecture *arch, const struct gguf *g, struct trit_error *err)
{
    struct span name = gguf_string(gguf_find(g, "general.architecture"));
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
    none |= number(k, "rope.scaling.factor", 0) == 0;
    rope->factor = none ? 1 : positive(k, "rope.scaling.factor", NAN);
    rope->original_context =
        positive(k, "rope.scaling.original_context_length", (double)hp->context);
    rope_set_scaling(rope, yarn ? ROPE_YARN : ROPE_LINEAR);
    rope->magnitude *= positive(k, "rope.scaling.attn_factor", 1);
}

static size_t section(struct keys *k, size_t axis, double value)
{
    gguf_number(find(k, "rope.dimension_sections"), axis, &value);
    return reading_count(&k->r, "rope.dimension_sections", value, 0);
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
    for (size_t i = 0; i < min_size(hp->layers, MAX_LAYERS); i++) {
        double recurrent = (double)((i + 1) % interval);
        gguf_number(listed, i, &recurrent);
        hp->recurrent[i] = recurrent != 0;
    }
}

int hparams_from_keys(struct hparams *hp, const struct gguf *g, const char *prefix,
                      struct trit_error *err)
{
    double parts = 1;
    if (gguf_number(gguf_find(g, "split.count"), 0, &parts) && parts > 1)
        return fail(err, TRIT_E_UNSUPPORTED, "this is one part of a split model; merge the parts");

    struct keys k = {g, prefix, {.err = err}};
    hp->mtp_layers = count(&k, "nextn_predict_layers", 0);
    hp->layers = reading_count(&k.r, "block_count",
                               number(&k, "block_count", NAN) - (double)hp->mtp_layers, 1);
    hp->context = count(&k, "context_length", NAN);
    hp->embd = count(&k, "embedding_length", NAN);
    hp->ff = count(&k, "feed_forward_length", NAN);
    hp->heads = count(&k, "attention.head_count", NAN);
    hp->kv_heads = count(&k, "attention.head_count_kv", (double)hp->heads);
    hp->head_dim = count(&k, "attention.key_length", (double)hp->embd / (double)hp->heads);
    hp->eps = (float)positive(&k, "attention.layer_norm_rms_epsilon", NAN);
    read_rope(hp, &k);
    if (hp->arch == ARCH_QWEN35)
        read_hybrid(hp, &k);
    return k.r.rc ? k.r.rc : hparams_check(hp, err);
}

int hparams_from_gguf(struct hparams *hp, const struct gguf *g, struct trit_error *err)
{
    struct reading r = {read_architecture(&hp->arch, g, err), err};
    if (!r.rc)
        r.rc = hparams_from_keys(hp, g, architecture_name(hp->arch), err);
    const struct tensor *table = tensor_find(&g->tensors, "token_embd.weight");
    hp->vocabulary = reading_count(&r, "the size of tensor token_embd.weight",
                                   table ? (double)table->rows : NAN, 1);
    return r.rc;
}
