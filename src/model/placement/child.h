/* Asking a child process, so that a driver which crashes or hangs costs only the answer.
 *
 * The child is `PROGRAM --probe REQUEST`, where the request is a JSON object. It prints each
 * answer, another object, on a line that starts with CHILD_MARK, since drivers print lines of their
 * own. Its last answer is child_ending(). It ends as soon as its input does, so it never outlives
 * its parent. */
#ifndef TRIT_MODEL_PLACEMENT_CHILD_H
#define TRIT_MODEL_PLACEMENT_CHILD_H

#include "base/json.h"

#define CHILD_OPTION "--probe"
#define CHILD_MARK "trit-probe: "

/* A task passes its answers to this. `put` takes the answer over, which may be NULL for a failed
 * allocation. */
struct answer_sink {
    int (*put)(void *user, json_t *answer, struct trit_error *err);
    void *user;
};

/* Returns a sink that appends to the array. */
struct answer_sink answers_into(json_t *array);

/* Returns the last answer of a child, whose task has failed if `why` has a status. */
json_t *child_ending(const struct trit_error *why);

/* Appends the answers to an array, and the child's other lines to `others` unless that is NULL.
 * Those that came before a failure are kept. The failure is the task's own, or else TRIT_E_IO, as
 * in "it crashed (Segmentation fault)". A program that cannot be started is TRIT_E_ARGUMENT. */
int child_ask(json_t *answers, struct bytes *others, const char *program, const json_t *request,
              double seconds, struct trit_error *err);

#endif
