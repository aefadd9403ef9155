#include "text/grammar/pushdown.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The store is an array of words, and a record is known by the index of its first. That word holds
 * the size of the record's key, and whether it is a set. A thread goes on with its mark and its
 * key, which is its state and its parent. A set goes on with the next set for each class of bytes,
 * and then its key, which is its threads in rising order. */
enum { MARK = 1, STATE, PARENT, THREAD_WORDS };
/* These indexes stand for no record. NONE is also a next set that is not known yet. */
enum { NONE, DEAD, FIRST_RECORD = THREAD_WORDS };
enum { MIN_WORDS = 1 << 20, WORDS_PER_STATE = 32, MAX_STEPS = 8 << 20 };

struct pushdown {
    const struct gbnf *gbnf;
    uint32_t *words;
    size_t capacity, used;
    uint32_t *table; /* It has capacity / 2 slots, so it is at most half full. */
    uint32_t now;

    /* These threads are being gathered. Their mark equals `round`. */
    uint32_t *gathered;
    size_t n_gathered;
    uint32_t round;

    size_t steps; /* The present call has taken this many. */
    bool full, failed;
};

/* The store */

static size_t key_offset(const struct pushdown *p, bool is_set)
{
    return is_set ? 1 + p->gbnf->n_classes : STATE;
}

static const uint32_t *threads_of(const struct pushdown *p, uint32_t set, size_t *count)
{
    *count = p->words[set] >> 1;
    return &p->words[set + key_offset(p, true)];
}

/* Returns the record with this key, which it adds if need be, or NONE if the store is full. */
static uint32_t find_record(struct pushdown *p, const uint32_t *key, size_t count, bool is_set)
{
    uint32_t head = (uint32_t)count << 1 | is_set;
    uint64_t hash = head;
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ key[i]) * UINT64_C(0x9e3779b97f4a7c15);
    size_t mask = p->capacity / 2 - 1, slot = hash >> 32 & mask, offset = key_offset(p, is_set);
    for (uint32_t id; (id = p->table[slot]); slot = (slot + 1) & mask, p->steps++)
        if (p->words[id] == head && !memcmp(&p->words[id + offset], key, count * sizeof *key))
            return id;

    size_t size = max_size(offset + count, THREAD_WORDS);
    p->full |= size > p->capacity - p->used;
    if (p->full)
        return NONE;
    uint32_t *record = memset(&p->words[p->used], 0, offset * sizeof *record);
    record[0] = head;
    memcpy(record + offset, key, count * sizeof *key);
    p->table[slot] = (uint32_t)p->used;
    p->used += size;
    return p->table[slot];
}

static uint32_t find_thread(struct pushdown *p, uint32_t state, uint32_t parent)
{
    return find_record(p, (uint32_t[]){state, parent}, 2, false);
}

static int by_number(const void *a, const void *b)
{
    uint32_t x = *(const uint32_t *)a, y = *(const uint32_t *)b;
    return (x > y) - (x < y);
}

/* Gathering threads */

static void gather_anew(struct pushdown *p)
{
    p->round++;
    p->n_gathered = 0;
}

static void gather(struct pushdown *p, uint32_t thread)
{
    p->full |= (p->steps += 4) > MAX_STEPS;
    if (thread && p->words[thread + MARK] != p->round) {
        p->words[thread + MARK] = p->round;
        p->gathered[p->n_gathered++] = thread;
    }
}

/* Gathers what follows from the thread without a byte. Returns true if it rests where it is. */
static bool expand(struct pushdown *p, uint32_t thread)
{
    const struct gbnf_state *states = p->gbnf->states, *s = &states[p->words[thread + STATE]];
    uint32_t parent = p->words[thread + PARENT];
    switch (s->kind) {
    case NFA_SPLIT:
        gather(p, find_thread(p, s->next, parent));
        gather(p, find_thread(p, s->other, parent));
        return false;
    case NFA_CALL:
        /* A call that ends its rule adds no level, so right recursion takes no room. */
        if (states[s->next].kind != NFA_MATCH)
            parent = find_thread(p, s->next, parent);
        gather(p, find_thread(p, s->other, parent));
        return false;
    case NFA_MATCH:
        gather(p, parent);
        return !parent;
    default:
        return true;
    }
}

/* Makes a set of the threads at which the gathered ones come to rest. */
static uint32_t finish_set(struct pushdown *p)
{
    size_t kept = 0;
    for (size_t i = 0; i < p->n_gathered && !p->full; i++)
        if (expand(p, p->gathered[i]))
            p->gathered[kept++] = p->gathered[i];
    if (!kept || p->full)
        return DEAD;
    qsort(p->gathered, kept, sizeof *p->gathered, by_number);
    uint32_t set = find_record(p, p->gathered, kept, true);
    return set ? set : DEAD;
}

static uint32_t work_out_next(struct pushdown *p, uint32_t set, uint8_t byte)
{
    size_t count;
    const uint32_t *threads = threads_of(p, set, &count);
    gather_anew(p);
    p->full |= (p->steps += count) > MAX_STEPS;
    for (size_t i = 0; i < count && !p->full; i++) {
        const struct gbnf_state *s = &p->gbnf->states[p->words[threads[i] + STATE]];
        if (s->kind == NFA_SET && p->gbnf->sets[s->other][byte / 8] >> byte % 8 & 1)
            gather(p, find_thread(p, s->next, p->words[threads[i] + PARENT]));
    }
    return finish_set(p);
}

static inline uint32_t next_set(struct pushdown *p, uint32_t set, uint8_t byte)
{
    uint32_t *next = &p->words[set + 1 + p->gbnf->classes[byte]];
    if (*next == NONE)
        *next = work_out_next(p, set, byte);
    return *next;
}

