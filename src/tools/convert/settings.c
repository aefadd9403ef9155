/* What a folder's JSON files say, as GGUF metadata. */
#include <math.h>
#include <stdlib.h>

#include "engine/engine.h"
#include "engine/sample/sampler.h"
#include "text/tokenizer/tokenizer_export.h"
#include "tools/convert/layout.h"

/* GGUF has no keys for Llama 3's scaling, but a tensor that divides each frequency. */
static void add_rope_divisors(struct convert_layout *l, const struct rope_params *params)
{
    struct rope_params unscaled = *params;
    struct rope plain, scaled;
    unscaled.factor = 1;
    rope_init(&plain, &unscaled, NULL);
    rope_init(&scaled, params, NULL);
    struct item item = {.source = {.width = 1, .rows = plain.pairs},
                        .values = malloc(plain.pairs * sizeof(float))};
    if (!item.values && !l->rc)
        l->rc = fail_nomem(l->err);
    for (size_t i = 0; item.values && i < plain.pairs; i++)
        item.values[i] = plain.frequencies[i] / scaled.frequencies[i];
    layout_add(l, "rope_freqs.weight", item);
}

static void put_rope(struct conversion *c, struct convert_layout *l, const struct rope_params *rope)
{
    struct gguf_writer *w = &l->writer;
    gguf_put_count(w, "rope.dimension_count", rope->dims);
    gguf_put_number(w, "rope.freq_base", GGUF_F32, rope->base);
    if (rope->scaling == ROPE_LLAMA3) {
        add_rope_divisors(l, rope);
        return;
    }
    if (rope->scaling == ROPE_LINEAR && rope->factor == 1)
        return;
    struct rope_params usual = *rope;
    rope_set_scaling(&usual, rope->scaling);
    gguf_put_string(w, "rope.scaling.type",
                    span_of(rope->scaling == ROPE_YARN ? "yarn" : "linear"));
    gguf_put_number(w, "rope.scaling.factor", GGUF_F32, rope->factor);
    gguf_put_number(w, "rope.scaling.original_context_length", GGUF_U32,
                    fmin(rope->original_context, UINT32_MAX));
    if (rope->magnitude != usual.magnitude)
        gguf_put_number(w, "rope.scaling.attn_factor", GGUF_F32, rope->magnitude / usual.magnitude);
    if (rope->beta_fast != usual.beta_fast || rope->beta_slow != usual.beta_slow)
        conversion_lose(c, "the choice of YaRN's beta_fast and beta_slow has no place in GGUF");
}

/* An interval if that describes the layers, as it does in every published model. */
static void put_layer_types(struct gguf_writer *w, const struct hparams *hp, size_t mtp_layers)
{
    size_t interval = 1;
    while (interval <= hp->layers && hp->recurrent[interval - 1])
        interval++;
    bool regular = true;
    for (size_t i = 0; i < hp->layers; i++)
        regular &= hp->recurrent[i] == ((i + 1) % interval != 0);
    gguf_put_count(w, "full_attention_interval", interval);
    if (regular)
        return;
    gguf_put_array(w, "attention.recurrent_layers", GGUF_BOOL, hp->layers + mtp_layers);
    for (size_t i = 0; i < hp->layers + mtp_layers; i++)
        gguf_add_number(w, GGUF_BOOL, i < hp->layers && hp->recurrent[i]);
}

