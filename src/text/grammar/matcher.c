/* Follows an answer token by token, and masks the vocabulary.
 *
 * Each reading is run by itself, in the mask as when a token is accepted, so that the two agree
 * even where readings past the limit are dropped. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/grammar/machine.h"
#include "text/grammar/token_groups.h"

enum { MAX_SIEVES = 16 };

struct readings {
    struct frame items[GRAMMAR_MAX_READINGS];
    size_t count;
};

struct matcher {
    const struct token_index *index;
    struct machine machine; /* between calls, only its saved frames matter */
    size_t n_saved;         /* those that the text so far refers to */
    struct readings now;

    uint8_t *allowed;
    bool mask_is_current;
    float *filtered;
    struct token_groups sieves[MAX_SIEVES];
    size_t sieves_built;
};

int matcher_new(struct matcher **out, const struct grammar *grammar,
                const struct token_index *index, struct trit_error *err)
{
    struct matcher *m = calloc(1, sizeof *m);
    if (!m)
        return fail_nomem(err);
    m->index = index;
    m->allowed = malloc(index->n_padded);
    m->filtered = calloc(index->n_padded, sizeof *m->filtered);
    machine_start(&m->machine, grammar->start);
    if (!m->allowed || !m->filtered || m->machine.failed) {
        matcher_free(m);
        return fail_nomem(err);
    }
    m->now.items[m->now.count++] = m->machine.readings.items[0];
    m->n_saved = m->machine.saved.count;
    *out = m;
    return 0;
}

void matcher_free(struct matcher *m)
{
    if (!m)
        return;
    machine_free(&m->machine);
    for (size_t i = 0; i < MAX_SIEVES; i++)
        token_groups_free(&m->sieves[i]);
    free(m->allowed);
    free(m->filtered);
    free(m);
}

/* Text */

/* Makes `f` the machine's one reading, above the first `kept`. */
static void restart(struct machine *machine, size_t kept, const struct frame *f)
{
    machine->first = machine->readings.count = kept;
    machine_emit(machine, f);
}

/* Adds the readings that follow from `f` to the first `kept`, and returns how many there are. */
static size_t run_reading(struct machine *machine, size_t kept, const struct frame *f,
                          struct span text)
{
    size_t n_saved = machine->saved.count;
    restart(machine, kept, f);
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
static size_t run_text(struct matcher *m, struct span text)
{
    size_t count = 0;
    m->machine.saved.count = m->n_saved;
    for (size_t i = 0; i < m->now.count; i++)
        count = run_reading(&m->machine, count, &m->now.items[i], text);
    return count;
}

bool matcher_allows_text(struct matcher *m, struct span text)
{
    return run_text(m, text);
}

int matcher_accept_text(struct matcher *m, struct span text, struct trit_error *err)
{
    size_t count = run_text(m, text), size = count * sizeof(struct frame);
    if (m->machine.failed)
        return fail_nomem(err);
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "the text does not fit the required format");
    if (count != m->now.count || memcmp(m->now.items, m->machine.readings.items, size) != 0)
        m->mask_is_current = false;
    memcpy(m->now.items, m->machine.readings.items, size);
    m->now.count = count;
    m->n_saved = m->machine.saved.count;
    return 0;
}

bool matcher_may_end(const struct matcher *m)
{
    for (size_t i = 0; i < m->now.count; i++)
        if (machine_may_end(&m->machine, &m->now.items[i]))
            return true;
    return false;
}

bool matcher_must_end(struct matcher *m)
{
    if (!matcher_may_end(m))
        return false;
    for (int byte = 0; byte < 256; byte++)
        if (matcher_allows_text(m, (struct span){&(char){(char)byte}, 1}))
            return false;
    return true;
}

/* Tokens */

bool matcher_allows(struct matcher *m, int32_t token)
{
    if (tokenizer_is_stop(m->index->tokenizer, token))
        return matcher_may_end(m);
    struct span text = token_index_text(m->index, token);
    return text.size && matcher_allows_text(m, text);
}

int matcher_accept(struct matcher *m, int32_t token, struct trit_error *err)
{
    struct span text = token_index_text(m->index, token);
    if (!text.size && !matcher_allows(m, token))
        return fail(err, TRIT_E_ARGUMENT, "token %d does not fit the required format", token);
    return matcher_accept_text(m, text, err);
}

/* The mask */

