#include "model/placement/random_model.h"

#include <stdlib.h>

#include "model/plan.h"

enum { ATTENTION_INTERVAL = 4, CONTEXT = 1 << 18, RUN_BLOCKS = 4099 };

/* The weights lie in a scratch file: first the vectors, and then a run of bytes for each packing.
 */
struct random_model {
    struct checkpoint checkpoint; /* It comes first, so that it leads back to the rest. */
    struct file file;
    struct tensor tensors[ROLE_COUNT];
    char name[16];
};

struct extents {
    size_t width, rows;
};

struct model_shape model_shape_of(const struct checkpoint *c)
{
    const struct hparams *hp = &c->hp;
    const struct model_kernels kernels = plan_kernels(c, (struct kv_format){0});
    return (struct model_shape){
        .layers = hp->layers,
        .vocabulary = hp->vocabulary,
        .embd = hp->embd,
        .ff = hp->ff,
        .heads = hp->heads,
        .kv_heads = hp->kv_heads,
        .head_dim = hp->head_dim,
        .gdn_key_heads = hp->gdn_key_heads,
        .gdn_value_heads = hp->gdn_value_heads,
        .gdn_dim = hp->gdn_dim,
        .rotation = kernels.rotation_block,
        .packing = kernels.packing,
    };
}

/* Returns zeros for a role that the shape lacks. A vector has the width 1. */
static struct extents extents_of(const struct model_shape *s, enum tensor_role role)
{
    const size_t q = s->heads * s->head_dim, kv = s->kv_heads * s->head_dim;
    const size_t inner = s->gdn_value_heads * s->gdn_dim;
    const size_t channels = inner + 2 * s->gdn_key_heads * s->gdn_dim;
    const struct extents table[ROLE_COUNT] = {
        [ROLE_EMBEDDING] = {s->embd, s->vocabulary},
        [ROLE_HEAD] = {s->embd, s->vocabulary},
        [ROLE_OUTPUT_NORM] = {1, s->embd},
        [ROLE_MIXER_NORM] = {1, s->embd},
        [ROLE_FFN_NORM] = {1, s->embd},
        [ROLE_GATE] = {s->embd, s->ff},
        [ROLE_UP] = {s->embd, s->ff},
        [ROLE_DOWN] = {s->ff, s->embd},
        [ROLE_Q] = {s->embd, s->gdn_dim ? 2 * q : q},
        [ROLE_K] = {s->embd, kv},
        [ROLE_V] = {s->embd, kv},
        [ROLE_ATTENTION_OUT] = {q, s->embd},
        [ROLE_Q_NORM] = {1, s->head_dim},
        [ROLE_K_NORM] = {1, s->head_dim},
        [ROLE_QKV] = {s->embd, channels},
        [ROLE_Z] = {s->embd, inner},
        [ROLE_ALPHA] = {s->embd, s->gdn_value_heads},
        [ROLE_BETA] = {s->embd, s->gdn_value_heads},
        [ROLE_GDN_OUT] = {inner, s->embd},
        [ROLE_TAPS] = {1, CONV_TAPS * channels},
        [ROLE_A] = {1, s->gdn_value_heads},
        [ROLE_DT_BIAS] = {1, s->gdn_value_heads},
        [ROLE_GDN_NORM] = {1, s->gdn_dim},
    };
    return table[role].width && table[role].rows ? table[role] : (struct extents){0};
}

static bool is_recurrent(const struct model_shape *s, size_t layer)
{
    return s->gdn_dim && (layer + 1) % ATTENTION_INTERVAL && layer + 1 < s->layers;
}

static bool layer_has(const struct model_shape *s, size_t layer, enum tensor_role role)
{
    if (role < ROLE_Q)
        return role >= ROLE_MIXER_NORM || layer == 0;
    return is_recurrent(s, layer) == (role >= ROLE_QKV);
}

