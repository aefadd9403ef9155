/* Every tensor of an adapter must be half of a pair, for a matrix that the model has. Whatever else
 * a file holds was trained with the pairs, so it is refused. */
#include "model/lora/lora_file.h"

#include <math.h>
#include <stdlib.h>

#include "model/lora/names.h"
#include "model/lora/peft.h"

#define OTHER_MODEL "; this adapter is for another model"

/* One adapter while its tensors are bound. */
struct binding {
    const struct checkpoint *c;
    struct lora_file *file;
    const json_t *config; /* This is a PEFT folder's, or NULL for a GGUF. */
    double alpha;         /* This is a GGUF's. */
    double user_scale;
};

/* Binding */

/* A GGUF tiles the value heads, and a folder groups them. The model's input is tiled too, but for
 * that of a rotated matrix. */
static struct reorder column_order(const struct binding *b, size_t weight)
{
    const struct hparams *hp = &b->c->hp;
    const bool wants_grouped = b->c->plan->grouped_heads && b->c->plan->weights[weight].rotation;
    if (weight % ROLE_COUNT != ROLE_GDN_OUT || wants_grouped == (b->config != NULL))
        return (struct reorder){0};
    const size_t ratio = hp->gdn_value_heads / hp->gdn_key_heads;
    return wants_grouped ? (struct reorder){0, hp->gdn_dim, hp->gdn_key_heads, ratio}
                         : (struct reorder){0, hp->gdn_dim, ratio, hp->gdn_key_heads};
}

static int take_half(struct source *half, const struct tensor *t, struct trit_error *err)
{
    if (half->tensor)
        return fail(err, TRIT_E_FORMAT, "damaged: tensors %s and %s are for the same place",
                    half->tensor->name, t->name);
    if (t->n_dims > 2 || (!packing_is_float(t->packing) && t->packing != PACK_Q8_0))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: tensor %s must be a matrix of F32, F16, BF16 or Q8_0; save the "
                    "adapter in one of those",
                    t->name);
    *half = (struct source){
        .tensor = t, .width = t->width, .rows = t->rows, .stored = t->packing, .plain = t->packing};
    return 0;
}

/* PEFT saves a copy of the frozen embedding or head beside its pair. The model's own stands for it,
 * unless training has changed the vocabulary. */
static int check_copy(const struct binding *b, const struct tensor *t, size_t weight,
                      struct trit_error *err)
{
    const struct source *own = &b->c->plan->weights[weight].source;
    if (t->width == own->width && t->rows == own->rows)
        return 0;
    return fail(err, TRIT_E_ARGUMENT,
                "tensor %s is %zu x %zu, but the model's is %zu x %zu" OTHER_MODEL, t->name,
                t->rows, t->width, own->rows, own->width);
}

static int bind_tensor(const struct binding *b, const struct tensor *t, struct trit_error *err)
{
    const struct lora_name name = lora_name_parse(b->c, t->name, b->config != NULL);
    if (name.place == LORA_DRAFTER) /* drafts never change an answer */
        return 0;
    if (name.part == LORA_OTHER)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: tensor %s is no half of a LoRA pair, and the answers would be "
                    "wrong without it; merge this adapter into a float model instead",
                    t->name);
    if (name.place == LORA_TOWER)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: tensor %s adapts the vision tower; use an adapter of the "
                    "language model alone",
                    t->name);
    if (name.place == LORA_NOWHERE)
        return fail(err, TRIT_E_ARGUMENT, "tensor %s is for a matrix that %s lacks" OTHER_MODEL,
                    t->name, b->c->path);
    struct lora_pair *pair = &b->file->pairs[name.weight];
    return name.part == LORA_COPY ? check_copy(b, t, name.weight, err)
                                  : take_half(name.part == LORA_A ? &pair->a : &pair->b, t, err);
}

static int check_shape(const struct source *s, size_t rows, size_t width, struct trit_error *err)
{
    if (s->rows == rows && s->width == width)
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "tensor %s is %zu x %zu, but must be %zu x %zu" OTHER_MODEL,
                s->tensor->name, s->rows, s->width, rows, width);
}

static int find_scale(const struct binding *b, struct lora_pair *pair, struct trit_error *err)
{
    pair->scale = b->alpha != 0 ? b->alpha / (double)pair->rank : 1;
    const int rc = b->config ? peft_scale(&pair->scale, b->config,
                                          lora_name_module(pair->a.tensor->name), pair->rank, err)
                             : 0;
    pair->scale *= b->user_scale;
    return rc;
}

/* The embedding counts as a matrix whose inputs are the tokens. */
static int complete_pair(const struct binding *b, size_t weight, struct trit_error *err)
{
    struct lora_pair *pair = &b->file->pairs[weight];
    const struct source *own = &b->c->plan->weights[weight].source;
    if (!pair->a.tensor && !pair->b.tensor)
        return 0;
    if (!pair->a.tensor || !pair->b.tensor)
        return fail(err, TRIT_E_FORMAT, "damaged: tensor %s lacks the other half of its pair",
                    (pair->a.tensor ? pair->a : pair->b).tensor->name);
    const size_t inputs = weight == ROLE_EMBEDDING ? own->rows : own->width;
    const size_t outputs = weight == ROLE_EMBEDDING ? own->width : own->rows;
    pair->rank = pair->b.width;
    pair->a_transposed = weight == ROLE_EMBEDDING && !b->config;
    pair->a.column_order = column_order(b, weight);
    pair->b.row_order = plan_row_order(&b->c->hp, weight % ROLE_COUNT, !b->config);
    int rc = pair->a_transposed ? check_shape(&pair->a, inputs, pair->rank, err)
                                : check_shape(&pair->a, pair->rank, inputs, err);
    if (!rc)
        rc = check_shape(&pair->b, outputs, pair->rank, err);
    return rc ? rc : find_scale(b, pair, err);
}

