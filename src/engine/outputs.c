#include "engine/outputs.h"

#include <assert.h>
#include <stdlib.h>

static_assert((int)SAMPLER_MAX_TOP <= (int)MAX_TOP, "a sampler wants more than can be selected");

struct output_room {
    struct selection selection;
    struct ranked top[SAMPLER_MAX_TOP];
    float values[SAMPLER_MAX_NAMED];
    bool copied; /* The whole row is on the host. */
};

static size_t vocabulary_of(const struct outputs *o)
{
    return o->model->checkpoint->hp.vocabulary;
}

int outputs_init(struct outputs *o, struct model *m, struct trit_error *err)
{
    o->model = m;
    if (model_logits(m, 0))
        return 0;
    o->rooms = calloc(m->logit_rows, sizeof *o->rooms);
    o->copies = malloc(m->logit_rows * vocabulary_of(o) * sizeof *o->copies);
    return o->rooms && o->copies ? 0 : fail_nomem(err);
}

void outputs_free(struct outputs *o)
{
    free(o->rooms);
    free(o->copies);
}

static float *copy_of(const struct outputs *o, size_t index)
{
    return o->copies + index * vocabulary_of(o);
}

struct output outputs_request(struct outputs *o, size_t index, size_t row,
                              struct sampler_needs needs)
{
    assert(index < o->model->logit_rows);
    if (!o->rooms)
        return (struct output){.row = row};
    struct output_room *room = &o->rooms[index];
    room->copied = !needs.n_top;
    if (room->copied)
        return (struct output){.row = row, .logits = copy_of(o, index)};
    room->selection = (struct selection){
        .top = room->top,
        .k = min_size(needs.n_top, vocabulary_of(o)),
        .named = needs.named,
        .values = room->values,
        .n_named = needs.n_named,
    };
    return (struct output){.row = row, .selection = &room->selection};
}

struct host_logits outputs_row(const struct outputs *o, size_t index)
{
    if (!o->rooms)
        return (struct host_logits){.all = model_logits(o->model, index)};
    const struct output_room *room = &o->rooms[index];
    return room->copied ? (struct host_logits){.all = copy_of(o, index)}
                        : (struct host_logits){.selection = &room->selection};
}

int outputs_fetch(struct outputs *o, size_t index, struct trit_error *err)
{
    assert(o->rooms && !o->rooms[index].copied);
    o->rooms[index].copied = true;
    return model_read_logits(o->model, index, copy_of(o, index), err);
}