double model_shape_layer_weights(const struct model_shape *shape)
{
    double weights = 0;
    for (size_t layer = 0; layer < shape->layers; layer++)
        for (enum tensor_role role = ROLE_MIXER_NORM; role < ROLE_COUNT; role++) {
            const struct extents e = extents_of(shape, role);
            weights += layer_has(shape, layer, role) ? (double)(e.width * e.rows) : 0;
        }
    return weights / (double)shape->layers;
}

/* As in the published files, the gates of a rotated model are floats. */
static enum packing packing_of(const struct model_shape *s, enum tensor_role role, size_t width)
{
    if (width == 1)
        return PACK_F32;
    const bool gate = role == ROLE_ALPHA || role == ROLE_BETA;
    return (gate && s->rotation) || width % packing_info(s->packing)->block_values ? PACK_BF16
                                                                                   : s->packing;
}

/* The file */

/* Appends at least `bytes`, by repeating a run whose length no row shares. Returns a cause. */
static int append_random(struct file *file, enum packing packing, uint64_t bytes, size_t width)
{
    const size_t run = RUN_BLOCKS * packing_info(packing)->block_bytes;
    uint8_t *blocks = malloc(run);
    if (!blocks)
        return ENOMEM;
    random_blocks(blocks, run, packing, width, &(uint32_t){0});
    int cause = 0;
    for (const uint64_t end = file->size + bytes; !cause && file->size < end; file->size += run)
        cause = os_write(file->fd, blocks, run);
    free(blocks);
    return cause;
}

/* Gives all the tensors of one packing the same bytes. Returns a cause. */
static int write_packing(struct random_model *r, enum packing packing, size_t embd)
{
    uint64_t most = 0;
    for (struct tensor *t = r->tensors; t < r->tensors + ROLE_COUNT; t++)
        if (t->file && t->packing == packing) {
            t->offset = r->file.size;
            most = tensor_bytes(t) > most ? tensor_bytes(t) : most;
        }
    return most ? append_random(&r->file, packing, most, packing == PACK_F32 ? 1 : embd) : 0;
}

static int write_tensors(struct random_model *r, const struct model_shape *s,
                         struct trit_error *err)
{
    for (enum tensor_role role = 0; role < ROLE_COUNT; role++) {
        const struct extents e = extents_of(s, role);
        if (!e.width)
            continue;
        r->tensors[role] = (struct tensor){
            .name = r->name, .packing = packing_of(s, role, e.width), .file = &r->file};
        if (!tensor_set_shape(&r->tensors[role], (const uint64_t[]){e.width, e.rows}, 2))
            return fail(err, TRIT_E_ARGUMENT, "%s: too large", r->name);
    }
    int cause = os_open_scratch(&r->file.fd);
    for (enum packing packing = 0; !cause && packing < PACK_COUNT; packing++)
        cause = write_packing(r, packing, s->embd);
    if (!cause)
        cause = os_file_info(r->file.fd, &r->file.opened);
    return cause ? os_fail(err, cause, "writing %s", r->name) : 0;
}

/* The plan */

/* Returns NULL if memory ran out. */
static const struct rotation_plan *rotation_for(struct model_plan *plan, size_t width, size_t block)
{
    for (size_t i = 0; i < plan->n_rotations; i++)
        if (plan->rotations[i].width == width)
            return &plan->rotations[i];
    float *signs = malloc(width * sizeof *signs);
    if (!signs)
        return NULL;
    for (size_t i = 0; i < width; i++)
        signs[i] = i * i % 7 < 2 ? -1 : 1;
    plan->rotations[plan->n_rotations] = (struct rotation_plan){width, block, signs};
    return &plan->rotations[plan->n_rotations++];
}

