/* What an array or object remembers of its members, so that none comes twice.
 *
 * Each earlier member is a saved frame. It has the number of members so far in `count` and the one
 * before in `seen`. It also has a key's hash or, if it is compared by its text, the start and end
 * of that in `low` and `high`. */
#ifndef TRIT_TEXT_GRAMMAR_MEMBERS_H
#define TRIT_TEXT_GRAMMAR_MEMBERS_H

#include "text/grammar/readings.h"

static inline uint32_t members_seen(const struct machine *m, const struct frame *f)
{
    return m->saved.items[f->seen].count;
}

void remember_key(struct machine *m, struct frame *f, uint64_t hash);
bool key_was_seen(const struct machine *m, const struct frame *f, uint64_t hash);

/* Starts a member that is compared by its text, with the byte that is being stepped. */
void member_start(const struct machine *m, struct frame *f);
/* Whether that member may yet equal an earlier one, or a listed key. */
bool member_is_undecided(struct machine *m, const struct frame *f);
/* Ends it before the byte that is being stepped. Returns false if it is a repeat. */
bool member_end(struct machine *m, struct frame *f);

#endif
