/* From a block's rows h to its drafts. All start from the logits z = head h. Since those were made
 * at once, DSpark and DFlash2 then correct each for the draft p that came before it:
 *
 *     DFlash     argmax z
 *     DSpark     argmax z + B A[p]                   confidence: sigmoid(w . [h; A[p]] + b)
 *     DFlash2    argmax z[t] + U[t] . (P[p] * Ws h), confidence: the softmax of those scores
 *                among the few largest z[t]
 */
#include <math.h>
#include <stdlib.h>

#include "model/draft/block.h"

struct choice {
    int32_t token;
    float confidence;
};

int block_load_heads(struct draft_block *d, struct trit_error *err)
{
    const struct block_sources *s = &d->file.host;
    d->gate = malloc((d->file.rank + 1) * sizeof *d->gate);
    int rc = d->gate ? lookup_open(&d->predecessors, &s->predecessors, err) : fail_nomem(err);
    if (!rc)
        rc = lookup_open(&d->successors, &s->successors, err);
    if (!rc && s->confidence.tensor)
        rc = read_vector(&d->confidence, &s->confidence, FIX_NONE, err);
    if (!rc && s->confidence_bias.tensor)
        rc = read_vector(&d->confidence_bias, &s->confidence_bias, FIX_NONE, err);
    return rc;
}

/* The head may or may not be wide enough to read A[p]. */
static float dspark_confidence(struct draft_block *d, struct rows h, size_t row)
{
    struct network *n = &d->net;
    if (!d->confidence)
        return 1;
    read_row(n->backend, n->staging, h, row);
    const float score = (d->confidence_bias ? *d->confidence_bias : 0) +
                        host_dot(d->confidence, n->staging, h.width) +
                        host_dot(d->confidence + h.width, d->predecessors.row,
                                 d->file.host.confidence.width - h.width);
    return 1 / (1 + expf(-score));
}

static struct choice choose_dspark(struct draft_block *d, struct rows h, size_t row)
{
    struct network *n = &d->net;
    const struct wiring markov = {d->low, rows_from(n->a.logits, row), NULL, true};
    write_row(n->backend, d->low, 0, d->predecessors.row);
    multiply_rows(n->backend, &d->layers[0].parts[PART_MARKOV_OUT], markov, 0, 1);
    return (struct choice){network_best(n, row), dspark_confidence(d, h, row)};
}

static void shape_logits(const struct block_file *f, float *logits, size_t count)
{
    for (size_t i = 0; f->logit_scale != 0 && i < count; i++)
        logits[i] *= f->logit_scale;
    for (size_t i = 0; f->logit_cap != 0 && i < count; i++)
        logits[i] = f->logit_cap * tanhf(logits[i] / f->logit_cap);
}

/* The indices of the `n` largest of at least as many values, largest first. */
static void find_largest(size_t *out, size_t n, const float *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t at = min_size(i, n);
        for (; at > 0 && values[i] > values[out[at - 1]]; at--)
            if (at < n)
                out[at] = out[at - 1];
        if (at < n)
            out[at] = i;
    }
}

static int choose_dflash2(struct draft_block *d, size_t row, struct choice *out,
                          struct trit_error *err)
{
    struct network *n = &d->net;
    const struct block_file *f = &d->file;
    size_t tokens[MAX_CANDIDATES] = {0}, best = 0;
    float scores[MAX_CANDIDATES], total = 0;
    read_row(n->backend, n->logits, n->a.logits, row);
    shape_logits(f, n->logits, n->hp->vocabulary);
    find_largest(tokens, f->candidates, n->logits, n->hp->vocabulary);

    read_row(n->backend, d->gate, d->low, row);
    for (size_t i = 0; i < f->rank; i++)
        d->gate[i] *= d->predecessors.row[i];
    for (size_t i = 0; i < f->candidates; i++) {
        int rc = lookup_read(&d->successors, tokens[i], err);
        if (rc)
            return rc;
        scores[i] = n->logits[tokens[i]] + host_dot(d->successors.row, d->gate, f->rank);
        best = scores[i] > scores[best] ? i : best;
    }
    for (size_t i = 0; i < f->candidates; i++)
        total += expf(scores[i] - scores[best]);
    *out = (struct choice){(int32_t)tokens[best], 1 / total};
    return 0;
}

static int choose(struct draft_block *d, struct rows h, size_t row, int32_t previous,
                  struct choice *out, struct trit_error *err)
{
    struct network *n = &d->net;
    if (d->file.variant == VARIANT_DFLASH) {
        *out = (struct choice){network_best(n, row), 1};
        return 0;
    }
    int rc = lookup_read(&d->predecessors, (size_t)previous, err);
    if (!rc && d->file.variant == VARIANT_DSPARK)
        *out = choose_dspark(d, h, row);
    else if (!rc)
        rc = choose_dflash2(d, row, out, err);
    return rc;
}

int block_heads(struct draft_block *d, struct rows h, int32_t anchor, size_t most, int32_t *drafts,
                size_t *count, struct trit_error *err)
{
    struct network *n = &d->net;
    multiply_rows(n->backend, &n->target->layers[0][ROLE_HEAD],
                  (struct wiring){.in = h, .out = n->a.logits}, 0, most);
    if (d->file.variant == VARIANT_DFLASH2)
        multiply_rows(n->backend, &d->layers[0].parts[PART_SELECTOR],
                      (struct wiring){.in = h, .out = d->low}, 0, most);
    struct choice choice = {anchor, 1};
    for (*count = 0; *count < most; ++*count) {
        int rc = choose(d, h, *count, choice.token, &choice, err);
        if (rc || !network_keeps(n, *count, choice.confidence))
            return rc;
        drafts[*count] = choice.token;
    }
    return 0;
}
