/* What the model remembers of a run of tokens: KV pages, a recurrent state, and a drafter's memory.
 *
 * A sequence is a value. A fork shares all of its memory, and whichever side then writes takes a
 * copy of the pages that it touches. A zeroed sequence is empty.
 *
 * These invariants are asserted wherever a sequence is forked or run:
 *   - There is a KV page for every position below `length`, and draft_start is at most `length`.
 *   - A pass writes only pages that the sequence alone holds, and a state that it alone holds
 *     unless the rows are tentative.
 */
#ifndef TRIT_MODEL_SEQUENCE_H
#define TRIT_MODEL_SEQUENCE_H

#include "model/drafter.h"

struct sequence {
    size_t length;
    struct page_table kv;
    struct page
        *state; /* It is at `length`; a dense model, an empty sequence and a cut fork have none. */

    struct page_table draft;
    struct page_table near; /* These are for the drafter's layers with a shorter window. */
    struct page *carry;
    size_t draft_start; /* The drafter has seen the positions from here to `length`, */
    size_t near_start;  /* and `near` holds those from here. */
    size_t carry_start; /* struct draft_memory explains this. */
};

void sequence_free(struct model *m, struct sequence *s);

/* Replaces `to` with the first `length` tokens of `from`. KV can be cut anywhere, but a recurrent
 * state cannot: a shorter fork has none. After a failure `to` is empty. */
int sequence_fork(struct model *m, struct sequence *to, const struct sequence *from, size_t length,
                  struct trit_error *err);
/* Whether more tokens can follow, which takes a state if the model is recurrent. */
bool sequence_can_resume(const struct model *m, const struct sequence *s);
/* Calls page_mark for each page of the sequence. */
void sequence_mark(struct model *m, const struct sequence *s, bool mark);

/* Returns the sequence's part of the memory that sequences outside a cache hold between them. */
uint64_t sequence_share(const struct sequence *s);

/* Makes room for the model to run `count` more tokens, and says first what that would take. */
uint64_t sequence_reserve_cost(const struct model *m, const struct sequence *s, size_t count);
int sequence_reserve(struct model *m, struct sequence *s, size_t count, struct trit_error *err);
/* Describes them as the rows from `row` of a batch. The caller adds to the length once they ran. */
struct segment sequence_segment(const struct sequence *s, size_t row, size_t count);

/* Makes a log, which starts as NULL, ready for a tentative segment, and says first what that would
 * take. It stays NULL if the model has no recurrent layer. page_drop frees it. */
size_t sequence_log_cost(const struct model *m, const struct page *log);
bool sequence_log_reserve(struct model *m, struct page **log);
/* Adds the first `count` rows of a tentative segment to the sequence, with the bits that they would
 * have had without the rest, and uses the log up. If memory runs out, it changes nothing. */
bool sequence_commit(struct model *m, struct sequence *s, const struct page *log, size_t count);

/* These do for a drafter's memory what the calls above do for the model's. Reserving also lets go
 * of what has left its window. */
uint64_t sequence_draft_cost(const struct sequence *s, const struct drafter *d, size_t count);
int sequence_draft_reserve(struct model *m, struct sequence *s, const struct drafter *d,
                           size_t count, struct trit_error *err);
struct draft_memory sequence_draft_memory(struct sequence *s, size_t row, size_t count);
/* The drafter's memory starts again at `start`. */
void sequence_draft_restart(struct model *m, struct sequence *s, size_t start);

#endif
