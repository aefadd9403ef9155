/* Each reading is run by itself, in the mask as when a token is accepted, so that the two agree
 * even where readings past the limit are dropped. */
#include "text/grammar/rule_matcher.h"

#include <stdlib.h>
#include <string.h>

#include "text/grammar/machine.h"
#include "text/grammar/token_groups.h"

/* The groups of the latest patterns are kept, within this many bytes for each token. */
enum { MAX_GROUPINGS = 16, GROUPING_BYTES = 24 };
enum { USUAL_STACK_BYTES = 512 << 10 };

struct readings {
    struct frame items[GRAMMAR_MAX_READINGS];
    size_t count;
};

struct rule_matcher {
    const struct rule *start;
    const struct token_index *index;
    struct machine machine;    /* Between calls, only its saved frames and its text matter. */
    size_t n_saved, text_size; /* These are the parts of them that belong to the text so far. */
    struct readings now;

    uint8_t *candidates;                          /* This is scratch, with a byte for each token. */
    struct token_groups groupings[MAX_GROUPINGS]; /* They form a ring. */
    size_t groupings_built;
};

size_t rule_matcher_bytes(const struct grammar *g, size_t n_tokens)
{
    size_t groupings = GROUPING_BYTES * n_tokens + token_groups_usual_bytes(n_tokens);
    return sizeof(struct rule_matcher) + USUAL_STACK_BYTES + n_tokens +
           (g->has_patterns ? groupings : 0);
}

int rule_matcher_new(struct rule_matcher **out, const struct rule *start,
                     const struct token_index *index, struct trit_error *err)
{
    struct rule_matcher *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->start = start;
    m->index = index;
    m->candidates = malloc(index->n_padded);
    machine_save(&m->machine, &(struct frame){0});
    if (!m->candidates || m->machine.failed) {
        rule_matcher_free(m);
        return fail_nomem(err);
    }
    rule_matcher_restart(m);
    *out = m;
    return 0;
}

void rule_matcher_free(struct rule_matcher *m)
{
    if (!m)
        return;
    machine_free(&m->machine);
    for (size_t i = 0; i < MAX_GROUPINGS; i++)
        token_groups_free(&m->groupings[i]);
    free(m->candidates);
    free(m);
}

/* Saved frame 0 stands for the end of the text, and for no earlier member. */
void rule_matcher_restart(struct rule_matcher *m)
{
    m->now.items[0] = (struct frame){.rule = m->start};
    m->now.count = 1;
    m->n_saved = 1;
    m->text_size = 0;
}

int rule_matcher_status(const struct rule_matcher *m, struct trit_error *err)
{
    return m->machine.failed ? fail_nomem(err) : 0;
}

/* Text */

/* Makes `f` the machine's one reading of the text so far, above the first `kept`. */
static void resume(struct rule_matcher *m, size_t kept, const struct frame *f)
{
    struct machine_mark mark = {kept, kept, m->machine.saved.count, m->text_size};
    machine_rewind(&m->machine, mark);
    m->machine.distinct.rule = NULL;
    machine_emit(&m->machine, f);
}

/* Adds the readings that follow from `f` to the first `kept`, and returns how many there are. */
static size_t run_reading(struct rule_matcher *m, size_t kept, const struct frame *f,
                          struct span text)
{
    struct machine *machine = &m->machine;
    size_t n_saved = machine->saved.count;
    resume(m, kept, f);
    for (size_t i = 0; i < text.size; i++) {
        if (!machine_advance(machine, (uint8_t)text.data[i])) {
            machine->saved.count = n_saved;
            return kept;
        }
    }
    size_t first = machine->first, end = machine->readings.count;
    machine->first = 0;
    machine->readings.count = kept;
    for (size_t i = first; i < end; i++) {
        struct frame reading = machine->readings.items[i];
        machine_emit(machine, &reading);
    }
    return machine->readings.count;
}

/* Leaves the readings after the text at the bottom of the machine's stack, and counts them. */
static size_t run_text(struct rule_matcher *m, struct span text)
{
    size_t count = 0;
    m->machine.saved.count = m->n_saved;
    for (size_t i = 0; i < m->now.count; i++)
        count = run_reading(m, count, &m->now.items[i], text);
    return count;
}

bool rule_matcher_allows(struct rule_matcher *m, struct span text)
{
    return run_text(m, text);
}

bool rule_matcher_accept(struct rule_matcher *m, struct span text)
{
    size_t count = run_text(m, text), size = count * sizeof(struct frame);
    if (m->machine.failed)
        return true;
    assert(count);
    bool changed =
        count != m->now.count || memcmp(m->now.items, m->machine.readings.items, size) != 0;
    memcpy(m->now.items, m->machine.readings.items, size);
    m->now.count = count;
    m->n_saved = m->machine.saved.count;
    if (text.size) /* A reading that failed may have written other bytes there. */
        memcpy(m->machine.text + m->text_size, text.data, text.size);
    m->text_size += text.size;
    for (size_t i = 0; i < count; i++)
        changed |= m->now.items[i].compared;
    return changed;
}