static bool plan_weight(struct random_model *r, const struct model_shape *s, size_t index)
{
    const enum tensor_role role = index % ROLE_COUNT;
    const struct tensor *t = &r->tensors[role];
    struct weight_plan *w = &r->checkpoint.plan->weights[index];
    if (!t->file || !layer_has(s, index / ROLE_COUNT, role))
        return true;
    w->source = (struct source){.tensor = t,
                                .width = t->width,
                                .rows = t->rows,
                                .stored = t->packing,
                                .plain = plain_packing(t->packing, t->width)};
    w->is_matrix = t->width > 1;
    w->fixup = role == ROLE_A ? FIX_NEGATIVE_EXP : FIX_NONE;
    if (role != ROLE_EMBEDDING) {
        r->checkpoint.parameters += t->width * t->rows;
        r->checkpoint.memory_bytes += plan_bytes(w, 1);
    }
    if (!s->rotation || t->packing != s->packing || t->width % s->rotation)
        return true;
    w->rotation = rotation_for(r->checkpoint.plan, t->width, s->rotation);
    return w->rotation != NULL;
}

static int make_plan(struct random_model *r, const struct model_shape *s, struct trit_error *err)
{
    const size_t n_weights = s->layers * ROLE_COUNT;
    struct model_plan *plan = calloc(1, sizeof *plan + n_weights * sizeof *plan->weights);
    if (!plan)
        return fail_nomem(err);
    r->checkpoint.plan = plan;
    plan->n_weights = n_weights;
    error_set(&plan->mtp_fault, TRIT_E_NOT_FOUND, "it has no MTP head");
    for (size_t i = 0; i < n_weights; i++)
        if (!plan_weight(r, s, i))
            return fail_nomem(err);
    return 0;
}

static void set_hparams(struct hparams *hp, const struct model_shape *s)
{
    *hp = (struct hparams){
        .arch = s->gdn_dim ? ARCH_QWEN35 : ARCH_QWEN3,
        .layers = s->layers,
        .context = CONTEXT,
        .vocabulary = s->vocabulary,
        .embd = s->embd,
        .ff = s->ff,
        .heads = s->heads,
        .kv_heads = s->kv_heads,
        .head_dim = s->head_dim,
        .eps = 1e-6f,
        .rope = {.dims = s->head_dim / (s->gdn_dim ? 4 : 1),
                 .base = 1e6,
                 .factor = 1,
                 .magnitude = 1},
        .gdn_key_heads = s->gdn_key_heads,
        .gdn_value_heads = s->gdn_value_heads,
        .gdn_dim = s->gdn_dim,
    };
    for (size_t layer = 0; layer < s->layers; layer++)
        hp->recurrent[layer] = is_recurrent(s, layer);
}

static int describe(struct random_model *r, const struct model_shape *s, struct trit_error *err)
{
    struct checkpoint *c = &r->checkpoint;
    if (!s->layers || s->layers > MAX_LAYERS || !s->vocabulary || !s->embd || !s->ff || !s->heads ||
        !s->kv_heads || !s->head_dim)
        return fail(err, TRIT_E_ARGUMENT, "%s: its shape is impossible", r->name);
    c->path = r->file.path = r->name;
    c->packing = s->packing;
    c->tied = true;
    set_hparams(&c->hp, s);
    int rc = hparams_check(&c->hp, err);
    if (!rc)
        rc = write_tensors(r, s, err);
    return rc ? rc : make_plan(r, s, err);
}

int random_model_open(struct checkpoint **out, const struct model_shape *shape,
                      struct trit_error *err)
{
    struct random_model *r = malloc(sizeof *r);
    if (!r)
        return fail_nomem(err);
    *r = (struct random_model){.file.fd = OS_NO_FILE, .name = "a random model"};
    const int rc = describe(r, shape, err);
    if (rc)
        random_model_close(&r->checkpoint);
    else
        *out = &r->checkpoint;
    return rc;
}

void random_model_close(struct checkpoint *c)
{
    struct random_model *r = (struct random_model *)c;
    if (!r)
        return;
    plan_free(c->plan);
    os_close(r->file.fd);
    free(r);
}
