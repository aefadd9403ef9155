#include "model/planner.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compute/backend.h"
#include "model/rotation.h"

enum { NAME_SIZE = 320 };

static void stem_of(char stem[NAME_SIZE], const struct planner *p, enum tensor_role role)
{
    const char *prefix = p->prefix;
    const char *name =
        prefix ? plan_folder_stem(role, false) : plan_gguf_stem(&p->c->hp, role, false);
    if (prefix && role == ROLE_HEAD)
        prefix = prefix[0] == 'l' ? "language_model." : "";
    if (role < ROLE_MIXER_NORM)
        snprintf(stem, NAME_SIZE, "%s%s", prefix ? prefix : "", name);
    else
        snprintf(stem, NAME_SIZE, "%s%s.%zu.%s", prefix ? prefix : "", prefix ? "layers" : "blk",
                 p->layer, name);
}

static bool has(const struct planner *p, enum tensor_role role)
{
    char stem[NAME_SIZE];
    stem_of(stem, p, role);
    return plan_claim(p->c->plan, stem, ".weight");
}

/* The tensor must have `rows` rows of `width` values; axes of length 1 do not count. */
static const struct tensor *require(struct planner *p, const char *stem, const char *suffix,
                                    size_t width, size_t rows)
{
    const struct tensor *t = plan_claim(p->c->plan, stem, suffix);
    if (p->rc)
        return NULL;
    if (!t)
        p->rc = fail(p->err, TRIT_E_FORMAT, "damaged: tensor %s%s is missing", stem, suffix);
    else if (t->packing == PACK_OPAQUE || t->packing == PACK_I64)
        p->rc =
            fail(p->err, TRIT_E_UNSUPPORTED, "tensor %s has an unsupported type or shape", t->name);
    else if (t->width * t->rows != width * rows || (width > 1 && t->width > 1 && t->width != width))
        p->rc = fail(p->err, TRIT_E_FORMAT,
                     "damaged: tensor %s is %zu x %zu, but the settings call for %zu x %zu",
                     t->name, t->rows, t->width, width > 1 ? rows : 1, width > 1 ? width : rows);
    return p->rc ? NULL : t;
}

struct source planner_floats(struct planner *p, const char *stem, const char *suffix, size_t width,
                             size_t rows)
{
    const struct tensor *t = require(p, stem, suffix, width, rows);
    if (!t)
        return (struct source){0};
    if (!packing_is_float(t->packing))
        p->rc = fail(p->err, TRIT_E_UNSUPPORTED, "tensor %s is %s, but must be floating point",
                     t->name, packing_info(t->packing)->name);
    return (struct source){
        .tensor = t, .width = width, .rows = rows, .stored = t->packing, .plain = t->packing};
}

static struct source mlx_source(struct planner *p, const char *stem, size_t width, size_t rows)
{
    struct source s = {.width = width, .rows = rows};
    s.stored = s.plain = p->mlx_bits == 1 ? PACK_Q1_0 : PACK_PQ2_0;
    s.tensor = require(p, stem, ".weight", width * p->mlx_bits / 32, rows);
    s.scales = planner_floats(p, stem, ".scales", width / 128, rows).tensor;
    s.biases = planner_floats(p, stem, ".biases", width / 128, rows).tensor;
    if (s.tensor && s.scales && s.biases && !p->rc &&
        (width % 128 || s.tensor->packing != PACK_U32 || s.scales->packing != s.biases->packing))
        p->rc = fail(p->err, TRIT_E_FORMAT, "damaged: the parts of %s do not fit together", stem);
    return s;
}

struct source planner_matrix(struct planner *p, const char *stem, size_t width, size_t rows)
{
    if (p->affine && plan_claim(p->c->plan, stem, ".scales"))
        return planner_affine(p, stem, width, rows);
    if (p->mlx_bits && plan_claim(p->c->plan, stem, ".scales"))
        return mlx_source(p, stem, width, rows);
    if (p->c->container != CONTAINER_GGUF)
        return planner_floats(p, stem, ".weight", width, rows);
    struct source s = {require(p, stem, ".weight", width, rows), .width = width, .rows = rows};
    if (s.tensor) {
        s.stored = s.tensor->packing;
        s.plain = plain_packing(s.stored, width);
    }
    return s;
}

