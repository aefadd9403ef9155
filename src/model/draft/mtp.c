/* The MTP head is one causal layer with KV of its own. With H the target's stream after its final
 * norm, at position p
 *
 *     H'[p] = norm(layer(join [norm(embedding[token[p]]); norm(H[p - 1])]))
 *     logits for position p + 1 = head H'[p]
 *
 * and H' stands in for H at the positions that are only drafted.
 */
#include "model/draft/mtp.h"

#include <stdlib.h>

#include "model/draft/network.h"

enum { MTP_DRAFTS = 8 };

/* The carry keeps H at the latest positions, since a rollback may make any of them the last.
 * Position p is in row p % SLOTS. */
enum { SLOTS = MAX_TENTATIVE };

struct mtp {
    struct network net;
    struct weight w[MTP_ROLE_COUNT];
    const struct weight *head, *head_norm; /* its own or the target's */
    struct lookup embedding;               /* closed if it borrows the target's */
    struct rows observed;                  /* H, for the rows of the target's last pass */
    struct rows joined, left, right;       /* the input of the join, and its halves */
    struct input_row *inputs;              /* of the rows that are to run */
    size_t group;                          /* the most sequences that draft at once */
};

static size_t page_bytes(const struct hparams *hp)
{
    return kv_layer_bytes((struct kv_format){TRIT_KV_F16, TRIT_KV_F16}, hp->kv_heads, hp->head_dim);
}

struct drafter_info mtp_info(const struct checkpoint *c)
{
    const struct weight_plan *plans = c->plan->mtp;
    struct drafter_info info = {
        .speculation = TRIT_SPEC_MTP,
        .name = "MTP",
        .max_drafts = MTP_DRAFTS,
        .memory_bytes = plan_bytes(plans + ROLE_HEAD, MTP_ROLE_COUNT - ROLE_HEAD),
        .bytes_per_token = page_bytes(&c->hp) / KV_PAGE,
        .carry_bytes = SLOTS * c->hp.embd * sizeof(float),
    };
    network_estimate(&info, &c->hp, GROUP_SEQUENCES, GROUP_SEQUENCES, 3 * c->hp.embd);
    return info;
}

static void observe(void *user, const struct stage *s, size_t layers, size_t n_rows)
{
    const struct mtp *d = user;
    const struct model *m = d->net.target;
    if (layers == d->net.hp->layers)
        network_normalize(&d->net, d->observed, s->a.x, &m->layers[0][ROLE_OUTPUT_NORM], n_rows);
}

static struct rows slots_of(const struct mtp *d, struct buffer *carry)
{
    return (struct rows){carry, 0, d->net.hp->embd, d->net.hp->embd};
}

/* Leaves the H before a segment in a row of d->right, or zeros if it is not known. */
static void recall(const struct mtp *d, const struct draft_memory *memory, size_t row)
{
    struct backend *b = d->net.backend;
    const struct segment *s = &memory->segment;
    if (s->position > max_size(s->start, *memory->carry_start))
        copy_row(b, d->right, row, slots_of(d, s->state), (s->position - 1) % SLOTS);
    else
        b->copy(b, d->right.buffer, byte_offset(d->right, row), NULL, 0,
                d->right.width * sizeof(float));
}

static void remember(const struct mtp *d, const struct draft_memory *memory)
{
    const struct segment *s = &memory->segment;
    const size_t end = s->position + s->count, oldest = end - min_size(end, SLOTS);
    for (size_t p = max_size(s->position, oldest); p < end; p++)
        copy_row(d->net.backend, slots_of(d, s->state), p % SLOTS, d->observed,
                 s->row + p - s->position);
    *memory->carry_start = max_size(min_size(*memory->carry_start, s->position), oldest);
}

