/* Keeps one shape for each set of clauses, and the queue of those still to be compiled. */
#include "text/grammar/compiler.h"

const struct shape *shape_of(struct compiler *c, const struct clauses *set, enum spelling spelling)
{
    /* Without the clauses that only describe, the plain strings of a schema all share one shape. */
    const json_t *clauses[MAX_CLAUSES];
    uintptr_t key[MAX_CLAUSES + 2] = {set->types << 2 | spelling, (uintptr_t)set->key_patterns};
    unsigned count = 0;
    for (size_t i = 0; i < set->count; i++) {
        if (!keywords_are_spent(c, set->items[i])) {
            key[count + 2] = (uintptr_t)set->items[i];
            clauses[count++] = set->items[i];
        }
    }
    void **slot = builder_slot(c->builder, &c->shapes, key, (count + 2) * sizeof *key);
    if (*slot)
        return *slot;

    size_t size = count * sizeof(const json_t *);
    struct shape_job *job = builder_scratch(c->builder, 1, sizeof *job + size);
    job->shape = builder_new(c->builder, struct shape);
    job->shape->height = HEIGHT_NEVER;
    job->spelling = spelling;
    job->key_patterns = set->key_patterns;
    job->types = set->types;
    job->n_clauses = count;
    memcpy(job->clauses, clauses, size);
    job->previous = c->last_job;
    *(c->last_job ? &c->last_job->next : &c->first_job) = job;
    c->last_job = job;
    return *slot = job->shape;
}

struct rule *add_rule(struct compiler *c, struct shape_job *job, enum rule_kind kind)
{
    if (++job->n_rules > GRAMMAR_MAX_READINGS)
        builder_refuse(c->builder, "one value has more than the limit of %d alternatives",
                       GRAMMAR_MAX_READINGS);
    return shape_add(c->builder, job->shape, kind);
}