static struct weight_plan *weight_of(const struct planner *p, enum tensor_role role)
{
    return &p->weights[role];
}

static struct weight_plan named_matrix(struct planner *p, const char *stem, size_t width,
                                       size_t rows)
{
    struct weight_plan w = {.source = planner_matrix(p, stem, width, rows), .is_matrix = true};
    if (p->quantize && p->c->container == CONTAINER_HF && !w.source.scales && width % 32 == 0)
        w.source.plain = PACK_Q8_0;
    return w;
}

static void matrix(struct planner *p, enum tensor_role role, size_t width, size_t rows)
{
    char stem[NAME_SIZE];
    stem_of(stem, p, role);
    struct weight_plan *w = weight_of(p, role);
    *w = named_matrix(p, stem, width, rows);
    /* The two gates are tiny, and their errors add up along the sequence. */
    if (p->c->container == CONTAINER_HF && (role == ROLE_ALPHA || role == ROLE_BETA))
        w->source.plain = w->source.stored;
    bool needs_bias = p->c->hp.arch == ARCH_QWEN2 && role >= ROLE_Q && role <= ROLE_V;
    if (needs_bias || (role != ROLE_EMBEDDING && plan_claim(p->c->plan, stem, ".bias")))
        w->bias = planner_floats(p, stem, ".bias", 1, rows);
}

static void vector(struct planner *p, enum tensor_role role, size_t width, size_t rows)
{
    char stem[NAME_SIZE];
    stem_of(stem, p, role);
    weight_of(p, role)->source = planner_floats(p, stem, plan_suffix(role), width, rows);
}

struct reorder plan_row_order(const struct hparams *hp, size_t role, bool gguf)
{
    /* RoPE pairs are neighbours in llama's GGUF, and half a head apart everywhere else. */
    if (gguf && hp->arch == ARCH_LLAMA && (role == ROLE_Q || role == ROLE_K))
        return (struct reorder){0, 1, 2, hp->head_dim / 2};
    if (gguf || role < ROLE_QKV || role > ROLE_DT_BIAS || role == ROLE_GDN_OUT)
        return (struct reorder){0};

    /* Folders group the value heads by key head; GGUF tiles them, and so do we. */
    const bool after_keys = role == ROLE_QKV || role == ROLE_TAPS;
    return (struct reorder){after_keys ? 2 * hp->gdn_key_heads * hp->gdn_dim : 0,
                            after_keys || role == ROLE_Z ? hp->gdn_dim : 1,
                            hp->gdn_value_heads / hp->gdn_key_heads, hp->gdn_key_heads};
}

static void reorder_rows(struct planner *p, enum tensor_role first, enum tensor_role last)
{
    for (enum tensor_role role = first; role <= last; role++)
        weight_of(p, role)->source.row_order = weight_of(p, role)->bias.row_order =
            plan_row_order(&p->c->hp, role, p->c->container == CONTAINER_GGUF);
}

static void plan_attention(struct planner *p, const struct hparams *hp)
{
    size_t q = hp->heads * hp->head_dim, kv = hp->kv_heads * hp->head_dim;
    matrix(p, ROLE_Q, hp->embd, hp->arch == ARCH_QWEN35 ? 2 * q : q);
    matrix(p, ROLE_K, hp->embd, kv);
    matrix(p, ROLE_V, hp->embd, kv);
    matrix(p, ROLE_ATTENTION_OUT, q, hp->embd);
    if (hp->arch == ARCH_QWEN3 || hp->arch == ARCH_QWEN35) {
        vector(p, ROLE_Q_NORM, 1, hp->head_dim);
        vector(p, ROLE_K_NORM, 1, hp->head_dim);
    }
    reorder_rows(p, ROLE_Q, ROLE_K);
}

