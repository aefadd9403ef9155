#include "model/hparams.h"

#include <math.h>

#include "compute/backend.h"

enum { MAX_COUNT = 1 << 24, MAX_HEADS = 1024 };

const char *architecture_name(enum architecture arch)
{
    static const char *const names[ARCH_COUNT] = {
        [ARCH_LLAMA] = "llama",
        [ARCH_QWEN2] = "qwen2",
        [ARCH_QWEN3] = "qwen3",
        [ARCH_QWEN35] = "qwen35",
    };
    return names[arch];
}

static void refuse_value(struct reading *r, const char *key, double value)
{
    if (!r->rc && isnan(value))
        r->rc = fail(r->err, TRIT_E_FORMAT, "damaged: %s is missing or not a number", key);
    else if (!r->rc)
        r->rc = fail(r->err, TRIT_E_FORMAT, "damaged: %s cannot be %g", key, value);
}

size_t reading_count(struct reading *r, const char *key, double value, size_t least)
{
    if (value >= (double)least && value <= MAX_COUNT && value == floor(value))
        return (size_t)value;
    refuse_value(r, key, value);
    return 1;
}

double reading_positive(struct reading *r, const char *key, double value)
{
    if (value > 1e-30 && value < 1e30)
        return value;
    refuse_value(r, key, value);
    return 1;
}

#define CHANGES_ANSWERS ", which changes the answers and is not implemented; choose another model"

void reading_require(struct reading *r, const char *key, double value, double neutral)
{
    /* Files round their numbers to floats. */
    if (!r->rc && !(fabs(value - neutral) <= 1e-6 * fabs(neutral)))
        r->rc =
            fail(r->err, TRIT_E_UNSUPPORTED, "unsupported: %s is %g" CHANGES_ANSWERS, key, value);
}

void reading_require_text(struct reading *r, const char *key, struct span value,
                          const char *neutral)
{
    if (!r->rc && value.data && !span_equals(value, neutral))
        r->rc = fail(r->err, TRIT_E_UNSUPPORTED, "unsupported: %s is %.*s" CHANGES_ANSWERS, key,
                     (int)min_size(value.size, 64), value.data);
}

void rope_set_scaling(struct rope_params *rope, enum rope_scaling scaling)
{
    rope->scaling = scaling;
    rope->beta_fast = 32;
    rope->beta_slow = 1;
    rope->magnitude = scaling == ROPE_YARN && rope->factor > 1 ? 1 + 0.1 * log(rope->factor) : 1;
}

static int check_head_size(size_t dim, struct trit_error *err)
{
    if (dim % HEAD_UNIT || dim > MAX_HEAD_DIM)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported head size %zu; trit runs multiples of %d up to %d", dim, HEAD_UNIT,
                    MAX_HEAD_DIM);
    return 0;
}

int hparams_check(const struct hparams *hp, struct trit_error *err)
{
    if (hp->layers > MAX_LAYERS || hp->heads > MAX_HEADS || hp->gdn_value_heads > MAX_HEADS)
        return fail(err, TRIT_E_UNSUPPORTED, "unsupported: more than %d layers or %d heads",
                    MAX_LAYERS, MAX_HEADS);
    if (hp->heads % hp->kv_heads || (hp->gdn_key_heads && hp->gdn_value_heads % hp->gdn_key_heads))
        return fail(err, TRIT_E_FORMAT, "damaged: the key heads do not divide the other heads");
    if (hp->rope.dims % 2 || hp->rope.dims > hp->head_dim || hp->rope.base <= 1)
        return fail(err, TRIT_E_FORMAT,
                    "damaged: RoPE cannot turn %zu of %zu channels with base %g", hp->rope.dims,
                    hp->head_dim, hp->rope.base);
    if (hp->arch == ARCH_LLAMA && hp->rope.dims != hp->head_dim)
        return fail(err, TRIT_E_UNSUPPORTED, "unsupported: a llama model with partial RoPE");
    int rc = check_head_size(hp->head_dim, err);
    return rc ? rc : check_head_size(hp->gdn_dim, err);
}

size_t hparams_attention_between(const struct hparams *hp, size_t first, size_t end)
{
    size_t count = 0;
    for (size_t i = first; i < end; i++)
        count += !hp->recurrent[i];
    return count;
}

size_t hparams_attention_layers(const struct hparams *hp)
{
    return hparams_attention_between(hp, 0, hp->layers);
}

size_t hparams_gdn_channels(const struct hparams *hp)
{
    return (2 * hp->gdn_key_heads + hp->gdn_value_heads) * hp->gdn_dim;
}

size_t hparams_layer_state_bytes(const struct hparams *hp)
{
    return state_layer_floats(hp->gdn_key_heads, hp->gdn_value_heads, hp->gdn_dim) * sizeof(float);
}
