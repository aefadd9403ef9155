/* There are two layouts. PrismML's files have the architecture `dspark`, which prefixes the
 * drafter's own keys and tensors once more; llama.cpp's have `dflash`.
 *
 * A drafter read the wrong way still runs, and only wastes time. So whatever is not understood here
 * is refused.
 */
#include "model/draft/block_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "model/draft/network.h"
#include "model/draft/reduced_vocabulary.h"
#include "model/planner.h"

enum { DSPARK_CONTEXT = 4096 }; /* it was trained on no more, and its drafts get worse beyond */

#define refuse(k, status, ...) \
    ((k)->r.rc = (k)->r.rc ? (k)->r.rc : fail((k)->r.err, status, __VA_ARGS__))
#define refuse_target(k, format, ...)                                     \
    refuse(k, TRIT_E_ARGUMENT,                                            \
           "this drafter is for another model: " format "; give the one " \
           "that was published with %s",                                  \
           __VA_ARGS__, (k)->target->path)

struct keys {
    const struct gguf *g;
    const struct checkpoint *target;
    bool prism;
    struct reading r;
};

static const struct gguf_value *find(const struct keys *k, const char *key)
{
    char name[96];
    snprintf(name, sizeof name, "dspark.dspark.%s", key);
    const struct gguf_value *v = k->prism ? gguf_find(k->g, name) : NULL;
    snprintf(name, sizeof name, "%s.%s", k->prism ? "dspark" : "dflash", key);
    return v ? v : gguf_find(k->g, name);
}

/* NaN if the value is there, but has no such number. */
static double element(const struct gguf_value *v, size_t index, double fallback)
{
    double value = v ? NAN : fallback;
    gguf_number(v, index, &value);
    return value;
}

static double number(const struct keys *k, const char *key, double fallback)
{
    return element(find(k, key), 0, fallback);
}

static size_t count(struct keys *k, const char *key, size_t least, size_t most)
{
    const size_t n = reading_count(&k->r, key, number(k, key, NAN), least);
    if (n > most)
        refuse(k, TRIT_E_UNSUPPORTED, "unsupported: %s is %zu, above the limit of %zu", key, n,
               most);
    return min_size(n, most);
}

static float scale(struct keys *k, const char *key)
{
    const double value = number(k, key, 0);
    return value == 0 ? 0 : (float)reading_positive(&k->r, key, value);
}

static const struct tensor *tensor(const struct keys *k, const char *prism, const char *dflash)
{
    return tensor_find(&k->g->tensors, k->prism ? prism : dflash);
}

static void refuse_relatives(struct keys *k)
{
    static const char *const foreign[] = {"attention.scale", "attention.value_scale",
                                          "attention.kv_lora_rank", "hyper_connection.count"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++)
        if (number(k, foreign[i], 0) != 0)
            refuse(k, TRIT_E_UNSUPPORTED, "unsupported: a drafter that sets %s", foreign[i]);
    if (find(k, "attention.rope_pattern"))
        refuse(k, TRIT_E_UNSUPPORTED, "unsupported: a drafter that sets attention.rope_pattern");
    if (gguf_find(k->g, "lilicorr.hidden_size"))
        refuse(k, TRIT_E_UNSUPPORTED,
               "unsupported: a LiliCorr drafter; trit runs DSpark, DFlash and DFlash2");
    if (gguf_find(k->g, "prism.hadamard.version"))
        refuse(k, TRIT_E_UNSUPPORTED, "unsupported: a drafter with rotated weights of its own");
    const struct gguf_value *activation = find(k, "hidden_activation");
    if (activation && !span_equals(gguf_string(activation), "silu"))
        refuse(k, TRIT_E_UNSUPPORTED, "unsupported: a drafter whose hidden_activation is not silu");
}

/* The embedding and a whole head are the target's, even if the file has copies. */
static void check_target(struct hparams *hp, struct keys *k)
{
    const struct hparams *target = &k->target->hp;
    const struct gguf_value *tokens = gguf_find(k->g, "tokenizer.ggml.tokens");
    const struct tensor *tables[] = {
        tensor(k, "dspark.markov_head_a.weight", "markov_w1.weight"),
        tensor_find(&k->g->tensors, "selector_successor.weight"),
        tensor_find(&k->g->tensors, "token_embd.weight"),
    };
    double size =
        tokens ? (double)tokens->count : number(k, "vocab_size", (double)target->vocabulary);
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        size = tables[i] ? (double)tables[i]->rows : size;
    hp->vocabulary = reading_count(&k->r, "vocab_size", size, 1);
    if (hp->embd != target->embd)
        refuse_target(k, "it is %zu wide, not %zu", hp->embd, target->embd);
    if (hp->vocabulary != target->vocabulary)
        refuse_target(k, "its vocabulary has %zu tokens, not %zu", hp->vocabulary,
                      target->vocabulary);
}