static void plan_recurrent(struct planner *p, const struct hparams *hp)
{
    size_t heads = hp->gdn_value_heads, dim = hp->gdn_dim, channels = hparams_gdn_channels(hp);
    matrix(p, ROLE_QKV, hp->embd, channels);
    matrix(p, ROLE_Z, hp->embd, heads * dim);
    matrix(p, ROLE_ALPHA, hp->embd, heads);
    matrix(p, ROLE_BETA, hp->embd, heads);
    matrix(p, ROLE_GDN_OUT, heads * dim, hp->embd);
    vector(p, ROLE_TAPS, CONV_TAPS, channels);
    vector(p, ROLE_A, 1, heads);
    vector(p, ROLE_DT_BIAS, 1, heads);
    vector(p, ROLE_GDN_NORM, 1, dim);
    if (p->rc || p->c->container == CONTAINER_GGUF)
        return;

    reorder_rows(p, ROLE_QKV, ROLE_DT_BIAS);
    struct source *out = &weight_of(p, ROLE_GDN_OUT)->source;
    out->column_order = plan_row_order(hp, ROLE_Z, false); /* its columns are the heads of z */
    if (dim % packing_info(out->plain)->block_values)
        p->rc = fail(p->err, TRIT_E_UNSUPPORTED, "unsupported: packed heads of size %zu", dim);
    weight_of(p, ROLE_A)->fixup = FIX_NEGATIVE_EXP;
}

static bool is_tied(struct planner *p)
{
    const json_t *key = json_object_get(p->c->config, "tie_word_embeddings");
    if (!key)
        key = json_object_get(json_object_get(p->c->config, "text_config"), "tie_word_embeddings");
    return json_is_boolean(key) ? json_is_true(key) : !has(p, ROLE_HEAD);
}

static void plan_layer(struct planner *p, const struct hparams *hp, bool recurrent)
{
    vector(p, ROLE_MIXER_NORM, 1, hp->embd);
    (recurrent ? plan_recurrent : plan_attention)(p, hp);
    vector(p, ROLE_FFN_NORM, 1, hp->embd);
    matrix(p, ROLE_GATE, hp->embd, hp->ff);
    matrix(p, ROLE_UP, hp->embd, hp->ff);
    matrix(p, ROLE_DOWN, hp->ff, hp->embd);
}

void planner_trunk(struct planner *p)
{
    const struct hparams *hp = &p->c->hp;
    vector(p, ROLE_OUTPUT_NORM, 1, hp->embd);
    for (p->layer = 0; p->layer < hp->layers && !p->rc; p->layer++) {
        p->weights = &p->c->plan->weights[p->layer * ROLE_COUNT];
        plan_layer(p, hp, hp->recurrent[p->layer]);
    }
}

static void plan_weights(struct planner *p, const struct hparams *hp)
{
    matrix(p, ROLE_EMBEDDING, hp->embd, hp->vocabulary);
    p->c->tied = is_tied(p);
    if (p->c->tied)
        *weight_of(p, ROLE_HEAD) = *weight_of(p, ROLE_EMBEDDING);
    else
        matrix(p, ROLE_HEAD, hp->embd, hp->vocabulary);
    if (has(p, ROLE_ROPE_DIVISORS))
        vector(p, ROLE_ROPE_DIVISORS, 1, hp->rope.dims / 2);
    planner_trunk(p);
}

