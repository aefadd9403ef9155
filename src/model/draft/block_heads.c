/* From a block's rows h to its drafts. All start from the logits z = head h. Since those were made
 * at once, DSpark and DFlash2 then correct each for the draft p that came before it:
 *
 *     DFlash     argmax z
 *     DSpark     argmax z + B A[p]                   confidence: sigmoid(w . [h; A[p]] + b)
 *     DFlash2    argmax z[t] + U[t] . (P[p] * Ws h), confidence: the softmax of those scores
 *                among the few largest z[t]
 *
 * The head is the target's, unless the drafter has a reduced vocabulary. Then z and B A[p] have a
 * column for each of its tokens, while A, U and P still have a row for every token.
 */
#include <math.h>
#include <stdlib.h>

#include "model/draft/block.h"

/* A draft that is wanted. Its index among those of a group is its row of h and of the logits. All
 * first drafts come first, then all second ones, and so on. */
struct slot {
    struct draft_request *request;
    size_t step;
};

int block_load_heads(struct draft_block *d, struct trit_error *err)
{
    const struct block_sources *s = &d->file.host;
    d->gate = malloc((d->file.rank + 1) * sizeof *d->gate);
    d->host_rows =
        malloc(d->logit_rows * max_size(d->net.hp->embd, d->file.rank) * sizeof *d->host_rows);
    d->top = malloc(d->logit_rows * max_size(d->file.candidates, 1) * sizeof *d->top);
    int rc = d->gate && d->host_rows && d->top
                 ? lookup_open(&d->predecessors, &s->predecessors, d->net.target->workers, err)
                 : fail_nomem(err);
    if (!rc)
        rc = lookup_open(&d->successors, &s->successors, d->net.target->workers, err);
    if (!rc && s->confidence.tensor)
        rc = read_vector(&d->confidence, &s->confidence, FIX_NONE, err);
    if (!rc && s->confidence_bias.tensor)
        rc = read_vector(&d->confidence_bias, &s->confidence_bias, FIX_NONE, err);
    return rc;
}

/* A request ends at its first doubtful draft. */
static bool is_wanted(const struct slot *s)
{
    return s->request->n_drafts == s->step;
}

/* Reads the row of the token before the slot's into d->predecessors.row. */
static int read_predecessor(struct draft_block *d, const struct slot *s, struct trit_error *err)
{
    const struct draft_request *r = s->request;
    const int32_t token = s->step ? r->drafts[s->step - 1] : r->tokens[r->count - 1];
    return lookup_read(&d->predecessors, (size_t)token, err);
}

static void bring_to_host(struct draft_block *d, struct rows from, size_t n_rows)
{
    float *to[GROUP_LOGITS];
    for (size_t i = 0; i < n_rows; i++)
        to[i] = d->host_rows + i * from.width;
    d->net.backend->read_rows(d->net.backend, to, from, n_rows);
}

static void choose_dflash(struct draft_block *d, const struct slot *slots, size_t count)
{
    network_top(&d->net, d->top, 1, 0, count);
    for (size_t row = 0; row < count; row++) {
        network_shows(&d->net, row);
        network_offer(&d->net, slots[row].request, (int32_t)d->top[row].column, 1);
    }
}

/* The head may or may not be wide enough to read A[p]. */
static float dspark_confidence(const struct draft_block *d, size_t row)
{
    const size_t embd = d->net.hp->embd;
    if (!d->confidence)
        return 1;
    const float score =
        (d->confidence_bias ? *d->confidence_bias : 0) +
        host_dot(d->confidence, d->host_rows + row * embd, embd) +
        host_dot(d->confidence + embd, d->predecessors.row, d->file.host.confidence.width - embd);
    return 1 / (1 + expf(-score));
}

/* Chooses for the slots from `first` to `end`, which are of one step. Those that are no longer
 * wanted go through the product with whatever their row of d->low holds. */
static int dspark_step(struct draft_block *d, const struct slot *slots, size_t first, size_t end,
                       struct trit_error *err)
{
    struct network *n = &d->net;
    float confidences[GROUP_LOGITS] = {0};
    size_t wanted = 0;
    for (size_t row = first; row < end; row++) {
        if (!is_wanted(&slots[row]))
            continue;
        const int rc = read_predecessor(d, &slots[row], err);
        if (rc)
            return rc;
        write_row(n->backend, d->low, row, d->predecessors.row);
        confidences[row] = dspark_confidence(d, row);
        wanted++;
    }
    if (!wanted)
        return 0;
    const struct wiring markov = {rows_from(d->low, first), rows_from(n->a.logits, first), NULL,
                                  true};
    multiply_rows(n->backend, &d->layers[0].parts[PART_MARKOV_OUT], markov, 0, end - first);
    network_top(n, d->top + first, 1, first, end - first);
    for (size_t row = first; row < end; row++)
        if (is_wanted(&slots[row])) {
            network_shows(n, row);
            network_offer(n, slots[row].request, (int32_t)d->top[row].column, confidences[row]);
        }
    return 0;
}