static int bind_all(const struct binding *b, const struct tensor_table *tensors,
                    struct trit_error *err)
{
    const size_t n_weights = b->c->plan->n_weights;
    b->file->pairs = calloc(n_weights, sizeof *b->file->pairs);
    int rc = b->file->pairs ? 0 : fail_nomem(err);
    size_t ranks = 0;
    for (size_t i = 0; !rc && i < tensors->count; i++)
        rc = bind_tensor(b, &tensors->items[i], err);
    for (size_t i = 0; !rc && i < n_weights; i++) {
        rc = complete_pair(b, i, err);
        ranks += b->file->pairs[i].rank;
    }
    return rc || ranks ? rc : fail(err, TRIT_E_FORMAT, "it adapts none of the model's matrices");
}

/* The two containers */

static int read_keys(struct binding *b, const struct gguf *g, struct trit_error *err)
{
    const struct span arch = gguf_string(gguf_find(g, "general.architecture"));
    const struct gguf_value *alpha = gguf_find(g, "adapter.lora.alpha");
    const char *wanted = architecture_name(b->c->hp.arch);
    if (!span_equals(gguf_string(gguf_find(g, "general.type")), "adapter") ||
        !span_equals(gguf_string(gguf_find(g, "adapter.type")), "lora"))
        return fail(err, TRIT_E_ARGUMENT,
                    "not a LoRA adapter: general.type must be adapter, and adapter.type lora");
    if (!span_equals(arch, wanted))
        return fail(err, TRIT_E_ARGUMENT, "its architecture is '%.*s', not %s" OTHER_MODEL,
                    (int)min_size(arch.size, 64), arch.data ? arch.data : "", wanted);
    if (gguf_find(g, "adapter.alora.invocation_tokens"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: an adapter that starts within a prompt "
                    "(adapter.alora.invocation_tokens); use a plain LoRA");
    if (alpha && !(gguf_number(alpha, 0, &b->alpha) && isfinite(b->alpha)))
        return fail(err, TRIT_E_FORMAT, "damaged: adapter.lora.alpha is not a number");
    return 0;
}

static int open_gguf(struct binding *b, const char *path, struct trit_error *err)
{
    struct gguf *g = &b->file->gguf;
    int rc = gguf_open(g, path, err);
    if (rc)
        return rc;
    rc = read_keys(b, g, err);
    if (!rc)
        rc = bind_all(b, &g->tensors, err);
    if (rc)
        error_prefix(err, path);
    return rc;
}

static int open_peft(struct binding *b, const char *folder, struct trit_error *err)
{
    json_t *config = NULL;
    int rc = peft_open(&config, &b->file->safetensors, folder, err);
    if (!rc) {
        b->config = config;
        rc = bind_all(b, &b->file->safetensors.tensors, err);
        if (!rc && b->c->tied &&
            !b->file->pairs[ROLE_EMBEDDING].rank != !b->file->pairs[ROLE_HEAD].rank)
            rc = peft_check_untied(config, err);
        if (rc)
            error_prefix(err, folder);
    }
    json_decref(config);
    return rc;
}

static int open_one(struct lora_file *file, const struct checkpoint *c,
                    const struct trit_lora *lora, struct trit_error *err)
{
    struct binding b = {.c = c, .file = file, .user_scale = lora->scale};
    if (!lora->path || !*lora->path)
        return fail(err, TRIT_E_ARGUMENT, "an adapter has no path");
    if (lora->scale == 0 || !isfinite(lora->scale))
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: its scale is %g; give 1 to use it as it was trained, or leave it out",
                    lora->path, lora->scale);
    if (peft_is_file(lora->path))
        return fail(err, TRIT_E_ARGUMENT, "%s: give the folder that holds it", lora->path);
    return (path_is_folder(lora->path) ? open_peft : open_gguf)(&b, lora->path, err);
}

/* Several adapters */

int lora_files_open(struct lora_files *files, const struct checkpoint *c,
                    const struct trit_model_options *options, struct trit_error *err)
{
    if (!options->n_loras)
        return 0;
    files->items = calloc(options->n_loras, sizeof *files->items);
    int rc = files->items ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < options->n_loras; i++) {
        rc = open_one(&files->items[files->count++], c, &options->loras[i], err);
        for (size_t w = 0; !rc && w < c->plan->n_weights; w++)
            if (lora_files_rank(files, w) > MAX_LORA_RANK)
                rc = fail(err, TRIT_E_UNSUPPORTED,
                          "%s: tensor %s brings a matrix to rank %zu, above the limit of %d",
                          options->loras[i].path, files->items[i].pairs[w].a.tensor->name,
                          lora_files_rank(files, w), MAX_LORA_RANK);
    }
    return rc;
}

void lora_files_close(struct lora_files *files)
{
    for (size_t i = 0; i < files->count; i++) {
        gguf_close(&files->items[i].gguf);
        safetensors_close(&files->items[i].safetensors);
        free(files->items[i].pairs);
    }
    free(files->items);
    *files = (struct lora_files){0};
}

size_t lora_files_rank(const struct lora_files *files, size_t weight)
{
    size_t rank = 0;
    for (size_t i = 0; i < files->count; i++)
        rank += files->items[i].pairs[weight].rank;
    return rank;
}
