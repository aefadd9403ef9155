#include "engine/pooling.h"

#include <stdlib.h>

int pooling_init(struct pooling *p, const struct model *m, struct trit_error *err)
{
    p->width = m->checkpoint->hp.embd;
    p->states = calloc(m->batch, sizeof *p->states);
    p->rows = malloc(m->batch * p->width * sizeof *p->rows);
    return p->states && p->rows ? 0 : fail_nomem(err);
}

void pooling_free(struct pooling *p)
{
    free(p->states);
    free(p->rows);
}

static bool is_pooled(const struct task *t, size_t position)
{
    return t->work.pooled && (t->work.pooling == TRIT_POOL_MEAN || position + 1 == t->length);
}

void pooling_request(struct pooling *p, struct task *const *tasks, struct pass *pass)
{
    for (size_t i = 0; i < pass->batch.n_segments; i++) {
        const struct segment *s = &pass->batch.segments[i];
        for (size_t j = 0, row = s->row; j < s->count; j++, row++) {
            p->states[row] = is_pooled(tasks[i], s->position + j) ? p->rows + row * p->width : NULL;
            if (p->states[row])
                pass->states = p->states;
        }
    }
}

/* A task that was set aside starts again from its first token, and so does its sum. */
void pooling_add(const struct pooling *p, struct task *t, const struct segment *segment)
{
    float *sum = t->work.pooled;
    if (!sum)
        return;
    if (!segment->position)
        memset(sum, 0, p->width * sizeof *sum);
    for (size_t row = segment->row; row < segment->row + segment->count; row++)
        for (size_t i = 0; p->states[row] && i < p->width; i++)
            sum[i] += p->states[row][i];
}
