/* What the model remembers of one sequence: KV pages, taken as it grows, and a recurrent state. */
#ifndef TRIT_MODEL_SEQUENCE_H
#define TRIT_MODEL_SEQUENCE_H

#include "model/model.h"

/* A recurrent state, and the length at which it holds. */
struct snapshot {
    struct buffer *state;
    size_t length;
};

struct sequence {
    struct model *model;
    size_t length;
    struct buffer **pages;
    size_t n_pages;
    struct buffer *state; /* NULL if the model has no recurrent layer */
};

/* The sequence starts zeroed, and is freed even after a failure. */
int sequence_init(struct sequence *s, struct model *model, size_t capacity, struct trit_error *err);
void sequence_free(struct sequence *s);
size_t sequence_page_bytes(const struct sequence *s);

/* Takes pages for `count` more tokens, within the capacity, and describes them as the rows from
 * `row` of a batch. The caller adds `count` to the length once they have run. */
int sequence_extend(struct sequence *s, struct segment *out, size_t row, size_t count,
                    struct trit_error *err);

/* A snapshot starts zeroed, may be overwritten, and is of use while the tokens before it stand. */
int sequence_save(const struct sequence *s, struct snapshot *to, struct trit_error *err);
void sequence_free_snapshot(const struct sequence *s, struct snapshot *snapshot);

/* Shortens the sequence to at most `length`. KV can be cut anywhere, but a recurrent state goes
 * back to the snapshot if that is early enough, and otherwise to the start. */
void sequence_rewind(struct sequence *s, size_t length, const struct snapshot *snapshot);

/* Makes `s`, and its snapshot `to`, the first `from->length` tokens of another sequence of the same
 * model. After a failure `s` is empty. */
int sequence_copy(struct sequence *s, struct snapshot *to, const struct sequence *other,
                  const struct snapshot *from, struct trit_error *err);

#endif