/* PrismML names the layer that a tap leaves, and llama.cpp the one that it enters. */
static void read_taps(struct block_file *f, struct keys *k)
{
    const struct gguf_value *list = find(k, "target_layers");
    f->n_taps = list ? min_size(list->count, MAX_TAPS) : 0;
    if (!f->n_taps || list->count > MAX_TAPS)
        refuse(k, TRIT_E_FORMAT, "damaged: target_layers must list from 1 to %d layers", MAX_TAPS);
    for (size_t i = 0; i < f->n_taps; i++) {
        f->taps[i] = reading_count(&k->r, "target_layers", element(list, i, NAN), 0) + k->prism;
        if (f->taps[i] > k->target->hp.layers)
            refuse_target(k, "it reads the output of layer %zu, and there are %zu", f->taps[i],
                          k->target->hp.layers);
    }
}

static void read_windows(struct block_file *f, struct keys *k)
{
    const char *key = "attention.sliding_window", *pattern_key = "attention.sliding_window_pattern";
    const size_t window = reading_count(&k->r, key, number(k, key, 0), 0);
    const struct gguf_value *pattern = find(k, pattern_key);
    for (size_t i = 0; window && i < f->c->hp.layers; i++)
        f->windows[i] = reading_count(&k->r, pattern_key, element(pattern, i, NAN), 0) ? window : 0;
    f->causal = number(k, "attention.causal", 0) != 0;
}

static void read_block(struct block_file *f, struct keys *k)
{
    const struct hparams *hp = &f->c->hp;
    f->first_row = f->variant != VARIANT_DSPARK || number(k, "sample_from_anchor", 1) == 0;
    f->block = count(k, "block_size", f->first_row + 1, MAX_BLOCK);
    const double mask = element(gguf_find(k->g, "tokenizer.ggml.mask_token_id"), 0, NAN);
    f->mask = (int32_t)reading_count(&k->r, "mask_token_id", number(k, "mask_token_id", mask), 0);
    f->embedding_scale = scale(k, "embedding_scale");
    if ((size_t)f->mask >= hp->vocabulary)
        refuse(k, TRIT_E_FORMAT, "damaged: the mask token %d is not in the vocabulary", f->mask);
    if (hp->context <= f->block)
        refuse(k, TRIT_E_FORMAT, "damaged: context_length leaves no room before a block");
    if (hp->rope.dims != hp->head_dim)
        refuse(k, TRIT_E_UNSUPPORTED, "unsupported: a drafter with partial RoPE");
}

/* Counts the columns of the drafter's logits. */
static size_t head_rows(const struct block_file *f)
{
    return f->tokens ? f->n_tokens : f->c->hp.vocabulary;
}

static void read_dflash2(struct block_file *f, struct keys *k)
{
    const struct hparams *hp = &f->c->hp;
    f->rank = count(k, "selector_rank", 1, SIZE_MAX);
    f->candidates = count(k, "selector_top_k", 1, min_size(MAX_TOP, head_rows(f)));
    f->conv_taps = count(k, "conv_kernel_size", 1, MAX_BLOCK);
    f->conv_group = count(k, "conv_group_size", 1, SIZE_MAX);
    f->logit_scale = scale(k, "logit_scale");
    f->logit_cap = scale(k, "final_logit_softcapping");
    if (hp->embd % f->conv_group)
        refuse(k, TRIT_E_FORMAT, "damaged: conv_group_size does not divide embedding_length");
}

static int read_settings(struct block_file *f, struct keys *k)
{
    const struct tensor *markov = tensor(k, "dspark.markov_head_a.weight", "markov_w1.weight");
    f->variant = k->prism || markov                                      ? VARIANT_DSPARK
                 : tensor_find(&k->g->tensors, "selector_hidden.weight") ? VARIANT_DFLASH2
                                                                         : VARIANT_DFLASH;
    f->rank = markov ? markov->width : 0;
    f->c->hp.arch = ARCH_QWEN3;
    refuse_relatives(k);
    if (!k->r.rc)
        k->r.rc = hparams_from_keys(&f->c->hp, k->g, k->prism ? "dspark" : "dflash", k->r.err);
    if (k->r.rc)
        return k->r.rc;
    check_target(&f->c->hp, k);
    read_taps(f, k);
    read_block(f, k);
    read_windows(f, k);
    const struct tensor *d2t = tensor_find(&k->g->tensors, "d2t");
    if (d2t && !k->r.rc)
        k->r.rc = reduced_vocabulary_read(&f->tokens, d2t, f->c->hp.vocabulary, k->r.err);
    f->n_tokens = d2t && f->tokens ? d2t->width : 0;
    if (f->variant == VARIANT_DFLASH2)
        read_dflash2(f, k);
    return k->r.rc;
}