/* Returns the prefix of the head's tensors in a folder, or NULL. */
static const char *find_mtp(const struct planner *p)
{
    static const char *const prefixes[] = {"mtp.", "model.mtp.", "language_model.mtp."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (plan_claim(p->c->plan, prefixes[i], "fc.weight"))
            return prefixes[i];
    return NULL;
}

/* The weights of the head that are outside its layer. Only a GGUF has the optional ones. */
static void plan_mtp_ends(struct planner *p, const struct hparams *hp)
{
    const struct {
        size_t role;
        size_t width, rows;
        bool optional;
    } ends[] = {
        {MTP_JOIN, 2 * hp->embd, hp->embd, false},
        {MTP_EMBEDDING_NORM, 1, hp->embd, false},
        {MTP_HIDDEN_NORM, 1, hp->embd, false},
        {ROLE_OUTPUT_NORM, 1, hp->embd, true},
        {ROLE_EMBEDDING, hp->embd, hp->vocabulary, true},
        {ROLE_HEAD, hp->embd, hp->vocabulary, true},
    };
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        char stem[NAME_SIZE];
        if (p->prefix)
            snprintf(stem, sizeof stem, "%s%s", p->prefix, plan_folder_stem(ends[i].role, true));
        else
            snprintf(stem, sizeof stem, "blk.%zu.%s", p->layer,
                     plan_gguf_stem(hp, ends[i].role, true));
        if (ends[i].optional && !plan_claim(p->c->plan, stem, ".weight"))
            continue;
        struct weight_plan *w = &p->weights[ends[i].role];
        if (ends[i].width > 1)
            *w = named_matrix(p, stem, ends[i].width, ends[i].rows);
        else
            w->source = planner_floats(p, stem, ".weight", 1, ends[i].rows);
    }
}

/* Of several heads, the first is used for every step. */
void planner_mtp(struct planner p)
{
    const struct hparams *hp = &p.c->hp;
    const bool folder = p.prefix != NULL;
    p.err = &p.c->plan->mtp_fault;
    p.weights = p.c->plan->mtp;
    p.prefix = folder ? find_mtp(&p) : NULL;
    p.layer = folder ? 0 : hp->layers;
    if (hp->arch != ARCH_QWEN35 || (folder ? !p.prefix : !hp->mtp_layers)) {
        error_set(p.err, TRIT_E_NOT_FOUND, "it has no MTP head");
        return;
    }
    plan_layer(&p, hp, false);
    plan_mtp_ends(&p, hp);
}

static bool is_offset_norm(size_t role)
{
    return role == ROLE_OUTPUT_NORM || role == ROLE_MIXER_NORM || role == ROLE_FFN_NORM ||
           role == ROLE_Q_NORM || role == ROLE_K_NORM || role == MTP_EMBEDDING_NORM ||
           role == MTP_HIDDEN_NORM;
}

/* Raw Qwen3.5 checkpoints store most norm weights less one. MLX's conversion adds it back, and
 * shows that by also moving the taps of the convolution off the last axis. */
static void plan_norm_offsets(struct checkpoint *c)
{
    struct model_plan *plan = c->plan;
    bool raw = c->hp.arch == ARCH_QWEN35 && c->container == CONTAINER_HF;
    for (size_t i = ROLE_TAPS; c->container != CONTAINER_GGUF && i < plan->n_weights;
         i += ROLE_COUNT)
        if (plan->weights[i].source.tensor)
            raw = plan->weights[i].source.tensor->width == CONV_TAPS;
    for (size_t i = 0; raw && i < plan->n_weights; i++)
        if (is_offset_norm(i % ROLE_COUNT))
            plan->weights[i].fixup = FIX_PLUS_ONE;
    for (size_t role = 0; raw && role < MTP_ROLE_COUNT; role++)
        if (is_offset_norm(role))
            plan->mtp[role].fixup = FIX_PLUS_ONE;
    /* Ollama's converter adds the 1 only to the norms that it renames, which these are not. */
    static const size_t ends[] = {ROLE_OUTPUT_NORM, MTP_EMBEDDING_NORM, MTP_HIDDEN_NORM};
    for (size_t i = 0; hparams_has_ollama_mtp(&c->gguf) && i < COUNT_OF(ends); i++)
        plan->mtp[ends[i]].fixup = FIX_PLUS_ONE;
}

/* A folder may also hold a tower, an MTP head, another model altogether, or a copy of a tied head.
 */
static bool belongs_to_decoder(const struct model_plan *plan, const char *name)
{
    static const char *const modules[] = {"embed_tokens.", "norm."};
    const size_t length = plan->prefix ? strlen(plan->prefix) : 0;
    bool belongs = !plan->prefix;
    for (size_t i = 0; length && i < COUNT_OF(modules); i++)
        belongs |= !strncmp(name, plan->prefix, length) &&
                   span_starts_with(span_of(name + length), modules[i]);
    return belongs || strstr(name, "lm_head.bias");
}

