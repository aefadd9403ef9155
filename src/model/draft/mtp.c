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

/* The carry keeps H at the latest positions, since a rollback may make any of them the last. Each
 * has a slot: first come the slots' tags, which are the position plus one, and then their rows. */
enum { SLOTS = MAX_TENTATIVE };
typedef uint32_t tags[SLOTS];

struct mtp {
    struct network net;
    struct weight w[MTP_ROLE_COUNT];
    const struct weight *head, *head_norm; /* its own or the target's */
    struct lookup embedding;               /* closed if it borrows the target's */
    struct rows observed;                  /* H, for the rows of the target's last pass */
    struct rows joined, left, right;       /* the input of the join, and its halves */
};

static size_t page_bytes(const struct hparams *hp)
{
    return kv_layer_bytes((struct kv_format){TRIT_KV_F16, TRIT_KV_F16}, hp->kv_heads, hp->head_dim);
}

struct drafter_info mtp_info(const struct checkpoint *c)
{
    const struct weight_plan *plans = c->plan->mtp;
    return (struct drafter_info){
        .speculation = TRIT_SPEC_MTP,
        .name = "MTP",
        .max_drafts = MTP_DRAFTS,
        .memory_bytes = plan_bytes(plans + ROLE_HEAD, MTP_ROLE_COUNT - ROLE_HEAD),
        .bytes_per_token = page_bytes(&c->hp) / KV_PAGE,
    };
}

static void observe(void *user, size_t layers, size_t n_rows)
{
    const struct mtp *d = user;
    const struct model *m = d->net.target;
    if (layers == d->net.hp->layers)
        network_normalize(&d->net, d->observed, m->a.x, &m->layers[0][ROLE_OUTPUT_NORM], n_rows);
}

static struct rows slots_of(const struct mtp *d, struct buffer *carry)
{
    return (struct rows){carry, sizeof(tags) / sizeof(float), d->net.hp->embd, d->net.hp->embd};
}

/* Leaves the H before a segment in the first row of d->right, or zeros if it is not known. */
static void recall(const struct mtp *d, const struct segment *s, tags held)
{
    struct backend *b = d->net.backend;
    const size_t slot = (s->position + SLOTS - 1) % SLOTS;
    b->read(b, held, s->state, 0, sizeof(tags));
    if (s->position > s->start && held[slot] == s->position)
        copy_row(b, d->right, 0, slots_of(d, s->state), slot);
    else
        b->copy(b, d->right.buffer, d->right.offset * sizeof(float), NULL, 0,
                d->right.width * sizeof(float));
}

static void remember(const struct mtp *d, const struct segment *s, tags held)
{
    struct backend *b = d->net.backend;
    for (size_t i = s->count - min_size(s->count, SLOTS); i < s->count; i++) {
        const size_t slot = (s->position + i) % SLOTS;
        held[slot] = (uint32_t)(s->position + i + 1);
        copy_row(b, slots_of(d, s->state), slot, d->observed, s->row + i);
    }
    b->write(b, s->state, 0, held, sizeof(tags));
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

/* Runs the rows of a segment, whose H is in d->right. Unless `whole`, it only stores their KV. */
static int run(struct mtp *d, const struct input_row *inputs, struct segment s, bool whole,
               struct trit_error *err)
{
    struct network *n = &d->net;
    int rc = embed(d, inputs, s.count, err);
    if (rc)
        return rc;
    for (size_t i = 0; i < s.count; i++)
        network_place(n, i, inputs[i].place);
    network_normalize(n, d->left, d->left, &d->w[MTP_EMBEDDING_NORM], s.count);
    network_normalize(n, d->right, d->right, &d->w[MTP_HIDDEN_NORM], s.count);
    multiply_rows(n->backend, &d->w[MTP_JOIN], (struct wiring){.in = d->joined, .out = n->a.x}, 0,
                  s.count);

    const struct layer l = network_layer(n, d->w);
    struct attention op = layer_attention_op(&l, 0);
    if (!whole)
        op.q.buffer = NULL;
    s.row = 0;
    layer_attend(&l, layer_residual(&l, ROLE_MIXER_NORM), &op, &(struct batch){&s, 1, s.count});
    if (whole)
        layer_feed_forward(&l, layer_residual(&l, ROLE_FFN_NORM), s.count);
    return 0;
}

static int ingest(struct drafter *drafter, const struct input_row *inputs,
                  const struct segment *memory, struct trit_error *err)
{
    struct mtp *d = (struct mtp *)drafter;
    struct backend *b = d->net.backend;
    tags held;
    recall(d, memory, held);
    for (size_t i = 1; i < memory->count; i++)
        copy_row(b, d->right, i, d->observed, memory->row + i - 1);
    int rc = run(d, inputs + memory->row, *memory, false, err);
    if (rc)
        return rc;
    remember(d, memory, held);
    return b->finish(b, err);
}

static int propose(struct drafter *drafter, const struct draft_request *request, int32_t *drafts,
                   size_t *count, struct trit_error *err)
{
    struct mtp *d = (struct mtp *)drafter;
    struct network *n = &d->net;
    struct input_row input = {request->tokens[request->count - 1], request->place, NULL};
    struct segment s = request->memory;
    tags held;
    recall(d, &s, held);
    s.count = 1;
    for (*count = 0; *count < request->most; ++*count, s.position++) {
        int rc = run(d, &input, s, true, err);
        if (rc)
            return rc;
        network_normalize(n, d->right, n->a.x, d->head_norm, 1);
        multiply_rows(n->backend, d->head, (struct wiring){.in = d->right, .out = n->a.logits}, 0,
                      1);
        input.token = network_best(n, 0);
        if (!network_keeps(n, *count, 1))
            break;
        drafts[*count] = input.token;
        input.place = (struct place){input.place.t + 1, input.place.y + 1, input.place.x + 1};
    }
    return n->backend->finish(n->backend, err);
}

static void destroy(struct drafter *drafter)
{
    struct mtp *d = (struct mtp *)drafter;
    free_weights(d->net.target->backend, d->w, MTP_ROLE_COUNT);
    lookup_close(&d->embedding);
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
    int rc = lookup_open(&d->embedding, &plans[ROLE_EMBEDDING].source, err);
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
        .carry_bytes = sizeof(tags) + SLOTS * hp->embd * sizeof(float),
        .scratch_rows = MTP_DRAFTS,
        .ingest = ingest,
        .propose = propose,
        .free = destroy,
    };
    int rc = network_init(&d->net,
                          &(struct network_size){target->batch, 1, 1, 2 * hp->embd, lay_out}, err);
    if (!rc)
        rc = load(d, err);
    if (rc)
        destroy(&d->net.drafter);
    else
        *out = &d->net.drafter;
    return rc;
}