static void put_hybrid(struct gguf_writer *w, const struct hparams *hp, size_t mtp_layers)
{
    size_t pairs = hp->rope.dims / 2, spatial = hp->rope.y_pairs + hp->rope.x_pairs;
    /* Every third pair follows the text's position, however many the others claim. */
    size_t temporal = max_size(pairs - min_size(pairs, spatial), ceil_div(pairs, 3));
    size_t sections[] = {temporal, hp->rope.y_pairs, hp->rope.x_pairs, 0};
    gguf_put_array(w, "rope.dimension_sections", GGUF_I32, COUNT_OF(sections));
    for (size_t i = 0; i < COUNT_OF(sections); i++)
        gguf_add_number(w, GGUF_I32, (double)sections[i]);
    gguf_put_count(w, "ssm.conv_kernel", CONV_TAPS);
    gguf_put_count(w, "ssm.state_size", hp->gdn_dim);
    gguf_put_count(w, "ssm.group_count", hp->gdn_key_heads);
    gguf_put_count(w, "ssm.time_step_rank", hp->gdn_value_heads);
    gguf_put_count(w, "ssm.inner_size", hp->gdn_value_heads * hp->gdn_dim);
    put_layer_types(w, hp, mtp_layers);
    if (mtp_layers)
        gguf_put_count(w, "nextn_predict_layers", mtp_layers);
}

static void put_shape(struct conversion *c, struct convert_layout *l, size_t mtp_layers)
{
    const struct hparams *hp = &c->checkpoint->hp;
    struct gguf_writer *w = &l->writer;
    w->prefix = architecture_name(hp->arch);
    gguf_put_count(w, "block_count", hp->layers + mtp_layers);
    gguf_put_count(w, "context_length", hp->context);
    gguf_put_count(w, "embedding_length", hp->embd);
    gguf_put_count(w, "feed_forward_length", hp->ff);
    gguf_put_count(w, "attention.head_count", hp->heads);
    gguf_put_count(w, "attention.head_count_kv", hp->kv_heads);
    gguf_put_count(w, "attention.key_length", hp->head_dim);
    gguf_put_count(w, "attention.value_length", hp->head_dim);
    gguf_put_number(w, "attention.layer_norm_rms_epsilon", GGUF_F32, hp->eps);
    put_rope(c, l, &hp->rope);
    if (hp->arch == ARCH_QWEN35)
        put_hybrid(w, hp, mtp_layers);
    w->prefix = NULL;
}

static void put_setting(struct gguf_writer *w, const char *key, enum gguf_type type, double value)
{
    if (value >= 0)
        gguf_put_number(w, key, type, value);
}

static int put_sampling(struct conversion *c, struct gguf_writer *w, struct trit_error *err)
{
    struct sampling s = {
        .temperature = -1, .top_k = -1, .top_p = -1, .min_p = -1, .repeat_penalty = -1};
    int rc = sampling_from_checkpoint(&s, c->checkpoint, err);
    put_setting(w, "general.sampling.temp", GGUF_F32, s.temperature);
    put_setting(w, "general.sampling.top_k", GGUF_I32, s.top_k);
    put_setting(w, "general.sampling.top_p", GGUF_F32, s.top_p);
    put_setting(w, "general.sampling.min_p", GGUF_F32, s.min_p);
    put_setting(w, "general.sampling.penalty_repeat", GGUF_F32, s.repeat_penalty);
    if (s.presence_penalty != 0 || s.frequency_penalty != 0)
        log_printf(&c->options.log,
                   "note: GGUF has no key for the default presence or frequency penalty");
    return rc;
}

static int put_tokenizer(const struct checkpoint *c, struct gguf_writer *w, struct trit_error *err)
{
    struct tokenizer *t = NULL;
    int rc = engine_read_tokenizer(&t, c, err);
    if (!rc)
        rc = tokenizer_export(t, c->hp.vocabulary, w, err);
    tokenizer_free(t);
    return rc;
}

void lay_out_settings(struct conversion *c, size_t mtp_layers)
{
    struct convert_layout *l = &c->parts[CONVERT_MODEL];
    gguf_put_string(&l->writer, "general.architecture",
                    span_of(architecture_name(c->checkpoint->hp.arch)));
    put_shape(c, l, mtp_layers);
    if (!l->rc)
        l->rc = put_sampling(c, &l->writer, l->err);
    if (!l->rc)
        l->rc = put_tokenizer(c->checkpoint, &l->writer, l->err);
}