static struct weight_plan matrix(struct planner *p, const char *stem, size_t width, size_t rows)
{
    return (struct weight_plan){.source = planner_matrix(p, stem, width, rows), .is_matrix = true};
}

static void plan_confidence(struct block_file *f, struct planner *p, const struct keys *k)
{
    const char *stem = k->prism ? "dspark.confidence_head" : "conf_proj";
    const struct tensor *weights = plan_claim(f->c->plan, stem, ".weight");
    const struct tensor *bias = plan_claim(f->c->plan, stem, ".bias");
    if (!weights || number(k, "confidence_head", 1) == 0 ||
        number(k, "has_confidence_head", 1) == 0)
        return;
    const size_t embd = f->c->hp.embd;
    f->host.confidence = planner_matrix(p, stem, weights->width == embd ? embd : embd + f->rank, 1);
    if (bias)
        f->host.confidence_bias = planner_floats(p, stem, ".bias", 1, 1);
}

static void plan_dspark(struct block_file *f, struct planner *p, const struct keys *k)
{
    const struct hparams *hp = &f->c->hp;
    f->host.predecessors =
        planner_matrix(p, k->prism ? "dspark.markov_head_a" : "markov_w1", f->rank, hp->vocabulary);
    f->parts[0][PART_MARKOV_OUT] =
        matrix(p, k->prism ? "dspark.markov_head_b" : "markov_w2", f->rank, head_rows(f));
    plan_confidence(f, p, k);
    const bool has_snr = tensor(k, "dspark.log_snr_fc1.weight", "log_snr_fc1.weight");
    for (size_t i = 0; i < 2 && number(k, "log_snr_conditioning", has_snr) != 0; i++) {
        char stem[32];
        snprintf(stem, sizeof stem, "%slog_snr_fc%zu", k->prism ? "dspark." : "", i + 1);
        f->host.snr[i] = planner_matrix(p, stem, i ? hp->embd : SNR_FEATURES, hp->embd);
        f->host.snr_bias[i] = planner_floats(p, stem, ".bias", 1, hp->embd);
    }
}

static void plan_dflash2(struct block_file *f, struct planner *p)
{
    const struct hparams *hp = &f->c->hp;
    const size_t taps = 2 * f->conv_taps;
    f->parts[0][PART_SELECTOR] = matrix(p, "selector_hidden", hp->embd, f->rank);
    f->host.predecessors = planner_matrix(p, "selector_predecessor", f->rank, hp->vocabulary);
    f->host.successors = planner_matrix(p, "selector_successor", f->rank, hp->vocabulary);
    for (size_t i = 0; i < hp->layers; i++)
        for (enum block_part base = PART_ATTENTION_BASE; base < PART_COUNT; base += 2) {
            const char *half = base == PART_FFN_BASE ? "ffn" : "attn";
            char stem[64];
            snprintf(stem, sizeof stem, "blk.%zu.%s_conv_base", i, half);
            f->parts[i][base].source = planner_floats(p, stem, "", 1, taps * hp->embd);
            snprintf(stem, sizeof stem, "blk.%zu.%s_conv_proj", i, half);
            f->parts[i][base + 1] = matrix(p, stem, hp->embd, taps * hp->embd / f->conv_group);
        }
}

static const struct tensor *find_stray(const struct model_plan *plan)
{
    for (size_t i = 0; i < plan->n_weights; i++)
        if (plan->weights[i].bias.tensor)
            return plan->weights[i].bias.tensor;
    for (size_t i = 0; i < plan->tensors->count; i++)
        if (!plan->claimed[i])
            return &plan->tensors->items[i];
    return NULL;
}

