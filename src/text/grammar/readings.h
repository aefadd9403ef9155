/* The memory of the machine that runs a grammar over bytes (machine.h).
 *
 * A frame is a place in one rule, and points to the place at which to go on when that rule is done.
 * Each way to read the text so far is one such frame, and is called a reading. */
#ifndef TRIT_TEXT_GRAMMAR_READINGS_H
#define TRIT_TEXT_GRAMMAR_READINGS_H

#include <assert.h>

#include "text/grammar/char_reader.h"
#include "text/grammar/rules.h"

/* A rule starts with zeros from `negative` down. Frames are compared as bytes. */
struct frame {
    const struct rule *rule; /* NULL at the end of the text */
    uint32_t parent;         /* This is an index among the saved frames. */
    uint8_t depth;           /* This many arrays and objects are open. */
    bool compared;           /* This or a parent is an array or object whose members must differ. */

    bool negative;
    uint8_t phase;
    uint32_t count; /* It counts characters, items or required keys. */
    /* `at` bytes agree with the words from `low` to before `high`. While a member that must differ
     * from others is read, `low` is instead where its text starts. */
    uint32_t at, low, high;
    /* This saved frame is the last member to differ from. It is 0 if there is none. */
    uint32_t seen;
    uint16_t space; /* The present gap has this many bytes of white space. */
    uint16_t state; /* A string's automaton is in this state. */
    struct char_reader reader;
    union {
        uint64_t whole; /* This is a number's whole part. */
        uint64_t hash;  /* This is a key's hash. */
    };
    uint64_t fraction;
};
static_assert(sizeof(struct frame) == sizeof(void *) + 56, "a frame has padding");

struct frames {
    struct frame *items;
    size_t count, capacity;
};

/* A member that is known to differ from all before it, as long as the first `text_size` bytes of
 * the text stand. Knowing it spares a mask from comparing the member again for each token. */
struct distinct_member {
    const struct rule *rule; /* This is its array's or object's, or NULL if none is known. */
    size_t start, text_size;
};

/* It starts zeroed. All its lists are stacks, so to take bytes back is to restore their sizes. */
struct machine {
    struct frames readings;
    size_t first;        /* The readings from here up are those of the text so far. */
    struct frames saved; /* These are parents and earlier members, and never change. */
    char *text;
    size_t text_size, text_capacity;
    struct distinct_member distinct;
    size_t search_depth, search_steps; /* See machine.c. */
    bool failed;                       /* An allocation failed, so readings were lost. */
};

struct machine_mark {
    size_t first, n_readings, n_saved, text_size;
};

static inline struct machine_mark machine_mark(const struct machine *m)
{
    return (struct machine_mark){m->first, m->readings.count, m->saved.count, m->text_size};
}

static inline void machine_rewind(struct machine *m, struct machine_mark mark)
{
    m->first = mark.first;
    m->readings.count = mark.n_readings;
    m->saved.count = mark.n_saved;
    m->text_size = mark.text_size;
    if (m->text_size < m->distinct.text_size)
        m->distinct.rule = NULL;
}

void machine_free(struct machine *m);
/* Returns false if memory ran out. */
bool machine_grow_text(struct machine *m);

/* Adds a reading to the current ones, unless it is among them. Those past GRAMMAR_MAX_READINGS are
 * dropped, which only narrows what can follow. */
void machine_emit(struct machine *m, const struct frame *f);
uint32_t machine_save(struct machine *m, const struct frame *f);
/* Ends the frame's rule. */
void machine_leave(struct machine *m, const struct frame *f);

/* Keeps the words that go on with the byte, and returns whether there are any. */
bool frame_narrow(struct frame *f, const struct words *words, uint8_t byte);

static inline bool frame_has_room(const struct frame *f, unsigned height)
{
    return f->depth + height <= GRAMMAR_MAX_DEPTH;
}

/* What a frame between two characters of free text asks of those that follow. */
struct text_room {
    uint32_t characters;
    const struct automaton *automaton; /* NULL if any will do */
    uint16_t state;
};

#endif