/* Runs the machine down the trie, past every branch that leaves it no reading. */
static void allow_by_machine(struct matcher *m, const struct trie *trie, const struct frame *f)
{
    struct machine *machine = &m->machine;
    struct level {
        size_t first, n_readings, n_saved;
    } levels[TOKEN_MAX_SIZE + 1];
    restart(machine, 0, f);
    levels[0] = (struct level){0, machine->readings.count, m->n_saved};
    for (size_t i = 0; i < trie->count;) {
        struct trie_node node = trie->nodes[i++];
        struct level *level = &levels[node.depth];
        machine->first = level->first;
        machine->readings.count = level->n_readings;
        machine->saved.count = level->n_saved;
        if (machine_advance(machine, node.byte)) {
            level[1] =
                (struct level){machine->first, machine->readings.count, machine->saved.count};
            m->allowed[node.token] = 1;
        } else {
            i = node.after;
        }
    }
}

static struct token_groups *find_token_groups(struct matcher *m, const struct automaton *automaton)
{
    for (size_t i = 0; i < MAX_SIEVES; i++)
        if (m->sieves[i].automaton == automaton)
            return &m->sieves[i];
    struct token_groups *oldest = &m->sieves[m->sieves_built++ % MAX_SIEVES];
    return token_groups_build(oldest, m->index, automaton) ? oldest : NULL;
}

static void allow_by_automaton(struct matcher *m, struct text_room room)
{
    struct token_groups *token_groups = find_token_groups(m, room.automaton);
    if (token_groups)
        token_groups_allow(token_groups, room.state, room.characters, m->allowed);
    else
        m->machine.failed = true;
}

static void allow_by_length(uint8_t *restrict allowed, const uint8_t *restrict lengths,
                            size_t n_padded, uint8_t longest)
{
    for (size_t block = 0; block < n_padded; block += MASK_BLOCK)
        for (size_t i = 0; i < MASK_BLOCK; i++)
            allowed[block + i] |= lengths[block + i] <= longest;
}

static void allow_after(struct matcher *m, const struct frame *f)
{
    const struct token_index *index = m->index;
    struct text_room room;
    if (!f->rule)
        return;
    allow_by_machine(m, &index->other, f);
    if (!string_room(f, &room) && !key_room(f, &room))
        allow_by_machine(m, &index->plain, f);
    else if (room.automaton)
        allow_by_automaton(m, room);
    else
        allow_by_length(m->allowed, index->lengths, index->n_padded,
                        (uint8_t)min_size(room.characters, TOKEN_MAX_SIZE));
}

int matcher_mask(struct matcher *m, const uint8_t **allowed, struct trit_error *err)
{
    const struct token_index *index = m->index;
    if (!m->mask_is_current) {
        memset(m->allowed, 0, index->n_padded);
        for (size_t i = 0; i < m->now.count; i++)
            allow_after(m, &m->now.items[i]);
        for (size_t i = 0; i < index->stops.count; i++)
            m->allowed[index->stops.ids[i]] = matcher_may_end(m);
        m->mask_is_current = true;
    }
    *allowed = m->allowed;
    return m->machine.failed ? fail_nomem(err) : 0;
}

/* Without a branch, so that it compiles to vector instructions. */
static inline float keep_if(float logit, uint8_t allowed)
{
    union {
        float value;
        uint32_t bits;
    } kept = {logit}, dropped = {-INFINITY};
    uint32_t mask = -(uint32_t)allowed;
    kept.bits = (kept.bits & mask) | (dropped.bits & ~mask);
    return kept.value;
}

static void apply_mask(float *restrict out, const float *restrict logits,
                       const uint8_t *restrict allowed, size_t count)
{
    size_t at = 0;
    for (; at + MASK_BLOCK <= count; at += MASK_BLOCK)
        for (size_t i = 0; i < MASK_BLOCK; i++)
            out[at + i] = keep_if(logits[at + i], allowed[at + i]);
    for (; at < count; at++)
        out[at] = keep_if(logits[at], allowed[at]);
}

int matcher_filter(struct matcher *m, const float *logits, float **filtered, struct trit_error *err)
{
    const uint8_t *allowed;
    int rc = matcher_mask(m, &allowed, err);
    if (rc)
        return rc;
    apply_mask(m->filtered, logits, allowed, m->index->n_tokens);
    *filtered = m->filtered;
    return 0;
}