static int plan_file(struct block_file *f, const struct keys *k, struct trit_error *err)
{
    const struct hparams *hp = &f->c->hp;
    struct planner p = {.c = f->c, .err = err};
    f->parts = calloc(hp->layers, sizeof *f->parts);
    if (!f->parts)
        return fail_nomem(err);
    planner_start(&p);
    if (p.rc)
        return p.rc;
    plan_claim(f->c->plan, "token_embd", ".weight");
    plan_claim(f->c->plan, "output", ".weight");
    if (plan_claim(f->c->plan, "d2t", ""))
        f->parts[0][PART_HEAD] = matrix(&p, "output", hp->embd, f->n_tokens);
    planner_trunk(&p);
    f->parts[0][PART_FUSE] =
        matrix(&p, k->prism ? "dspark.fc" : "fc", f->n_taps * hp->embd, hp->embd);
    f->parts[0][PART_FUSED_NORM].source = planner_floats(
        &p, k->prism ? "dspark.hidden_norm" : "enc.output_norm", ".weight", 1, hp->embd);
    if (f->variant == VARIANT_DSPARK)
        plan_dspark(f, &p, k);
    else if (f->variant == VARIANT_DFLASH2)
        plan_dflash2(f, &p);
    const struct tensor *stray = p.rc ? NULL : find_stray(f->c->plan);
    if (stray)
        return fail(err, TRIT_E_UNSUPPORTED, "unsupported: tensor %s has no part in a %s drafter",
                    stray->name, block_file_info(f).name);
    return p.rc;
}

static int describe(struct block_file *f, const struct checkpoint *target, struct trit_error *err)
{
    const struct span arch = gguf_string(gguf_find(&f->c->gguf, "general.architecture"));
    struct keys k = {&f->c->gguf, target, span_equals(arch, "dspark"), {.err = err}};
    if (!k.prism && !span_equals(arch, "dflash"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "not a drafter: its architecture is %.*s; give a dspark or dflash file",
                    arch.data ? (int)min_size(arch.size, 64) : 7,
                    arch.data ? arch.data : "missing");
    int rc = read_settings(f, &k);
    return rc ? rc : plan_file(f, &k, err);
}

int block_file_open(struct block_file *f, const struct checkpoint *target, const char *path,
                    struct trit_error *err)
{
    f->c = calloc(1, sizeof *f->c);
    int rc = f->c ? gguf_open(&f->c->gguf, path, err) : fail_nomem(err);
    if (rc)
        return rc;
    rc = describe(f, target, err);
    if (rc)
        error_prefix(err, path);
    return rc;
}

void block_file_close(struct block_file *f)
{
    checkpoint_close(f->c);
    free(f->parts);
    free(f->tokens);
    *f = (struct block_file){0};
}

/* How far before the anchor the layer that sees most can see; 0 for no limit. */
static size_t window_of(const struct block_file *f)
{
    const struct hparams *hp = &f->c->hp;
    size_t window = 0;
    for (size_t i = 0; i < hp->layers; i++)
        window = max_size(window, f->windows[i] ? f->windows[i] : SIZE_MAX);
    if (f->variant == VARIANT_DSPARK)
        window = min_size(window, min_size(hp->context, DSPARK_CONTEXT) - f->block);
    return window == SIZE_MAX ? 0 : window;
}

bool block_layer_is_near(const struct block_file *f, size_t layer)
{
    const size_t widest = window_of(f);
    return f->windows[layer] && (!widest || f->windows[layer] < widest);
}

size_t block_file_group(const struct block_file *f)
{
    return min_size(GROUP_SEQUENCES, GROUP_ROWS / f->block);
}

struct drafter_info block_file_info(const struct block_file *f)
{
    static const char *const names[] = {
        [VARIANT_DSPARK] = "DSpark", [VARIANT_DFLASH] = "DFlash", [VARIANT_DFLASH2] = "DFlash2"};
    const struct hparams *hp = &f->c->hp;
    struct drafter_info info = {
        .speculation = f->variant == VARIANT_DSPARK ? TRIT_SPEC_DSPARK : TRIT_SPEC_DFLASH,
        .name = names[f->variant],
        .max_drafts = min_size(f->block - f->first_row, MAX_TENTATIVE - 1),
        .memory_bytes = plan_bytes(f->c->plan->weights, f->c->plan->n_weights),
        .window = window_of(f),
    };
    const struct kv_format f16 = {TRIT_KV_F16, TRIT_KV_F16};
    const size_t layer_bytes = kv_layer_bytes(f16, hp->kv_heads, hp->head_dim) / KV_PAGE;
    for (size_t i = 0; i < hp->layers; i++) {
        info.memory_bytes += plan_bytes(f->parts[i], PART_COUNT);
        if (block_layer_is_near(f, i)) {
            info.near_bytes_per_token += layer_bytes;
            info.near_window = max_size(info.near_window, f->windows[i]);
        } else {
            info.bytes_per_token += layer_bytes;
        }
    }
    const size_t group = block_file_group(f);
    network_estimate(&info, hp, group * f->block, min_size(group * info.max_drafts, GROUP_LOGITS),
                     f->n_taps * hp->embd);
    return info;
}
