/* Builds the automata of a grammar's patterns, each once, and tests strings against them. */
#include <utf8proc.h>

#include "text/grammar/compiler.h"

const struct automaton *patterns_automaton(struct compiler *c,
                                           const struct grammar_pattern *patterns, size_t count)
{
    struct built {
        const struct automaton *automaton;
        struct builder_map *longer[2]; /* They map the next pattern, and [1] a forbidden one. */
        bool tried;
    } *built = NULL;
    for (size_t i = 0; i < count; i++) {
        struct grammar_pattern p = patterns[i];
        struct builder_map **map = (built ? built->longer : c->automata) + p.forbidden;
        void **slot = builder_slot(c->builder, map, p.source.data, p.source.size);
        built = *slot = *slot ? *slot : builder_scratch(c->builder, 1, sizeof *built);
    }
    if (!built)
        return NULL;
    if (!built->tried)
        built->automaton = automaton_build(c->builder, patterns, count);
    built->tried = true;
    return built->automaton;
}

bool string_fits(struct compiler *c, const struct string_rule *rule, struct span text)
{
    builder_spend(c->builder, 4 * text.size);
    uint16_t state = AUTOMATON_START;
    size_t length = 0;
    for (size_t at = 0; at < text.size; length++) {
        int32_t code;
        utf8proc_ssize_t size = utf8proc_iterate((const uint8_t *)text.data + at,
                                                 (utf8proc_ssize_t)(text.size - at), &code);
        if (size <= 0)
            return false;
        at += (size_t)size;
        if (rule->automaton)
            state = automaton_next(rule->automaton, state, (uint32_t)code);
    }
    return length >= rule->min && length <= rule->max &&
           (!rule->automaton || !rule->automaton->distance[state]);
}
