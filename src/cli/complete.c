/* Completes a command line, for the scripts of packaging/completions. */
#include <ctype.h>

#include "cli/help.h"
#include "cli/option_table.h"
#include "hub/catalog.h"
#include "hub/store.h"
#include "tools/eval/suite.h"
#include "tools/launch/launch.h"

/* The word at the cursor: `lead` is any "--option=", and `typed` the rest. */
struct cursor {
    struct span lead;
    const char *typed;
    FILE *out;
};

static void offer(const struct cursor *c, struct span word, const char *description)
{
    const size_t size = strlen(c->typed);
    if (word.size < size || memcmp(word.data, c->typed, size) != 0)
        return;
    fprintf(c->out, "%.*s%.*s", (int)c->lead.size, c->lead.data, (int)word.size, word.data);
    if (description) /* its first clause */
        fprintf(c->out, "\t%.*s", (int)strcspn(description, ";("), description);
    fputc('\n', c->out);
}

/* `list` is such as "-t, --threads", "cpu|vulkan[:N]" or "pi, claude or codex". */
static void offer_each(const struct cursor *c, const char *list, const char *description)
{
    for (; *list; list += strspn(list, ", |")) {
        const struct span word = {list, strcspn(list, ", |[")};
        if (!span_equals(word, "or"))
            offer(c, word, description);
        list += strcspn(list, ", |");
    }
}

/* Anyone can name a folder in the cache, and bash would put the name on the line as it is. */
static bool needs_no_quotes(const char *name)
{
    while (isalnum((unsigned char)*name) || (*name && strchr("-_./:+", *name)))
        name++;
    return !*name;
}

static void offer_stored(const struct cursor *c, int (*list)(struct store *, struct trit_error *))
{
    struct store store = {0};
    const size_t count = list(&store, NULL) ? 0 : store.count;
    for (size_t i = 0; i < count; i++)
        if (needs_no_quotes(store.models[i].name))
            offer(c, span_of(store.models[i].name), NULL);
    store_free(&store);
}

static void offer_models(const struct cursor *c)
{
    offer_stored(c, store_list);
    for (size_t i = 0; catalog_at(i); i++)
        offer(c, span_of(catalog_at(i)->name), NULL);
}

/* `name` is what --help calls the value, such as "FILE". */
static void complete_value(const struct cursor *c, const struct command *command, struct span name)
{
    const bool model = span_equals(name, "MODEL"), suite = span_equals(name, "SUITE");
    const bool by_name = command == &command_pull || command == &command_rm;
    const bool file =
        (model && !by_name) || suite || span_starts_with(name, "FILE") || span_equals(name, "OUT");
    fputs(file ? "files\n" : span_equals(name, "DIR") ? "folders\n" : "words\n", c->out);
    if (model && command == &command_rm) {
        offer_stored(c, store_list);
        offer_stored(c, store_list_sidecars);
    } else if (model) {
        offer_models(c);
    } else if (suite) {
        offer_each(c, SUITE_NAMES, NULL);
        offer_each(c, EVAL_FORMS, NULL);
    } else if (span_equals(name, "AGENT")) {
        offer_each(c, AGENT_NAMES, NULL);
    } else if (islower((unsigned char)*name.data)) { /* the choices are spelt out */
        offer_each(c, name.data, NULL);
    }
}

/* What the usage line calls an argument. The options in that line end the arguments. */
static struct span argument_name(const struct command *command, size_t index)
{
    const char *at = command->arguments ? command->arguments : "";
    for (;; index--) {
        at += strspn(at, " []");
        const struct span name = {at, strspn(at, "ABCDEFGHIJKLMNOPQRSTUVWXYZ")};
        at += name.size;
        if (!index || !name.size || *at == '.')
            return name;
    }
}

static void complete_option(struct cursor *c, const struct command *command)
{
    const struct span name = {c->typed, strcspn(c->typed, "=")};
    if (!c->typed[name.size]) {
        fputs("words\n", c->out);
        for (const struct option_spec *spec = option_table; spec->names; spec++)
            if (spec->help && option_applies(spec, command))
                offer_each(c, spec->names, spec->help);
        return;
    }
    const struct option_spec *spec = option_find(command, name);
    c->lead = (struct span){name.data, name.size + 1};
    c->typed += c->lead.size;
    complete_value(c, command, span_of(spec && spec->value ? spec->value : ""));
}

/* `words` are the `count` between the command's name and the cursor. */
static void complete_command(struct cursor *c, const struct command *command, char **words,
                             size_t count)
{
    const struct option_spec *waiting = NULL; /* for its value */
    size_t arguments = 0;
    bool more_options = true, has_model = false;
    for (size_t i = 0; i < count; i++) {
        const struct span name = {words[i], strcspn(words[i], "=")};
        const bool is_value =
            waiting && (!option_may_stand_alone(waiting) || option_takes(waiting, words[i]));
        waiting = NULL;
        if (is_value)
            continue;
        if (more_options && !strcmp(words[i], "--")) {
            more_options = false;
        } else if (more_options && words[i][0] == '-') {
            const struct option_spec *spec = option_find(command, name);
            has_model |= spec && spec->offset == offsetof(struct options, model);
            waiting = spec && spec->value && !words[i][name.size] ? spec : NULL;
        } else {
            arguments++;
        }
    }
    arguments += has_model && span_equals(argument_name(command, 0), "MODEL");
    const bool dashed = more_options && *c->typed == '-';
    if (waiting && !(dashed && option_may_stand_alone(waiting)))
        complete_value(c, command, span_of(waiting->value));
    else if (dashed)
        complete_option(c, command);
    else if (command == &command_eval && arguments > 1) /* more receipts to compare */
        complete_value(c, command, span_of("FILE"));
    else
        complete_value(c, command, argument_name(command, arguments));
}

void help_complete(char **words, FILE *out)
{
    size_t count = 0;
    while (words[count] && words[count + 1])
        count++;
    struct cursor c = {.lead = span_of(""), .typed = words[count] ? words[count] : "", .out = out};
    const struct command *command = count ? command_find(words[0]) : NULL;
    if (command) {
        complete_command(&c, command, words + 1, count - 1);
        return;
    }
    fputs("words\n", out);
    if (!count && *c.typed == '-')
        offer_each(&c, "--help, --version, --manual", NULL);
    else if (!count || (count == 1 && !strcmp(words[0], "help")))
        for (size_t i = 0; commands[i]; i++)
            offer(&c, span_of(commands[i]->name), commands[i]->summary);
}
