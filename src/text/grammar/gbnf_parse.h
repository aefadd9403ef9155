/* Reads GBNF into one syntax tree for each rule. The trees' sets hold bytes of UTF-8. */
#ifndef TRIT_TEXT_GRAMMAR_GBNF_PARSE_H
#define TRIT_TEXT_GRAMMAR_GBNF_PARSE_H

#include "text/grammar/gbnf.h"

struct gbnf_rule {
    const char *name;
    struct nfa_branch *branches; /* NULL if the rule is used, but not defined */
};

/* A call's `rule` is an index in `items`. The first is the rule named root. */
struct gbnf_rules {
    struct gbnf_rule *items;
    size_t count;
};

struct gbnf_rules gbnf_parse(struct builder *b, struct span text);

#endif
