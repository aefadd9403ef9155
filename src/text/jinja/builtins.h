/* Filters, tests, methods and global functions, and how they are called. Filters such as map and
 * select apply others by name, so sequences.c and builtins.c are mutually recursive. */
#ifndef TRIT_TEXT_JINJA_BUILTINS_H
#define TRIT_TEXT_JINJA_BUILTINS_H

#include "text/jinja/value.h"

enum { MAX_PARAMETERS = 4 };

struct argument {
    struct span name; /* empty for a positional one; those come first */
    struct value value;
};

struct jinja_arguments {
    const struct argument *at;
    size_t count;
};

struct call {
    struct value self;                /* what is filtered or tested, or whose method this is */
    struct value arg[MAX_PARAMETERS]; /* by parameter; absent where none was given */
    struct jinja_arguments all;
    int variant;
};

/* Tables of these end with a NULL name. */
struct builtin {
    const char *name;
    struct value (*run)(struct vm *vm, const struct call *call);
    const char *parameters[MAX_PARAMETERS];
    size_t required;
    int variant;   /* tells apart the names that share a function */
    bool variadic; /* reads `all`, and has no parameters */
};

/* builtins.c */

const struct builtin *builtin_find(const struct builtin *table, struct span name);
struct value builtin_call(struct vm *vm, const struct builtin *builtin, struct value self,
                          struct jinja_arguments arguments);
/* The argument with this name, or NULL. */
const struct argument *arguments_find(struct vm *vm, struct jinja_arguments all, struct span name);
/* These two return NULL for a name that is not implemented. */
const struct builtin *filter_find(struct span name);
const struct builtin *test_find(struct span name);
/* Whether a list of words, each between spaces, has this one. */
bool words_include(const char *words, struct span word);

/* globals.c; the value is undefined if there is no such function. */
struct value global_find(struct vm *vm, struct span name);

/* methods.c */

/* Whether Python's type has such an attribute, which then hides a key of the same name. */
bool method_find(struct vm *vm, struct value self, struct span name, struct value *out);
struct list text_lines(struct vm *vm, struct text text);

/* The tables, and the functions that have files of their own. */
extern const struct builtin jinja_value_filters[], jinja_sequence_filters[], jinja_tests[];
struct value filter_tojson(struct vm *vm, const struct call *call);
struct value method_format(struct vm *vm, const struct call *call);

#endif