static int embed(struct mtp *d, const struct input_row *inputs, size_t n_rows,
                 struct trit_error *err)
{
    if (!d->embedding.source)
        return model_embed(d->net.target, inputs, n_rows, d->left, err);
    for (size_t i = 0; i < n_rows; i++) {
        int rc = lookup_read(&d->embedding, (size_t)inputs[i].token, err);
        if (rc)
            return rc;
        write_row(d->net.backend, d->left, i,
                  inputs[i].embedding ? inputs[i].embedding : d->embedding.row);
    }
    return 0;
}

/* Runs the rows of d->inputs, whose H is in d->right. Unless `whole`, it only stores their KV. */
static int run(struct mtp *d, const struct batch *batch, bool whole, struct trit_error *err)
{
    struct network *n = &d->net;
    const size_t n_rows = batch->n_rows;
    int rc = embed(d, d->inputs, n_rows, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < n_rows; i++)
        network_place(n, i, d->inputs[i].place);
    network_normalize(n, d->left, d->left, &d->w[MTP_EMBEDDING_NORM], n_rows);
    network_normalize(n, d->right, d->right, &d->w[MTP_HIDDEN_NORM], n_rows);
    multiply_rows(n->backend, &d->w[MTP_JOIN], (struct wiring){.in = d->joined, .out = n->a.x}, 0,
                  n_rows);

    const struct layer l = network_layer(n, d->w);
    struct attention op = layer_attention_op(&l, 0);
    if (!whole)
        op.q.buffer = NULL;
    layer_attend(&l, layer_residual(&l, ROLE_MIXER_NORM), &op, batch);
    if (whole)
        layer_feed_forward(&l, layer_residual(&l, ROLE_FFN_NORM), n_rows);
    return 0;
}

static int ingest(struct drafter *drafter, const struct input_row *inputs,
                  const struct draft_memory *memories, size_t count, struct trit_error *err)
{
    struct mtp *d = (struct mtp *)drafter;
    struct batch batch = {d->net.segments, count, 0};
    for (size_t i = 0; i < count; i++) {
        const struct segment *s = &memories[i].segment;
        recall(d, &memories[i], batch.n_rows);
        for (size_t j = 1; j < s->count; j++)
            copy_row(d->net.backend, d->right, batch.n_rows + j, d->observed, s->row + j - 1);
        memcpy(d->inputs + batch.n_rows, inputs + s->row, s->count * sizeof *inputs);
        d->net.segments[i] = *s;
        d->net.segments[i].row = batch.n_rows;
        batch.n_rows += s->count;
    }
    const int rc = count ? run(d, &batch, false, err) : 0;
    for (size_t i = 0; !rc && i < count; i++)
        remember(d, &memories[i]);
    return rc;
}

/* Makes a row of the batch out of the request's last draft, or its anchor if it has none. */
static void enter_row(struct mtp *d, size_t row, const struct draft_request *r)
{
    const size_t step = r->n_drafts;
    struct segment *s = &d->net.segments[row];
    *s = r->memory.segment;
    s->row = row;
    s->count = 1;
    s->position += step;
    d->inputs[row] = (struct input_row){
        .token = step ? r->drafts[step - 1] : r->tokens[r->count - 1],
        .place = {r->place.t + step, r->place.y + step, r->place.x + step},
    };
}

/* Gives each request one more draft, and leaves its H' in its row of d->right. */
static int draft_once(struct mtp *d, struct draft_request *const *active, size_t count,
                      struct trit_error *err)
{
    struct network *n = &d->net;
    struct ranked best[GROUP_SEQUENCES];
    for (size_t i = 0; i < count; i++)
        enter_row(d, i, active[i]);
    const int rc = run(d, &(struct batch){n->segments, count, count}, true, err);
    if (rc)
        return rc;
    network_normalize(n, d->right, n->a.x, d->head_norm, count);
    multiply_rows(n->backend, d->head, (struct wiring){.in = d->right, .out = n->a.logits}, 0,
                  count);
    network_top(n, best, 1, 0, count);
    for (size_t i = 0; i < count; i++) {
        network_shows(n, i);
        network_offer(n, active[i], (int32_t)best[i].column, 1);
    }
    return 0;
}

