/* The parser, --help, the man page and completion all read this one description of the options. */
#ifndef TRIT_CLI_OPTION_TABLE_H
#define TRIT_CLI_OPTION_TABLE_H

#include "cli/cli.h"

/* Each comment says what the option takes, and the type of its field in struct options. */
enum option_kind {
    OPTION_FLAG,         /* nothing; bool */
    OPTION_TEXT,         /* any word, of which the last counts; const char * */
    OPTION_INPUT,        /* any word, but not two that differ, as one would be lost; const char * */
    OPTION_TEXTS,        /* any word, and may be repeated; struct texts */
    OPTION_LORAS,        /* files between commas, and may be repeated; struct loras */
    OPTION_SCALED_LORAS, /* the same, each with a colon and a scale */
    OPTION_SIZE,         /* a whole number; size_t */
    OPTION_SIZES,        /* whole numbers between commas, and may be repeated; struct counts */
    OPTION_INTEGER,      /* a whole number; struct number */
    OPTION_REAL,         /* a decimal number; struct number */
    OPTION_LAYERS, /* a whole number, "all" for the most, or "auto" for none given; struct number */
    OPTION_CHOICE, /* one of the words in `value`; its index, as unsigned */
    OPTION_SWITCH, /* the same, but the word may be left out, which gives UINT_MAX */
    OPTION_IGNORED, /* another program's, of no effect here; a value of "one|two" may be left out */
};

struct option_spec {
    const char *names; /* "-t, --threads" */
    const char *value; /* "N", or "one|two"; NULL for a flag */
    unsigned groups;
    enum option_kind kind;
    size_t offset;
    double min, max;
    const char *help;
};

/* The table ends with an entry that has no names. */
extern const struct option_spec option_table[];

/* An option of no group belongs to every command. */
static inline bool option_applies(const struct option_spec *spec, const struct command *command)
{
    return !spec->groups || spec->groups & command->groups;
}

static inline bool option_may_stand_alone(const struct option_spec *spec)
{
    return spec->kind == OPTION_SWITCH || spec->kind == OPTION_IGNORED;
}

/* Returns NULL if the command has no such option. */
const struct option_spec *option_find(const struct command *command, struct span name);
/* Tells whether `word`, which may be NULL, is the value of an option that may stand alone. */
bool option_takes(const struct option_spec *spec, const char *word);

#endif
