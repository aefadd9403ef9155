/* Notices a reply that has come to repeat itself, token for token.
 *
 * Sentences that come round again and again are a fault. Data often has good reason to repeat, as
 * in a row of zeros or the base64 of a blank image, and is given far longer. docs/tool-calls.md has
 * the rule. */
#ifndef TRIT_ENGINE_SAMPLE_REPETITION_H
#define TRIT_ENGINE_SAMPLE_REPETITION_H

#include "base/bytes.h"

/* These count tokens, except for the copies. */
enum {
    LOOP_PERIOD = 1024, /* No longer unit is looked for. */
    LOOP_COPIES = 4,
    LOOP_WORDS = 1024, /* A loop whose unit has words is at least this long. */
    LOOP_DATA = 8192,  /* Any other loop is at least this long. */
};

/* It starts zeroed. */
struct repetition {
    /* This ring runs backwards, and is stored twice so that it can be read in one piece:
     * [newest + k] is the id of the token k before the last, plus one. */
    uint32_t tokens[2 * LOOP_PERIOD];
    uint64_t letters[LOOP_PERIOD]; /* Each is the set of letters of the token in that place. */
    size_t newest;
    uint32_t runs[LOOP_PERIOD]; /* The last [k] tokens each equal the one k + 1 before them. */
};

/* Adds a token, whose bytes are `text`, and tells whether the reply has become a loop. */
bool repetition_add(struct repetition *l, int32_t token, struct span text);

#endif
