/* Runs a grammar over bytes.
 *
 * A frame is a place in one rule, and points to the place at which to go on when that rule is done.
 * Each way to read the text so far is one such frame. A byte turns a reading into none, one or
 * several, and only into readings that can be completed. */
#ifndef TRIT_TEXT_GRAMMAR_MACHINE_H
#define TRIT_TEXT_GRAMMAR_MACHINE_H

#include <assert.h>

#include "text/grammar/char_reader.h"
#include "text/grammar/rules.h"

/* A rule starts with zeros from `count` down. Frames are compared as bytes. */
struct frame {
    const struct rule *rule; /* NULL at the end of the text */
    uint32_t parent;         /* among the saved frames */
    uint8_t depth;           /* of the arrays and objects that are open */

    bool negative;
    uint16_t phase;
    uint32_t count;         /* of characters, items or required keys */
    uint32_t at, low, high; /* `at` bytes agree with the words from `low` to before `high` */
    uint32_t seen;          /* an object's last key, among the saved frames; 0 if none */
    uint16_t space;         /* the bytes of white space in this gap */
    uint16_t state;         /* of a string's automaton */
    struct char_reader letter;
    union {
        uint64_t whole; /* of a number */
        uint64_t hash;  /* of a key */
    };
    uint64_t fraction;
};
static_assert(sizeof(struct frame) == sizeof(void *) + 56, "a frame has padding");

struct frames {
    struct frame *items;
    size_t count, capacity;
};

/* Both lists are stacks, so to take bytes back is to restore two counts. */
struct machine {
    struct frames readings;
    size_t first;        /* the readings from here up are those of the text so far */
    struct frames saved; /* parents and keys; they never change */
    bool failed;         /* to allocate: readings were lost */
};

/* The machine starts zeroed. */
void machine_start(struct machine *m, const struct rule *start);
void machine_free(struct machine *m);
/* Stacks the readings that follow from the current ones, and returns whether there are any. Those
 * past GRAMMAR_MAX_READINGS are dropped, which only narrows what can follow. */
bool machine_advance(struct machine *m, uint8_t byte);
/* Adds a reading to the current ones, unless it is among them. */
void machine_emit(struct machine *m, const struct frame *f);
/* Whether the text may end with this reading. */
bool machine_may_end(const struct machine *m, const struct frame *f);

/* For the rules */

uint32_t machine_save(struct machine *m, const struct frame *f);
/* Ends the frame's rule. */
void machine_leave(struct machine *m, const struct frame *f);
/* Gives the byte to a value of the shape, after which `next` goes on. */
void machine_enter(struct machine *m, const struct frame *next, const struct shape *shape,
                   uint8_t byte);
/* Likewise, but waits for the value's first byte. */
void machine_await(struct machine *m, const struct frame *next, const struct shape *shape);
/* Keeps the words that go on with the byte, and returns whether there are any. */
bool frame_narrow(struct frame *f, const struct words *words, uint8_t byte);

static inline bool frame_has_room(const struct frame *f, unsigned height)
{
    return f->depth + height <= GRAMMAR_MAX_DEPTH;
}

/* A step emits what follows from the byte within the rule. A rule that no byte of its own closes
 * also says whether it is whole, so that the byte may belong to what follows it. */

void step_string(struct machine *m, struct frame f, uint8_t byte);
bool string_is_whole(const struct frame *f);
void step_number(struct machine *m, struct frame f, uint8_t byte);
bool number_is_whole(const struct frame *f);
void step_array(struct machine *m, struct frame f, uint8_t byte);
void step_object(struct machine *m, struct frame f, uint8_t byte);
void step_parameters(struct machine *m, struct frame f, uint8_t byte);
bool parameters_are_whole(const struct frame *f);

/* What a frame between two characters of free text asks of those that follow. */
struct text_room {
    uint32_t characters;
    const struct automaton *automaton; /* NULL if any will do */
    uint16_t state;
};

bool string_room(const struct frame *f, struct text_room *out);
bool key_room(const struct frame *f, struct text_room *out);

#endif
