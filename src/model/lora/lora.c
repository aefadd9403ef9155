/* Both factors are held as halves, since decoding is bound by reading them. Each is first scaled by
 * a power of two into the top of their range, so that small values keep their precision. */
#include "model/lora/lora.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "model/layer.h"
#include "model/lora/lora_size.h"

enum factor { FACTOR_A, FACTOR_B };
enum order { BY_RANK, BY_LENGTH, AS_ADDEND }; /* what the rows are, or the seam's tiles */

/* One factor of all the adapters of a matrix: `rank` vectors of `length` values. */
struct stack {
    size_t rank, length;
    enum order order;
    half *values;
    double scale; /* The true values are this times those. */
};

struct loader {
    struct model *m;
    const struct lora_files *files;
    struct hasher hasher;
    struct trit_error *err;
};

/* Stacking */

static size_t stack_count(const struct stack *s)
{
    return s->rank * (s->order == AS_ADDEND ? round_up(s->length, ADDEND_TILE) : s->length);
}

static size_t stack_index(const struct stack *s, size_t vector, size_t i)
{
    return s->order == BY_RANK     ? vector * s->length + i
           : s->order == BY_LENGTH ? i * s->rank + vector
                                   : addend_index(i, vector, s->rank);
}

/* Places one adapter's vectors in `all`, from vector `first` on. */
static int read_factor(float *all, const struct stack *s, size_t first,
                       const struct lora_pair *pair, enum factor factor, struct trit_error *err)
{
    const struct source *from = factor == FACTOR_A ? &pair->a : &pair->b;
    const bool rows_are_vectors = factor == FACTOR_A && !pair->a_transposed;
    const double scale = factor == FACTOR_B ? pair->scale : 1;
    float *values = malloc(from->rows * from->width * sizeof *values);
    uint8_t *buffer = malloc(source_buffer_bytes(from, from->rows));
    const int rc = values && buffer ? source_read_floats(from, 0, from->rows, values, buffer, err)
                                    : fail_nomem(err);
    for (size_t row = 0; !rc && row < from->rows; row++)
        for (size_t j = 0; j < from->width; j++)
            all[rows_are_vectors ? stack_index(s, first + row, j)
                                 : stack_index(s, first + j, row)] =
                (float)(scale * values[row * from->width + j]);
    free(values);
    free(buffer);
    return rc;
}

static int round_to_halves(struct stack *s, const float *all, struct trit_error *err)
{
    enum { TOP_EXPONENT = 12, LEAST_EXPONENT = -100 };
    const size_t count = stack_count(s);
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fabsf(all[i]) <= largest ? largest : fabsf(all[i]);
    if (!(largest < 1e15f)) /* two such factors would overflow */
        return fail(err, TRIT_E_ARGUMENT, "an adapter's weights reach %g with its scale; use less",
                    largest);
    int exponent;
    frexpf(largest, &exponent);
    const float gain = ldexpf(1, TOP_EXPONENT - (exponent < LEAST_EXPONENT ? 0 : exponent));
    for (size_t i = 0; i < count; i++)
        s->values[i] = half_from_float(all[i] * gain);
    s->scale = 1.0 / gain;
    return 0;
}

/* `s` has its sizes and its order. The caller frees s->values, even after a failure. */
static int stack_up(struct loader *l, struct stack *s, size_t weight, enum factor factor)
{
    float *all = calloc(stack_count(s), sizeof *all);
    s->values = malloc(stack_count(s) * sizeof *s->values);
    int rc = all && s->values ? 0 : fail_nomem(l->err);
    for (size_t i = 0, first = 0; !rc && i < l->files->count; i++) {
        const struct lora_pair *pair = &l->files->items[i].pairs[weight];
        if (pair->rank)
            rc = read_factor(all, s, first, pair, factor, l->err);
        first += pair->rank;
    }
    if (!rc)
        rc = round_to_halves(s, all, l->err);
    free(all);
    if (rc)
        return rc;
    const double facts[] = {(double)weight, (double)s->rank, s->scale};
    hasher_add(&l->hasher, facts, sizeof facts);
    hasher_add(&l->hasher, s->values, stack_count(s) * sizeof *s->values);
    return 0;
}

/* Loading */

static int upload_matrix(struct backend *b, struct matrix **out, const struct stack *s,
                         struct trit_error *err)
{
    const size_t width = s->order == BY_RANK ? s->length : s->rank, rows = stack_count(s) / width;
    struct tensor tensor = {.packing = PACK_F16};
    tensor_set_shape(&tensor, (const uint64_t[]){width, rows}, 2);
    const struct source source = {.tensor = &tensor,
                                  .memory = (const uint8_t *)s->values,
                                  .width = width,
                                  .rows = rows,
                                  .stored = PACK_F16,
                                  .plain = PACK_F16};
    return b->matrix_new(b, out, &source, err);
}

static int upload_addend(struct backend *b, struct buffer **out, const struct stack *s,
                         struct trit_error *err)
{
    const size_t bytes = stack_count(s) * sizeof *s->values;
    *out = b->weights_new(b, bytes);
    if (!*out)
        return fail_nomem(err);
    b->write(b, *out, 0, s->values, bytes);
    return 0;
}

