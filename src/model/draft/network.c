#include "model/draft/network.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>

/* Checking one more draft costs a CPU about this share of a plain step. */
static const float LEAST_CONFIDENCE = 0.2f;

/* Returns the floats needed. */
static size_t lay_out(struct network *n, struct buffer *buffer, const struct network_size *size)
{
    const struct hparams *hp = n->hp;
    const size_t q = hp->heads * hp->head_dim, kv = hp->kv_heads * hp->head_dim;
    const size_t rows = max_size(size->ingested, size->run);
    size_t used = 0;
    n->a.x = take_rows(buffer, &used, hp->embd, rows);
    n->a.angles = take_rows(buffer, &used, hp->rope.dims, rows);
    n->a.k = take_rows(buffer, &used, kv, rows);
    n->a.v = take_rows(buffer, &used, kv, rows);
    n->a.q = take_rows(buffer, &used, hp->arch == ARCH_QWEN35 ? 2 * q : q, size->run);
    n->a.attended = take_rows(buffer, &used, q, size->run);
    n->a.hidden = take_rows(buffer, &used, hp->ff, size->run);
    n->a.logits = take_rows(buffer, &used, n->tokens ? n->n_tokens : hp->vocabulary, size->logits);
    size->lay_out(n, buffer, &used);
    return used;
}

void network_estimate(struct drafter_info *info, const struct hparams *hp, size_t run,
                      size_t logits, size_t observed)
{
    const size_t stored = hp->embd + hp->rope.dims + 2 * hp->kv_heads * hp->head_dim;
    const size_t whole = stored + 3 * hp->heads * hp->head_dim + hp->ff + 3 * hp->embd;
    info->row_bytes = (stored + observed) * sizeof(float);
    info->working_bytes = (run * whole + logits * hp->vocabulary) * sizeof(float);
}

int network_init(struct network *n, const struct network_size *size, struct trit_error *err)
{
    const struct hparams *hp = n->hp;
    const struct workload workload = {
        .rows = max_size(size->ingested, size->run),
        .width = max_size(max_size(size->width, hp->ff), hp->heads * hp->head_dim),
        .heads = hp->heads,
        .head_dim = hp->head_dim,
    };
    struct backend *b = n->backend = n->target->backend;
    n->observer.user = n;
    n->drafter.observer = &n->observer;
    int rc = b->reserve(b, &workload, err);
    if (rc)
        return rc;
    n->memory = b->buffer_new(b, lay_out(n, NULL, size) * sizeof(float));
    lay_out(n, n->memory, size);
    n->logits = malloc((hp->vocabulary + n->n_tokens) * sizeof *n->logits);
    n->segments = calloc(n->target->batch, sizeof *n->segments);
    return n->memory && n->logits && n->segments ? 0 : fail_nomem(err);
}

void network_free(struct network *n)
{
    n->target->backend->buffer_free(n->target->backend, n->memory);
    free(n->logits);
    free(n->segments);
}

void network_normalize(const struct network *n, struct rows out, struct rows in,
                       const struct weight *norm, size_t n_rows)
{
    const struct normalization op = {in, out, norm->vector, NULL, n->hp->eps};
    if (n_rows)
        n->backend->normalize(n->backend, &op, n_rows);
}

void network_place(struct network *n, size_t row, struct place place)
{
    float angles[MAX_HEAD_DIM];
    rope_angles(n->rope, place, angles);
    write_row(n->backend, n->a.angles, row, angles);
}

void network_top(const struct network *n, struct ranked *top, size_t k, size_t first, size_t n_rows)
{
    struct selection selections[GROUP_LOGITS] = {0};
    assert(n_rows <= GROUP_LOGITS);
    for (size_t i = 0; i < n_rows; i++)
        selections[i] = (struct selection){.top = top + i * k, .k = k};
    n->backend->select(n->backend, rows_from(n->a.logits, first), selections, n_rows);
    for (size_t i = 0; n->tokens && i < k * n_rows; i++) /* a lost device gives column 0 */
        top[i].column = (uint32_t)n->tokens[top[i].column];
}

bool network_shows(const struct network *n, size_t row)
{
    if (!n->watch)
        return false;
    float *columns = n->tokens ? n->logits + n->hp->vocabulary : n->logits;
    read_row(n->backend, columns, n->a.logits, row);
    for (size_t i = 0; n->tokens && i < n->hp->vocabulary; i++)
        n->logits[i] = -INFINITY;
    for (size_t i = 0; n->tokens && i < n->n_tokens; i++)
        n->logits[n->tokens[i]] = columns[i];
    return true;
}

void network_offer(const struct network *n, struct draft_request *request, int32_t token,
                   float confidence)
{
    if (n->watch)
        n->watch(n->user, &(struct draft_step){request, request->n_drafts, n->logits, confidence});
    if (n->watch || confidence >= LEAST_CONFIDENCE)
        request->drafts[request->n_drafts++] = token;
}

void drafter_watch(struct drafter *d, void (*watch)(void *user, const struct draft_step *step),
                   void *user)
{
    struct network *n = (struct network *)d;
    n->watch = watch;
    n->user = user;
}

float host_dot(const float *a, const float *b, size_t count)
{
    float sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

int lookup_open(struct lookup *t, const struct source *source, struct pool *workers,
                struct trit_error *err)
{
    if (!source->tensor)
        return 0;
    t->source = source;
    t->row = malloc(source->width * sizeof *t->row);
    t->buffer = malloc(source_buffer_bytes(source, 1));
    return t->row && t->buffer ? source_check(source, workers, err) : fail_nomem(err);
}

int lookup_read(struct lookup *t, size_t row, struct trit_error *err)
{
    return source_read_floats(t->source, row, 1, t->row, t->buffer, err);
}

void lookup_close(struct lookup *t)
{
    free(t->row);
    free(t->buffer);
    *t = (struct lookup){0};
}
