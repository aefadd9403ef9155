/* Notices a reply that has come to repeat itself, token for token.
 *
 * Sentences that come round again and again are a fault. Data often repeats by right, as in a row
 * of zeros or the base64 of a blank image, and is given far longer. docs/tool-calls.md has the
 * rule. */
#ifndef TRIT_ENGINE_SAMPLE_REPETITION_H
#define TRIT_ENGINE_SAMPLE_REPETITION_H

#include "base/bytes.h"

/* In tokens, but for the copies. */
enum {
    LOOP_PERIOD = 1024, /* the longest unit that is looked for */
    LOOP_COPIES = 4,
    LOOP_WORDS = 1024, /* the least length of a loop whose unit has words */
    LOOP_DATA = 8192,  /* and of any other */
};

/* Starts zeroed. */
struct repetition {
    /* A ring that runs backwards, stored twice so that it can be read in one piece: [newest + k] is
     * the id of the token k before the last, plus one. */
    uint32_t tokens[2 * LOOP_PERIOD];
    uint64_t letters[LOOP_PERIOD]; /* which each token has, in the same places */
    size_t newest;
    uint32_t runs[LOOP_PERIOD]; /* [k]: how many tokens on end equal the one k + 1 before them */
};

/* Whether the reply is a loop with this token, whose bytes are `text`. */
bool loop_add(struct repetition *l, int32_t token, struct span text);

#endif