/* The matrices of one projection have neighbouring roles, so each gets a part of its own. */
static struct rows narrow_rows(const struct stage *s, size_t weight, size_t rank)
{
    struct rows rows = s->narrow;
    rows.offset += weight % ROLE_COUNT % MAX_PRODUCTS * (rows.width / MAX_PRODUCTS);
    rows.width = rank;
    return rows;
}

static_assert(ROLE_UP == ROLE_GATE + 1 && ROLE_V == ROLE_Q + 2 && ROLE_BETA == ROLE_QKV + 3,
              "narrow_rows counts on this");

static int load_pair(struct loader *l, size_t weight, size_t rank)
{
    const struct source *own = &l->m->checkpoint->plan->weights[weight].source;
    const struct stage *s = &l->m->stages[model_stage_of(l->m, weight)];
    struct weight *w = &l->m->layers[weight / ROLE_COUNT][weight % ROLE_COUNT];
    struct stack a = {.rank = rank, .length = own->width, .order = BY_RANK};
    struct stack b = {.rank = rank, .length = own->rows, .order = AS_ADDEND};
    int rc = stack_up(l, &a, weight, FACTOR_A);
    if (!rc)
        rc = stack_up(l, &b, weight, FACTOR_B);
    if (!rc)
        rc = upload_matrix(s->backend, &w->lora.a.matrix, &a, l->err);
    if (!rc)
        rc = upload_addend(s->backend, &w->lora.b.weights, &b, l->err);
    w->lora.b.in = narrow_rows(s, weight, rank);
    w->lora.b.scale = (float)(a.scale * b.scale);
    w->linear.addend = &w->lora.b;
    free(a.values);
    free(b.values);
    return rc;
}

/* The first stage embeds the tokens of a pass, and the main one those of drafters. */
static int load_embedding(struct loader *l, size_t rank)
{
    struct model *m = l->m;
    struct stack a = {.rank = rank, .length = m->checkpoint->hp.vocabulary, .order = BY_LENGTH};
    struct stack b = {.rank = rank, .length = m->checkpoint->hp.embd, .order = BY_LENGTH};
    int rc = stack_up(l, &a, ROLE_EMBEDDING, FACTOR_A);
    if (!rc)
        rc = stack_up(l, &b, ROLE_EMBEDDING, FACTOR_B);
    m->lora.table = a.values;
    m->lora.rank = rank;
    m->lora.scale = (float)(a.scale * b.scale);
    for (struct stage *s = m->stages; !rc && s < m->stages + MAX_STAGES; s++)
        if (s->backend)
            rc = upload_matrix(s->backend, &s->lora_embedding.matrix, &b, l->err);
    free(b.values);
    return rc;
}

static int equip_stage(const struct model *m, struct stage *s, size_t rank, struct trit_error *err)
{
    struct backend *b = s->backend;
    struct buffer *memory = b->buffer_new(b, lora_lay_out(&s->narrow, NULL, rank, m->batch));
    lora_lay_out(&s->narrow, memory, rank, m->batch);
    return memory ? b->reserve(b, &(struct workload){.width = rank}, err) : fail_nomem(err);
}

int lora_load(struct model *m, const struct lora_files *files, struct trit_error *err)
{
    struct loader l = {.m = m, .files = files, .err = err};
    const size_t largest = lora_size_of(files, m->checkpoint).rank;
    if (!largest)
        return 0;
    int rc = 0;
    for (size_t i = 0; !rc && i < MAX_STAGES; i++)
        if (m->stages[i].backend)
            rc = equip_stage(m, &m->stages[i], largest, err);
    for (size_t i = 0; !rc && i < m->checkpoint->plan->n_weights; i++) {
        const size_t rank = lora_files_rank(files, i);
        if (rank)
            rc = i == ROLE_EMBEDDING ? load_embedding(&l, rank) : load_pair(&l, i, rank);
    }
    m->lora.count = files->count;
    const int unfinished = hasher_finish(&l.hasher, &m->lora.digest, rc ? NULL : err);
    return rc ? rc : unfinished;
}

/* The embedding */

/* A's input is a token, so its product is a look-up. */
void lora_embed(const struct model *m, const struct stage *s, const struct input_row *inputs,
                size_t n_rows, struct rows x)
{
    const size_t rank = m->lora.rank;
    if (!rank)
        return;
    const struct product sum = {&s->lora_embedding, .out = x, .accumulate = true};
    const struct rows narrow = narrow_rows(s, ROLE_EMBEDDING, rank);
    float values[MAX_LORA_RANK];
    for (size_t row = 0; row < n_rows; row++) {
        const half *from = m->lora.table + (size_t)inputs[row].token * rank;
        for (size_t j = 0; j < rank; j++)
            values[j] = m->lora.scale * half_to_float(from[j]);
        write_row(s->backend, narrow, row, values);
    }
    project_sequel(s->backend, narrow, &sum, n_rows);
}
