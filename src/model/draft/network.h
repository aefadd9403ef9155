/* Every neural drafter is built on this: it has rows on the target's back end, and picks drafts. */
#ifndef TRIT_MODEL_DRAFT_NETWORK_H
#define TRIT_MODEL_DRAFT_NETWORK_H

#include "model/draft/draft.h"
#include "model/layer.h"
#include "model/weights.h"

/* A drafter works on a group of requests at once, whose size bounds its working memory. */
enum { GROUP_SEQUENCES = 32, GROUP_ROWS = 256, GROUP_LOGITS = 64 };

struct network {
    struct drafter drafter; /* It comes first, so that its address is the network's. */
    struct observer observer;
    struct model *target;
    struct backend *backend;
    const struct hparams *hp; /* These describe the drafter's own layers. */
    const struct rope *rope;
    /* If the drafter has a reduced vocabulary, this has the token of each column of its logits. */
    const int32_t *tokens;
    size_t n_tokens;

    struct activations a; /* Those of a recurrent layer are left out. */
    struct buffer *memory;
    struct segment *segments; /* There is room for those of a pass of the target. */
    float *logits;            /* One row is brought here for a watcher, with room for another. */

    void (*watch)(void *user, const struct draft_step *step);
    void *user;
};

struct network_size {
    /* At most this many rows are stored, are run in full, and are given logits. */
    size_t ingested, run, logits;
    size_t width; /* No product outside the layers has a wider input. */
    /* Takes the rows that only this drafter needs, as take_rows does. */
    void (*lay_out)(struct network *n, struct buffer *buffer, size_t *used);
};

/* `n` has its target, hp, rope and any tokens. It is to be freed even after a failure. */
int network_init(struct network *n, const struct network_size *size, struct trit_error *err);
void network_free(struct network *n);

/* Fills in a drafter's working memory, for the most rows that it runs and gives logits for. Each
 * row of the target's batch takes `observed` floats besides. */
void network_estimate(struct drafter_info *info, const struct hparams *hp, size_t run,
                      size_t logits, size_t observed);

static inline struct layer network_layer(const struct network *n, const struct weight *w)
{
    return (struct layer){n->backend, n->hp, &n->a, w};
}

void network_normalize(const struct network *n, struct rows out, struct rows in,
                       const struct weight *norm, size_t n_rows);
void network_place(struct network *n, size_t row, struct place place);

/* Finds the k best tokens in each of at most GROUP_LOGITS rows of n->a.logits, from row `first`.
 * `top` receives k for each row, with a token in place of each column. */
void network_top(const struct network *n, struct ranked *top, size_t k, size_t first,
                 size_t n_rows);
/* Brings a row of n->a.logits to n->logits if there is a watcher, and returns whether there is. A
 * token outside a reduced vocabulary gets minus infinity. */
bool network_shows(const struct network *n, size_t row);
/* Adds a draft to the request if it is worth the model's time. A watcher is shown n->logits. */
void network_offer(const struct network *n, struct draft_request *request, int32_t token,
                   float confidence);

float host_dot(const float *a, const float *b, size_t count);

/* A matrix that stays in its file, because it is read a row at a time. A zeroed one is closed. */
struct lookup {
    const struct source *source;
    float *row; /* This is the last row that was read. */
    uint8_t *buffer;
};

/* Checks that the matrix is finite, or does nothing if the source has no tensor. It is to be closed
 * even after a failure. */
int lookup_open(struct lookup *t, const struct source *source, struct pool *workers,
                struct trit_error *err);
int lookup_read(struct lookup *t, size_t row, struct trit_error *err);
void lookup_close(struct lookup *t);

#endif
