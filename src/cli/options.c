/* Parses a command line by the table of options. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "cli/lora_option.h"
#include "cli/option_table.h"
#include "compute/device.h"

int index_in(const char *list, const char *separators, struct span word)
{
    for (int index = 0; *list; index++) {
        size_t size = strcspn(list, separators);
        if (size == word.size && !memcmp(list, word.data, size))
            return index;
        list += size;
        list += strspn(list, separators);
    }
    return -1;
}

const struct option_spec *option_find(const struct command *command, struct span name)
{
    for (const struct option_spec *spec = option_table; spec->names; spec++)
        if (option_applies(spec, command) && index_in(spec->names, ", ", name) >= 0)
            return spec;
    return NULL;
}

bool parse_number(struct span text, bool whole, double *out)
{
    /* strtod() alone would also take spaces, hexadecimal, "nan" and "inf". */
    if (!text.size || strspn(text.data, whole ? "+-0123456789" : "+-0123456789.eE") < text.size)
        return false;
    char *end;
    *out = strtod(text.data, &end);
    return end == text.data + text.size;
}

static int read_number(const struct option_spec *spec, struct span text, double *out,
                       struct trit_error *err)
{
    bool whole = spec->kind != OPTION_REAL;
    if (parse_number(text, whole, out) && *out >= spec->min && *out <= spec->max)
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "'%.*s' is not a %snumber from %.16g to %.16g",
                (int)min_size(text.size, 64), text.data, whole ? "whole " : "", spec->min,
                spec->max);
}

static int add_text(struct texts *list, const char *text, struct trit_error *err)
{
    const char **items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return fail_nomem(err);
    list->items = items;
    items[list->count++] = text;
    return 0;
}

static int set_input(const char **field, const char *text, struct trit_error *err)
{
    if (*field && strcmp(*field, text) != 0)
        return fail(err, TRIT_E_ARGUMENT, "was given twice, and only one can be used");
    *field = text;
    return 0;
}

static int add_sizes(struct counts *list, const struct option_spec *spec, const char *text,
                     struct trit_error *err)
{
    size_t most = strlen(text) / 2 + 1;
    size_t *items = realloc(list->items, (list->count + most) * sizeof *items);
    if (!items)
        return fail_nomem(err);
    list->items = items;
    do {
        double value;
        size_t size = strcspn(text, ",");
        int rc = read_number(spec, (struct span){text, size}, &value, err);
        if (rc)
            return rc;
        items[list->count++] = (size_t)value;
        text += size;
    } while (*text++);
    return 0;
}

static int set_choice(unsigned *field, const struct option_spec *spec, struct span value,
                      struct trit_error *err)
{
    int index = index_in(spec->value, "|", value);
    if (index < 0)
        return fail(err, TRIT_E_ARGUMENT, "'%.64s' is not supported, only %s", value.data,
                    spec->value);
    *field = (unsigned)index;
    return 0;
}

/* As in llama.cpp, -1 is another way to say auto. */
static int set_layers(struct number *field, const struct option_spec *spec, struct span value,
                      struct trit_error *err)
{
    double layers = span_equals(value, "all") ? spec->max : -1;
    if (!span_equals(value, "all") && !span_equals(value, "auto") &&
        read_number(spec, value, &layers, NULL))
        return fail(err, TRIT_E_ARGUMENT, "'%.64s' is not a number of layers, all or auto",
                    value.data);
    *field = (struct number){.given = layers >= 0, .value = layers};
    return 0;
}

static int set_value(struct options *o, const struct option_spec *spec, const char *text,
                     struct trit_error *err)
{
    void *field = (char *)o + spec->offset;
    struct span value = {text, strlen(text)};
    double number;
    int rc;
    switch (spec->kind) {
    case OPTION_TEXT:
        *(const char **)field = text;
        return 0;
    case OPTION_INPUT:
        return set_input(field, text, err);
    case OPTION_TEXTS:
        return add_text(field, text, err);
    case OPTION_LORAS:
    case OPTION_SCALED_LORAS:
        return loras_add(field, text, spec->kind == OPTION_SCALED_LORAS, err);
    case OPTION_SIZES:
        return add_sizes(field, spec, text, err);
    case OPTION_LAYERS:
        return set_layers(field, spec, value, err);
    case OPTION_CHOICE:
    case OPTION_SWITCH:
        return set_choice(field, spec, value, err);
    default:
        rc = read_number(spec, value, &number, err);
        if (!rc && spec->kind == OPTION_SIZE)
            *(size_t *)field = (size_t)number;
        else if (!rc)
            *(struct number *)field = (struct number){.given = true, .value = number};
        return rc;
    }
}