/* Moves the requests that want more drafts to the front, and returns their number. */
static size_t drop_finished(struct mtp *d, struct draft_request **active, size_t count)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (active[i]->n_drafts == active[i]->most)
            continue;
        if (kept != i)
            copy_row(d->net.backend, d->right, kept, d->right, i);
        active[kept++] = active[i];
    }
    return kept;
}

static int propose_group(struct mtp *d, struct draft_request *requests, size_t count,
                         struct trit_error *err)
{
    struct draft_request *active[GROUP_SEQUENCES];
    for (size_t i = 0; i < count; i++) {
        active[i] = &requests[i];
        active[i]->n_drafts = 0;
        recall(d, &requests[i].memory, i);
    }
    int rc = 0;
    for (; !rc && count; count = drop_finished(d, active, count))
        rc = draft_once(d, active, count, err);
    return rc;
}

static int propose(struct drafter *drafter, struct draft_request *requests, size_t count,
                   struct trit_error *err)
{
    struct mtp *d = (struct mtp *)drafter;
    int rc = 0;
    for (size_t first = 0; !rc && first < count; first += d->group)
        rc = propose_group(d, requests + first, min_size(d->group, count - first), err);
    return rc ? rc : model_finish(d->net.target, err);
}

static void destroy(struct drafter *drafter)
{
    struct mtp *d = (struct mtp *)drafter;
    free_weights(d->net.target->backend, d->w, MTP_ROLE_COUNT);
    lookup_close(&d->embedding);
    free(d->inputs);
    network_free(&d->net);
    free(d);
}

static void lay_out(struct network *n, struct buffer *buffer, size_t *used)
{
    struct mtp *d = (struct mtp *)n;
    const size_t embd = n->hp->embd;
    d->observed = take_rows(buffer, used, embd, n->target->batch);
    d->joined = d->left = d->right = take_rows(buffer, used, 2 * embd, n->target->batch);
    d->left.width = d->right.width = embd;
    d->right.offset += embd;
}

static int load(struct mtp *d, struct trit_error *err)
{
    struct model *m = d->net.target;
    const struct weight_plan *plans = m->checkpoint->plan->mtp;
    d->head = (plans[ROLE_HEAD].source.tensor ? d->w : m->layers[0]) + ROLE_HEAD;
    d->head_norm = (plans[ROLE_OUTPUT_NORM].source.tensor ? d->w : m->layers[0]) + ROLE_OUTPUT_NORM;
    int rc = lookup_open(&d->embedding, &plans[ROLE_EMBEDDING].source, m->workers, err);
    return rc ? rc
              : load_planned(m, d->w + ROLE_HEAD, plans + ROLE_HEAD, MTP_ROLE_COUNT - ROLE_HEAD,
                             err);
}

int mtp_open(struct drafter **out, struct model *target, struct trit_error *err)
{
    const struct hparams *hp = &target->checkpoint->hp;
    struct mtp *d = calloc(1, sizeof *d);
    if (!d)
        return fail_nomem(err);
    d->net = (struct network){
        .observer.stream = observe, .target = target, .hp = hp, .rope = &target->rope};
    d->net.drafter = (struct drafter){
        .kind = "mtp",
        .max_drafts = MTP_DRAFTS,
        .page_bytes = page_bytes(hp),
        .carry_bytes = mtp_info(target->checkpoint).carry_bytes,
        .scratch_rows = MTP_DRAFTS,
        .ingest = ingest,
        .propose = propose,
        .free = destroy,
    };
    d->group = min_size(target->batch, GROUP_SEQUENCES);
    d->inputs = calloc(target->batch, sizeof *d->inputs);
    const struct network_size size = {target->batch, d->group, d->group, 2 * hp->embd, lay_out};
    int rc = d->inputs ? network_init(&d->net, &size, err) : fail_nomem(err);
    if (!rc)
        rc = load(d, err);
    if (rc)
        destroy(&d->net.drafter);
    else
        *out = &d->net.drafter;
    return rc;
}
