#include "engine/sample/repetition.h"

/* A set of letters: a bit for each of a to z and for the space, and 32 for bytes beyond ASCII. */
enum { SPACE_BIT = 26, BEYOND_ASCII = 32, ENOUGH_LETTERS = 6 };

static uint64_t letters_of(struct span text)
{
    uint64_t letters = 0;
    for (size_t i = 0; i < text.size; i++) {
        unsigned byte = (unsigned char)text.data[i], lower = byte | 0x20;
        if (byte >= 0x80)
            letters |= UINT64_C(1) << (BEYOND_ASCII + byte % 32);
        else if (lower >= 'a' && lower <= 'z')
            letters |= UINT64_C(1) << (lower - 'a');
        else if (byte == ' ')
            letters |= UINT64_C(1) << SPACE_BIT;
    }
    return letters;
}

/* "false, " has too few letters, and base64 has no space. Some scripts have none either. */
static bool unit_has_words(const struct repetition *l, size_t period)
{
    uint64_t letters = 0, space = UINT64_C(1) << SPACE_BIT;
    for (size_t k = 0; k < period; k++)
        letters |= l->letters[(l->newest + k) % LOOP_PERIOD];
    uint64_t counted = letters & space ? letters & ~space : letters >> BEYOND_ASCII;
    return __builtin_popcountll(counted) >= ENOUGH_LETTERS;
}

bool repetition_add(struct repetition *l, int32_t token, struct span text)
{
    uint32_t id = (uint32_t)token + 1;
    for (size_t k = 0; k < LOOP_PERIOD; k++)
        l->runs[k] = l->tokens[l->newest + k] == id ? l->runs[k] + 1 : 0;
    l->newest = (l->newest + LOOP_PERIOD - 1) % LOOP_PERIOD;
    l->tokens[l->newest] = l->tokens[l->newest + LOOP_PERIOD] = id;
    l->letters[l->newest] = letters_of(text);

    /* A run reaches each length once, so a unit is judged once. */
    for (size_t period = 1; period <= LOOP_PERIOD; period++) {
        size_t length = l->runs[period - 1] + period;
        if (length >= LOOP_DATA ||
            (length == max_size(LOOP_WORDS, LOOP_COPIES * period) && unit_has_words(l, period)))
            return true;
    }
    return false;
}