bool option_takes(const struct option_spec *spec, const char *word)
{
    return word && spec->value &&
           (!strchr(spec->value, '|') ||
            index_in(spec->value, "|", (struct span){word, strlen(word)}) >= 0);
}

/* Takes the option at **words, and moves *words on to its value if that is the next word. */
static int take_option(struct options *o, char ***words, struct trit_error *err)
{
    char **first = *words;
    const char *word = *first;
    struct span name = {word, strcspn(word, "=")};
    const char *value = word[name.size] ? word + name.size + 1 : NULL;
    const struct option_spec *spec = option_find(o->command, name);
    int rc = 0;
    if (!spec)
        rc = fail(err, TRIT_E_ARGUMENT, "no such option%s",
                  strchr(word, ' ') ? " (put -- before an argument that starts with a dash)" : "");
    else if (spec->kind == OPTION_SWITCH && !value && !option_takes(spec, (*words)[1]))
        *(unsigned *)((char *)o + spec->offset) = UINT_MAX;
    else if (spec->kind == OPTION_IGNORED)
        *words += !value && option_takes(spec, (*words)[1]);
    else if (spec->kind == OPTION_FLAG && value)
        rc = fail(err, TRIT_E_ARGUMENT, "takes no value");
    else if (spec->kind == OPTION_FLAG)
        *(bool *)((char *)o + spec->offset) = true;
    else if (!value && !(*words)[1])
        rc = fail(err, TRIT_E_ARGUMENT, "needs a value, %s", spec->value);
    else
        rc = set_value(o, spec, value ? value : *++*words, err);
    for (; !rc && (spec->groups & TAKES_ALL_OF_SERVE) && first <= *words; first++)
        rc = add_text(&o->for_server, *first, err);
    if (rc) {
        char subject[64];
        snprintf(subject, sizeof subject, "%.*s", (int)name.size, name.data);
        error_prefix(err, subject);
    }
    return rc;
}

static int take_arguments(struct options *o, struct trit_error *err)
{
    struct texts *rest = &o->arguments;
    if (o->command->groups & (TAKES_MODEL | TAKES_SERVE)) {
        if (!o->model && rest->count) {
            o->model = rest->items[0];
            memmove(rest->items, rest->items + 1, --rest->count * sizeof *rest->items);
        }
        if (o->model ? !*o->model : o->command->groups & TAKES_MODEL)
            return fail(err, TRIT_E_ARGUMENT, "%s: no MODEL was given", o->command->name);
    }
    if (rest->count > o->command->max_arguments)
        return fail(err, TRIT_E_ARGUMENT, "%.64s: one argument too many%s",
                    rest->items[o->command->max_arguments],
                    o->command->groups & TAKES_RUN ? " (put the prompt in quotes)" : "");
    return 0;
}

int options_parse(struct options *o, const struct command *command, char **words,
                  struct trit_error *err)
{
    *o = (struct options){.command = command};
    for (bool more_options = true; *words; words++) {
        int rc = 0;
        o->after_dashes += !more_options;
        if (more_options && !strcmp(*words, "--"))
            more_options = false;
        else if (more_options && (*words)[0] == '-' && (*words)[1])
            rc = take_option(o, &words, err);
        else
            rc = add_text(&o->arguments, *words, err);
        if (rc || o->help)
            return rc;
    }
    int rc = o->device ? device_check_name(o->device, err) : 0;
    return rc || command->groups & TAKES_AGENT ? rc : take_arguments(o, err);
}

void options_free(struct options *o)
{
    free(o->arguments.items);
    free(o->for_server.items);
    loras_free(&o->loras);
    for (const struct option_spec *spec = option_table; spec->names; spec++) {
        void *field = (char *)o + spec->offset;
        if (spec->kind == OPTION_TEXTS)
            free(((struct texts *)field)->items);
        if (spec->kind == OPTION_SIZES)
            free(((struct counts *)field)->items);
    }
    *o = (struct options){0};
}