/* Running without a tensor that the model was trained with would give wrong answers quietly. */
static int refuse_strays(const struct checkpoint *c, struct trit_error *err)
{
    const struct model_plan *plan = c->plan;
    char layers[64];
    size_t length =
        (size_t)snprintf(layers, sizeof layers, "%s%s", plan->prefix ? plan->prefix : "",
                         plan->prefix ? "layers." : "blk.");
    for (size_t i = 0; i < plan->tensors->count; i++) {
        const char *name = plan->tensors->items[i].name;
        bool in_layer = !strncmp(name, layers, length);
        size_t layer = in_layer ? strtoul(name + length, NULL, 10) : 0;
        bool skipped =
            in_layer ? layer - c->hp.layers < c->hp.mtp_layers : !belongs_to_decoder(plan, name);
        if (!plan->claimed[i] && !skipped && !strstr(name, "rotary_emb"))
            return fail(err, TRIT_E_UNSUPPORTED,
                        "unsupported: tensor %s has no part in a %s model, and the answers would "
                        "be wrong without it; choose another file",
                        name, architecture_name(c->hp.arch));
    }
    return 0;
}

static void read_folder_style(struct planner *p)
{
    static const char *const prefixes[] = {"language_model.model.", "model.language_model.",
                                           "model."};
    struct model_plan *plan = p->c->plan;
    for (size_t i = 0; i < COUNT_OF(prefixes) && (!i || !has(p, ROLE_EMBEDDING)); i++)
        p->prefix = plan->prefix = prefixes[i];
    if (p->c->container != CONTAINER_MLX)
        return;
    const json_t *q = json_object_get(p->c->config, "quantization");
    p->mlx_bits = (size_t)json_number_value(json_object_get(q, "bits"));
}

void planner_start(struct planner *p)
{
    struct checkpoint *c = p->c;
    size_t n_weights = c->hp.layers * ROLE_COUNT;
    struct model_plan *plan = c->plan = calloc(1, sizeof *plan + n_weights * sizeof *plan->weights);
    if (!plan) {
        p->rc = fail_nomem(p->err);
        return;
    }
    plan->n_weights = n_weights;
    plan->tensors = c->container == CONTAINER_GGUF ? &plan->separate : &c->safetensors.tensors;
    p->weights = plan->weights;
    if (c->container == CONTAINER_GGUF)
        p->rc = plan_separate_tensors(&plan->separate, &c->gguf.tensors, &c->hp, p->err);
    if (!p->rc && !(plan->claimed = calloc(plan->tensors->count + 1, sizeof *plan->claimed)))
        p->rc = fail_nomem(p->err);
}

int plan_new(struct checkpoint *c, bool quantize, struct trit_error *err)
{
    struct planner p = {.c = c, .quantize = quantize, .err = err};
    planner_start(&p);
    if (p.rc)
        return p.rc;
    if (c->container != CONTAINER_GGUF)
        read_folder_style(&p);
    plan_weights(&p, &c->hp);
    if (p.rc)
        return p.rc;
    planner_mtp(p);
    plan_norm_offsets(c);
    const int rc =
        c->container == CONTAINER_GGUF ? rotation_read_gguf(c, err) : rotation_read_folder(c, err);
    if (c->tied)
        c->plan->weights[ROLE_HEAD].rotation = c->plan->weights[ROLE_EMBEDDING].rotation;
    return rc ? rc : refuse_strays(c, err);
}

uint64_t plan_bytes(const struct weight_plan *weights, size_t count)
{
    uint64_t bytes = 0;
    for (const struct weight_plan *w = weights; w < weights + count; w++)
        bytes += w->is_matrix ? cpu_matrix_bytes(&w->source)
                              : (uint64_t)w->source.width * w->source.rows * sizeof(float);
    return bytes;
}

void plan_free(struct model_plan *plan)
{
    if (!plan)
        return;
    for (size_t i = 0; i < plan->n_rotations; i++)
        free(plan->rotations[i].signs);
    tensor_table_free(&plan->separate);
    free(plan->claimed);
    free(plan);
}
