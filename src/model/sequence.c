#include "model/sequence.h"

#include <stdlib.h>

static size_t state_bytes(const struct sequence *s)
{
    return hparams_state_bytes(&s->model->checkpoint->hp);
}

size_t sequence_page_bytes(const struct sequence *s)
{
    return KV_PAGE * hparams_kv_bytes_per_token(&s->model->checkpoint->hp);
}

int sequence_init(struct sequence *s, struct model *model, size_t capacity, struct trit_error *err)
{
    s->model = model;
    s->pages = calloc(ceil_div(capacity, KV_PAGE), sizeof(struct buffer *));
    if (state_bytes(s))
        s->state = model->backend->buffer_new(model->backend, state_bytes(s));
    return s->pages && (s->state || !state_bytes(s)) ? 0 : fail_nomem(err);
}

void sequence_free(struct sequence *s)
{
    if (!s->model)
        return;
    struct backend *b = s->model->backend;
    while (s->n_pages)
        b->buffer_free(b, s->pages[--s->n_pages]);
    b->buffer_free(b, s->state);
    free(s->pages);
    *s = (struct sequence){0};
}

int sequence_extend(struct sequence *s, struct segment *out, size_t row, size_t count,
                    struct trit_error *err)
{
    struct backend *b = s->model->backend;
    for (; s->n_pages * KV_PAGE < s->length + count; s->n_pages++) {
        s->pages[s->n_pages] = b->buffer_new(b, sequence_page_bytes(s));
        if (!s->pages[s->n_pages])
            return fail(err, TRIT_E_NOMEM, "out of memory for the KV cache at %zu tokens",
                        s->n_pages * KV_PAGE);
    }
    *out = (struct segment){row, count, s->length, s->pages, s->state};
    return 0;
}

int sequence_save(const struct sequence *s, struct snapshot *to, struct trit_error *err)
{
    struct backend *b = s->model->backend;
    if (s->state && !to->state)
        to->state = b->buffer_new(b, state_bytes(s));
    if (s->state && !to->state)
        return fail_nomem(err);
    if (s->state)
        b->copy(b, to->state, 0, s->state, 0, state_bytes(s));
    to->length = s->length;
    return 0;
}

void sequence_free_snapshot(const struct sequence *s, struct snapshot *snapshot)
{
    if (snapshot->state)
        s->model->backend->buffer_free(s->model->backend, snapshot->state);
    *snapshot = (struct snapshot){0};
}

void sequence_rewind(struct sequence *s, size_t length, const struct snapshot *snapshot)
{
    struct backend *b = s->model->backend;
    if (length >= s->length)
        return;
    if (s->state) {
        length = snapshot->length <= length ? snapshot->length : 0;
        b->copy(b, s->state, 0, length ? snapshot->state : NULL, 0, state_bytes(s));
    }
    s->length = length;
}

int sequence_copy(struct sequence *s, struct snapshot *to, const struct sequence *other,
                  const struct snapshot *from, struct trit_error *err)
{
    struct backend *b = s->model->backend;
    struct segment unused;
    to->length = 0;
    sequence_rewind(s, 0, to);
    int rc = sequence_extend(s, &unused, 0, from->length, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < ceil_div(from->length, KV_PAGE); i++)
        b->copy(b, s->pages[i], 0, other->pages[i], 0, sequence_page_bytes(s));
    if (s->state)
        b->copy(b, s->state, 0, from->state, 0, state_bytes(s));
    s->length = from->length;
    rc = sequence_save(s, to, err);
    if (rc)
        sequence_rewind(s, 0, to);
    return rc;
}