static int choose_dspark(struct draft_block *d, struct rows h, const struct slot *slots,
                         size_t count, struct trit_error *err)
{
    int rc = 0;
    if (d->confidence)
        bring_to_host(d, h, count);
    for (size_t first = 0, end = 0; !rc && first < count; first = end) {
        while (end < count && slots[end].step == slots[first].step)
            end++;
        rc = dspark_step(d, slots, first, end, err);
    }
    return rc;
}

/* The scale is positive, so this keeps the order of the logits. */
static float shape_logit(const struct block_file *f, float logit)
{
    if (f->logit_scale != 0)
        logit *= f->logit_scale;
    return f->logit_cap != 0 && logit != -INFINITY ? f->logit_cap * tanhf(logit / f->logit_cap)
                                                   : logit;
}

static int dflash2_step(struct draft_block *d, const struct slot *slot, size_t row,
                        struct trit_error *err)
{
    struct network *n = &d->net;
    const struct block_file *f = &d->file;
    const struct ranked *top = d->top + row * f->candidates;
    float scores[MAX_TOP] = {0}, total = 0;
    size_t best = 0;
    int rc = read_predecessor(d, slot, err);
    for (size_t i = 0; !rc && i < f->rank; i++)
        d->gate[i] = d->host_rows[row * f->rank + i] * d->predecessors.row[i];
    for (size_t i = 0; !rc && i < f->candidates; i++) {
        rc = lookup_read(&d->successors, top[i].column, err);
        if (!rc)
            scores[i] =
                shape_logit(f, top[i].value) + host_dot(d->successors.row, d->gate, f->rank);
        best = scores[i] > scores[best] ? i : best;
    }
    if (rc)
        return rc;
    for (size_t i = 0; i < f->candidates; i++)
        total += expf(scores[i] - scores[best]);
    if (network_shows(n, row))
        for (size_t i = 0; i < n->hp->vocabulary; i++)
            n->logits[i] = shape_logit(f, n->logits[i]);
    network_offer(n, slot->request, (int32_t)top[best].column, 1 / total);
    return 0;
}

static int choose_dflash2(struct draft_block *d, struct rows h, const struct slot *slots,
                          size_t count, struct trit_error *err)
{
    struct network *n = &d->net;
    multiply_rows(n->backend, &d->layers[0].parts[PART_SELECTOR],
                  (struct wiring){.in = h, .out = d->low}, 0, count);
    network_top(n, d->top, d->file.candidates, 0, count);
    bring_to_host(d, d->low, count);
    int rc = 0;
    for (size_t row = 0; !rc && row < count; row++)
        if (is_wanted(&slots[row]))
            rc = dflash2_step(d, &slots[row], row, err);
    return rc;
}

/* Lists the slots, copies their rows of the blocks to `h`, and returns their number. */
static size_t gather_slots(struct draft_block *d, struct slot *slots, struct rows h,
                           struct draft_request *requests, size_t count)
{
    const struct block_file *f = &d->file;
    size_t n_slots = 0;
    for (size_t step = 0; step < d->net.drafter.max_drafts; step++)
        for (size_t i = 0; i < count; i++)
            if (step < requests[i].most) {
                copy_row(d->net.backend, h, n_slots, d->net.a.x,
                         i * f->block + f->first_row + step);
                slots[n_slots++] = (struct slot){&requests[i], step};
            }
    return n_slots;
}

int block_heads(struct draft_block *d, struct draft_request *requests, size_t count,
                struct trit_error *err)
{
    struct network *n = &d->net;
    struct slot slots[GROUP_LOGITS];
    const struct rows h = d->normed;
    for (size_t i = 0; i < count; i++)
        requests[i].n_drafts = 0;
    const size_t n_slots = gather_slots(d, slots, h, requests, count);
    network_normalize(n, h, h, &d->layers[0].roles[ROLE_OUTPUT_NORM], n_slots);
    const struct weight *head =
        n->tokens ? &d->layers[0].parts[PART_HEAD] : &n->target->layers[0][ROLE_HEAD];
    multiply_rows(n->backend, head, (struct wiring){.in = h, .out = n->a.logits}, 0, n_slots);
    if (d->file.variant == VARIANT_DSPARK)
        return choose_dspark(d, h, slots, n_slots, err);
    if (d->file.variant == VARIANT_DFLASH2)
        return choose_dflash2(d, h, slots, n_slots, err);
    choose_dflash(d, slots, n_slots);
    return 0;
}