bool rule_matcher_may_end(const struct rule_matcher *m)
{
    for (size_t i = 0; i < m->now.count; i++)
        if (machine_may_end(&m->machine, &m->now.items[i]))
            return true;
    return false;
}

/* The mask */

static void start_walk(struct rule_matcher *m, const struct frame *f, struct machine_mark *marks)
{
    m->machine.saved.count = m->n_saved;
    resume(m, 0, f);
    marks[0] = machine_mark(&m->machine);
}

/* Takes the machine to a node of a trie. `marks` holds its state before each byte on the way. */
static inline bool walk_to(struct machine *machine, struct machine_mark *marks,
                           struct trie_node node)
{
    machine_rewind(machine, marks[node.depth]);
    if (!machine_advance(machine, node.byte))
        return false;
    marks[node.depth + 1] = machine_mark(machine);
    return true;
}

/* Runs the machine down the trie, past every branch that leaves it no reading. */
static void allow_by_machine(struct rule_matcher *m, const struct trie *trie, const struct frame *f,
                             uint8_t *allowed)
{
    struct machine_mark marks[TOKEN_MAX_SIZE + 1];
    start_walk(m, f, marks);
    for (size_t i = 0; i < trie->count;) {
        struct trie_node node = trie->nodes[i++];
        if (walk_to(&m->machine, marks, node))
            allowed[node.token] = 1;
        else
            i = node.after;
    }
}

/* Takes out the plain tokens after which a string could only repeat an earlier member. Only the
 * branches that still follow such a member need to be walked. */
static void forbid_repeats(struct rule_matcher *m, const struct frame *f, uint8_t *allowed)
{
    const struct trie *trie = &m->index->plain;
    struct machine *machine = &m->machine;
    struct machine_mark marks[TOKEN_MAX_SIZE + 1];
    start_walk(m, f, marks);
    for (size_t i = 0; i < trie->count;) {
        struct trie_node node = trie->nodes[i];
        if (!walk_to(machine, marks, node))
            while (i < node.after)
                allowed[trie->nodes[i++].token] = 0;
        else if (machine_may_repeat(machine, &machine->readings.items[machine->first]))
            i++;
        else
            i = node.after;
    }
}

static struct token_groups *find_groups(struct rule_matcher *m, const struct automaton *automaton)
{
    size_t bytes = 0;
    for (size_t i = 0; i < MAX_GROUPINGS; i++) {
        if (m->groupings[i].automaton == automaton)
            return &m->groupings[i];
        bytes += token_groups_bytes(&m->groupings[i]);
    }
    for (size_t i = m->groupings_built; bytes > GROUPING_BYTES * m->index->n_tokens; i++) {
        bytes -= token_groups_bytes(&m->groupings[i % MAX_GROUPINGS]);
        token_groups_free(&m->groupings[i % MAX_GROUPINGS]);
    }
    struct token_groups *oldest = &m->groupings[m->groupings_built++ % MAX_GROUPINGS];
    return token_groups_build(oldest, m->index, automaton) ? oldest : NULL;
}

static void allow_by_length(uint8_t *restrict allowed, const uint8_t *restrict lengths,
                            size_t n_padded, uint8_t longest)
{
    for (size_t block = 0; block < n_padded; block += MASK_BLOCK)
        for (size_t i = 0; i < MASK_BLOCK; i++)
            allowed[block + i] |= lengths[block + i] <= longest;
}

static void allow_in_text(struct rule_matcher *m, struct text_room room, uint8_t *allowed)
{
    const struct token_index *index = m->index;
    if (!room.automaton) {
        allow_by_length(allowed, index->lengths, index->n_padded,
                        (uint8_t)min_size(room.characters, TOKEN_MAX_SIZE));
        return;
    }
    struct token_groups *groups = find_groups(m, room.automaton);
    if (groups)
        token_groups_allow(groups, room.state, room.characters, allowed);
    else
        m->machine.failed = true;
}

static void allow_after(struct rule_matcher *m, const struct frame *f, uint8_t *allowed)
{
    const struct token_index *index = m->index;
    struct text_room room;
    allow_by_machine(m, &index->other, f, allowed);
    resume(m, 0, f);
    if (!string_room(f, &room) && !key_room(f, &room)) {
        allow_by_machine(m, &index->plain, f, allowed);
    } else if (!machine_may_repeat(&m->machine, f)) {
        allow_in_text(m, room, allowed);
    } else {
        memset(m->candidates, 0, index->n_padded);
        allow_in_text(m, room, m->candidates);
        forbid_repeats(m, f, m->candidates);
        for (size_t i = 0; i < index->n_padded; i++)
            allowed[i] |= m->candidates[i];
    }
}

void rule_matcher_allow_tokens(struct rule_matcher *m, uint8_t *allowed)
{
    for (size_t i = 0; i < m->now.count; i++)
        if (m->now.items[i].rule)
            allow_after(m, &m->now.items[i], allowed);
}