/* Forgetting */

/* The index that a gathered thread has once the gathered ones are packed in rising order. */
static uint32_t packed_index(const struct pushdown *p, uint32_t thread)
{
    const uint32_t *found = bsearch(&thread, p->gathered, p->n_gathered, sizeof thread, by_number);
    return found ? FIRST_RECORD + THREAD_WORDS * (uint32_t)(found - p->gathered) : NONE;
}

/* Empties the store, but for the present set. No record moves up, so this is done in place. */
static void compact(struct pushdown *p)
{
    size_t count;
    uint32_t *threads = (uint32_t *)threads_of(p, p->now, &count);
    gather_anew(p);
    for (size_t i = 0; i < count; i++)
        gather(p, threads[i]);
    for (size_t i = 0; i < p->n_gathered; i++)
        gather(p, p->words[p->gathered[i] + PARENT]);
    qsort(p->gathered, p->n_gathered, sizeof *p->gathered, by_number);
    for (size_t i = 0; i < count; i++)
        threads[i] = packed_index(p, threads[i]);

    memset(p->table, 0, p->capacity / 2 * sizeof *p->table);
    p->used = FIRST_RECORD;
    p->full = false;
    for (size_t i = 0; i < p->n_gathered; i++) {
        const uint32_t *old = &p->words[p->gathered[i]];
        find_thread(p, old[STATE], packed_index(p, old[PARENT]));
    }
    /* The set is younger than its threads, so they have not been written over it. */
    memcpy(p->gathered, threads, count * sizeof *threads);
    p->now = find_record(p, p->gathered, count, true);
    assert(p->now);
    p->round = 0;
    p->steps = 0;
}

/* Tells a call whether to make an attempt: its first, or a second after the store filled up. */
static bool may_try(struct pushdown *p, int attempt)
{
    p->steps = 0;
    p->failed |= attempt > 1 && p->full;
    if (p->failed || (attempt && !p->full))
        return false;
    if (attempt)
        compact(p);
    return true;
}

/* The whole */

static size_t capacity_for(const struct gbnf *gbnf)
{
    size_t capacity = MIN_WORDS;
    while (capacity < WORDS_PER_STATE * gbnf->n_states)
        capacity *= 2;
    return capacity;
}

size_t pushdown_bytes(const struct gbnf *gbnf)
{
    size_t capacity = capacity_for(gbnf);
    return sizeof(struct pushdown) +
           (capacity + capacity / 2 + capacity / THREAD_WORDS) * sizeof(uint32_t);
}

static int start(struct pushdown *p, struct trit_error *err)
{
    gather_anew(p);
    gather(p, find_thread(p, p->gbnf->start, NONE));
    p->now = finish_set(p);
    p->failed = p->full;
    return pushdown_status(p, err);
}

int pushdown_new(struct pushdown **out, const struct gbnf *gbnf, struct trit_error *err)
{
    struct pushdown *p = calloc(1, sizeof *p);
    if (!p)
        return fail_nomem(err);
    *p = (struct pushdown){gbnf, .capacity = capacity_for(gbnf), .used = FIRST_RECORD};
    p->words = malloc(p->capacity * sizeof *p->words);
    p->table = calloc(p->capacity / 2, sizeof *p->table);
    p->gathered = malloc(p->capacity / THREAD_WORDS * sizeof *p->gathered);
    int rc = p->words && p->table && p->gathered ? start(p, err) : fail_nomem(err);
    if (rc)
        pushdown_free(p);
    else
        *out = p;
    return rc;
}

void pushdown_free(struct pushdown *p)
{
    if (!p)
        return;
    free(p->words);
    free(p->table);
    free(p->gathered);
    free(p);
}

int pushdown_status(const struct pushdown *p, struct trit_error *err)
{
    return p->failed ? fail(err, TRIT_E_ARGUMENT,
                            "grammar: it reads the text in too many ways; make it less ambiguous")
                     : 0;
}

static uint32_t set_after(struct pushdown *p, struct span text)
{
    uint32_t set = DEAD;
    for (int attempt = 0; may_try(p, attempt); attempt++) {
        set = p->now;
        for (size_t i = 0; i < text.size && set != DEAD; i++)
            set = next_set(p, set, (uint8_t)text.data[i]);
    }
    return set;
}

bool pushdown_allows(struct pushdown *p, struct span text)
{
    return set_after(p, text) != DEAD;
}

bool pushdown_accept(struct pushdown *p, struct span text)
{
    uint32_t set = set_after(p, text), before = p->now;
    assert(set != DEAD);
    p->now = set;
    return set != before;
}

bool pushdown_may_end(const struct pushdown *p)
{
    size_t count;
    const uint32_t *threads = threads_of(p, p->now, &count);
    for (size_t i = 0; i < count; i++)
        if (p->gbnf->states[p->words[threads[i] + STATE]].kind == NFA_MATCH)
            return true;
    return false;
}

void pushdown_allow_tokens(struct pushdown *p, const struct trie *trie, uint8_t *allowed)
{
    for (int attempt = 0; may_try(p, attempt); attempt++) {
        uint32_t sets[TOKEN_MAX_SIZE + 1] = {p->now};
        for (size_t i = 0; i < trie->count;) {
            struct trie_node node = trie->nodes[i++];
            uint32_t set = sets[node.depth + 1] = next_set(p, sets[node.depth], node.byte);
            if (set == DEAD)
                i = node.after;
            else
                allowed[node.token] = 1;
        }
    }
}
