/* Reads the regular expressions of JSON Schema (ECMA-262) into a nondeterministic automaton. */
#ifndef TRIT_TEXT_GRAMMAR_REGEX_H
#define TRIT_TEXT_GRAMMAR_REGEX_H

#include "text/grammar/nfa.h"

/* Adds the states of a pattern, which is valid UTF-8. Some start of a text leads from *start to a
 * match if the pattern matches anywhere in the text. Returns false if the pattern is malformed, is
 * too large, or has a look-behind, a back-reference or a word boundary. */
bool regex_add(struct nfa *nfa, struct span pattern, uint32_t *start);

#endif
