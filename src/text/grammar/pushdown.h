/* Runs a GBNF grammar over bytes.
 *
 * A thread is a state, and the thread at which to go on when that state's rule ends. The text so
 * far has led to a set of threads. Equal threads and equal sets are stored once, and each set
 * remembers where each byte led, so a mask is mostly look-ups in a table. The store has a fixed
 * size. When it fills, all but the present set is forgotten. */
#ifndef TRIT_TEXT_GRAMMAR_PUSHDOWN_H
#define TRIT_TEXT_GRAMMAR_PUSHDOWN_H

#include "text/grammar/gbnf.h"
#include "text/grammar/index.h"

struct pushdown;

size_t pushdown_bytes(const struct gbnf *gbnf);
int pushdown_new(struct pushdown **out, const struct gbnf *gbnf, struct trit_error *err);
void pushdown_free(struct pushdown *p);

bool pushdown_allows(struct pushdown *p, struct span text);
/* Moves past a text that is allowed, and returns whether that changed what may follow. */
bool pushdown_accept(struct pushdown *p, struct span text);
bool pushdown_may_end(const struct pushdown *p);
/* Sets allowed[token] for each token of the trie that may come next. */
void pushdown_allow_tokens(struct pushdown *p, const struct trie *trie, uint8_t *allowed);
/* TRIT_E_ARGUMENT if one of the calls above met more threads than the store holds. Their results
 * then mean nothing. */
int pushdown_status(const struct pushdown *p, struct trit_error *err);

#endif
