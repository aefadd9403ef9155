/* Builds whole grammars: a JSON answer, tool calls around their arguments, or GBNF. */
#include "text/grammar/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "text/grammar/compiler.h"

/* The memory that compiling may take follows the size of the input, so that a server can set it
 * aside beforehand. Much of that for patterns is released after each one. */
enum {
    BASE_BYTES = 4 << 20,
    BYTES_PER_VALUE = 256,
    BYTES_PER_CONSTANT = 128, /* Each of an enum's values becomes one word. */
    BYTES_PER_TEXT_BYTE = 8,
    FIRST_PATTERN_BYTES = 8 << 20,
    BYTES_PER_PATTERN = 64 << 10,
    GBNF_BASE_BYTES = 10 << 20,
    BYTES_PER_GBNF_BYTE = 200,
};

/* A grammar being built. */
struct draft {
    const char *subject; /* Messages start with this. */
    struct builder builder;
    struct grammar grammar;
    struct bytes unenforced;
    bool has_content_schema;
    struct builder_map *automata[2];

    /* The schema to compile next, and the result. */
    const json_t *schema;
    unsigned types;
    bool strict;
    const struct shape *shape;

    const struct grammar_calls *calls; /* It is NULL for an answer. */
    const struct shape **arguments;    /* Each tool has one. */
    struct span gbnf;
};

/* Memory */

struct input_size {
    uint64_t values, constants, text, patterns;
};

static void measure(const json_t *json, bool in_enum, struct input_size *size)
{
    const char *key;
    const json_t *value;
    bool is_constant = in_enum && json_is_string(json);
    size->constants += is_constant;
    size->values += !is_constant;
    size->text += json_string_length(json);
    for (size_t i = 0; i < json_array_size(json); i++)
        measure(json_array_get(json, i), in_enum, size);
    json_object_foreach ((json_t *)json, key, value) {
        size->text += strlen(key);
        size->patterns +=
            !strcmp(key, "pattern") || !strcmp(key, "format") || !strcmp(key, "patternProperties");
        measure(value, !strcmp(key, "enum"), size);
    }
}

static size_t bytes_for(struct input_size size)
{
    uint64_t bytes = BASE_BYTES + BYTES_PER_VALUE * size.values +
                     BYTES_PER_CONSTANT * size.constants + BYTES_PER_TEXT_BYTE * size.text +
                     (size.patterns ? FIRST_PATTERN_BYTES : 0) + BYTES_PER_PATTERN * size.patterns;
    return bytes < BUILDER_STEPS ? (size_t)bytes : BUILDER_STEPS;
}

size_t grammar_bytes_bound(const json_t *json)
{
    struct input_size size = {0};
    measure(json, false, &size);
    return bytes_for(size);
}

size_t grammar_gbnf_bytes_bound(struct span text)
{
    return GBNF_BASE_BYTES + BYTES_PER_GBNF_BYTE * min_size(text.size, GBNF_MAX_SIZE);
}

size_t grammar_bytes(const struct grammar *g)
{
    return sizeof *g + g->arena.total + g->warning.capacity;
}

/* Drafts */

static struct builder builder_within(size_t max_bytes)
{
    return (struct builder){.steps = BUILDER_STEPS, .max_bytes = max_bytes};
}

/* Hands the grammar over or, if `rc` says that the builder failed, its error. */
static int draft_finish(struct draft *d, int rc, struct grammar **out, struct trit_error *err)
{
    struct grammar *g = rc ? NULL : malloc(sizeof *g);
    if (d->has_content_schema)
        bytes_printf(&d->unenforced, "%s'contentSchema'", d->unenforced.size ? ", " : "");
    if (d->unenforced.size)
        bytes_printf(&d->grammar.warning, "schema keywords that are not enforced: %s",
                     d->unenforced.data);
    if (rc)
        error_set(err, rc, "%s: %s", d->subject, d->builder.error.message);
    else if (!g || d->unenforced.failed || d->grammar.warning.failed)
        rc = fail_nomem(err);
    bytes_free(&d->unenforced);
    arena_free(&d->builder.scratch);
    if (rc) {
        arena_free(&d->builder.arena);
        bytes_free(&d->grammar.warning);
        free(g);
        return rc;
    }
    *g = d->grammar;
    g->arena = d->builder.arena;
    *out = g;
    return 0;
}

/* A strict schema starts with an empty list of what is not enforced, and must leave it so. */
static void compile_schema(void *draft)
{
    struct draft *d = draft;
    /* An answer is best led through its schema in the author's order. */
    struct compiler c = {&d->builder, &d->unenforced, d->automata, d->schema, .ordered = !d->calls};
    d->shape =
        compile_root(&c, d->types, d->calls && d->calls->xml ? SPELL_PARAMETERS : SPELL_JSON);
    d->grammar.has_patterns |= c.has_patterns;
    d->has_content_schema |= c.has_content_schema;
    if (d->strict && d->unenforced.size)
        builder_refuse(&d->builder, "cannot enforce %.300s; remove that, or set strict to false",
                       d->unenforced.data);
}

/* Pieces */

static struct shape *any_word(struct builder *b, const char *const *texts, size_t count)
{
    struct shape *shape = builder_new(b, struct shape);
    struct words *words = &shape_add(b, shape, RULE_WORDS)->words;
    for (size_t i = 0; i < count; i++)
        words_add(b, words, span_of(texts[i]));
    words_finish(b, words);
    return shape;
}

static const struct shape *sequence(struct builder *b, struct sequence_rule rule)
{
    struct shape *shape = builder_new(b, struct shape);
    shape_add(b, shape, RULE_SEQUENCE)->sequence = rule;
    return shape;
}

static void set_answer(struct draft *d, const struct shape *answer)
{
    static const char *const LEADS[] = {"", " ", "\n", "\n\n"};
    const struct shape *lead = any_word(&d->builder, LEADS, COUNT_OF(LEADS));
    d->grammar.start =
        sequence(&d->builder, (struct sequence_rule){{lead, answer}, 2, false})->rules;
}

/* Answers */

static void build_answer(void *draft)
{
    struct draft *d = draft;
    if (!json_is_object(d->schema) && !json_is_boolean(d->schema))
        builder_refuse(&d->builder, "must be an object or a boolean");
    compile_schema(d);
    set_answer(d, d->shape);
}

static int compile_answer(struct grammar **out, const json_t *schema, unsigned types, bool strict,
                          struct trit_error *err)
{
    struct draft d = {"schema", builder_within(grammar_bytes_bound(schema)), .schema = schema,
                      .types = types, .strict = strict};
    return draft_finish(&d, builder_run(&d.builder, build_answer, &d), out, err);
}

int grammar_for_object(struct grammar **out, struct trit_error *err)
{
    return compile_answer(out, json_true(), TYPE_OBJECT, true, err);
}

int grammar_for_schema(struct grammar **out, const json_t *schema, bool strict,
                       struct trit_error *err)
{
    return compile_answer(out, schema, TYPE_ANY, strict, err);
}

static void build_gbnf(void *draft)
{
    struct draft *d = draft;
    d->grammar.gbnf = gbnf_compile(&d->builder, d->gbnf);
}

int grammar_for_gbnf(struct grammar **out, struct span text, struct trit_error *err)
{
    struct draft d = {"grammar", builder_within(grammar_gbnf_bytes_bound(text)), .gbnf = text};
    return draft_finish(&d, builder_run(&d.builder, build_gbnf, &d), out, err);
}

/* Tool calls */

/* Gives every tool any arguments, for a start. */
static void prepare_tools(void *draft)
{
    struct draft *d = draft;
    if (!d->calls->n_tools)
        builder_refuse(&d->builder, "a call is required, but there is no tool to call");
    d->schema = json_true();
    compile_schema(d);
    d->arguments = builder_scratch(&d->builder, d->calls->n_tools, sizeof(const struct shape *));
    for (size_t i = 0; i < d->calls->n_tools; i++)
        d->arguments[i] = d->shape;
}

/* A tool that is not strict may use half of what is left, so that none starves the rest. */
static int compile_tool(struct draft *d, size_t index, const json_t *no_parameters)
{
    const struct grammar_tool *tool = &d->calls->tools[index];
    struct builder *b = &d->builder;
    size_t used = min_size(b->arena.total + b->scratch.total, b->max_bytes);
    size_t steps_kept = tool->strict ? 0 : b->steps / 2;
    size_t bytes_kept = tool->strict ? 0 : (b->max_bytes - used) / 2;
    d->schema =
        tool->parameters && !json_is_null(tool->parameters) ? tool->parameters : no_parameters;
    d->strict = tool->strict;
    b->steps -= steps_kept;
    b->max_bytes -= bytes_kept;
    int rc = builder_run(b, compile_schema, d);
    b->steps += steps_kept;
    b->max_bytes += bytes_kept;
    if (!rc)
        d->arguments[index] = d->shape;
    else if (tool->strict)
        error_prefix(&b->error, tool->name);
    return rc;
}

static int compile_tools(struct draft *d)
{
    const struct grammar_calls *calls = d->calls;
    json_t *no_parameters = json_pack("{s{}}", "properties");
    int rc = no_parameters ? 0 : fail_nomem(&d->builder.error);
    for (size_t i = 0; !rc && i < calls->n_tools; i++)
        if (calls->tools[i].strict)
            rc = compile_tool(d, i, no_parameters);
    size_t loose = 0;
    for (size_t i = 0; !rc && !calls->optional && i < calls->n_tools; i++) {
        int outcome = calls->tools[i].strict ? 0 : compile_tool(d, i, no_parameters);
        loose += outcome != 0;
        rc = outcome == TRIT_E_NOMEM ? outcome : 0;
    }
    if (loose)
        bytes_printf(&d->unenforced, "%sall those of %zu tool%s", d->unenforced.size ? ", " : "",
                     loose, loose > 1 ? "s" : "");
    json_decref(no_parameters);
    return rc;
}

/* A function's name with its arguments, and all of the call up to their closing tag or brace. */
static const struct shape *any_function(struct draft *d)
{
    struct builder *b = &d->builder;
    struct shape *heads = builder_new(b, struct shape);
    struct words *words = &shape_add(b, heads, RULE_WORDS)->words;
    for (size_t i = 0; i < d->calls->n_tools; i++) {
        struct span name = span_of(d->calls->tools[i].name);
        struct span head =
            d->calls->xml
                ? builder_join(b, FUNCTION_OPEN, name, ">\n")
                : builder_join(b, "{\"name\": ", spell_json_string(b, name), ", \"arguments\": ");
        words_add(b, words, head)->then = d->arguments[i];
    }
    words_finish(b, words);
    const char *end = d->calls->xml ? "</function>" : "}";
    return sequence(b, (struct sequence_rule){{heads, any_word(b, &end, 1)}, 2, false});
}

static void build_calls(void *draft)
{
    /* An optional call is taken over from a model that was free to open it in the later ways. */
    static const char *const OPENINGS[] = {CALL_OPEN "\n", CALL_OPEN, CALL_OPEN " ",
                                           CALL_OPEN "\n\n", CALL_OPEN "\r\n"};
    static const char *const CLOSING = "\n</tool_call>", *const GAPS[] = {"\n", "\n\n"};
    struct draft *d = draft;
    struct builder *b = &d->builder;
    const struct grammar_calls *calls = d->calls;
    const struct shape *function = any_function(d);
    const struct shape *opening = any_word(b, OPENINGS, calls->optional ? COUNT_OF(OPENINGS) : 1);
    struct shape *call = builder_new(b, struct shape);
    shape_add(b, call, RULE_SEQUENCE)->sequence =
        (struct sequence_rule){{opening, function, any_word(b, &CLOSING, 1)}, 3, false};
    if (calls->optional && calls->xml)
        shape_add(b, call, RULE_SEQUENCE)->sequence = function->rules->sequence;

    bool repeats = calls->parallel && !calls->optional;
    struct sequence_rule all = {{call, any_word(b, GAPS, COUNT_OF(GAPS))}, 1 + repeats, repeats};
    set_answer(d, sequence(b, all));
}

int grammar_for_calls(struct grammar **out, const struct grammar_calls *calls,
                      struct trit_error *err)
{
    struct input_size size = {0};
    for (size_t i = 0; i < calls->n_tools; i++) {
        measure(calls->tools[i].parameters, false, &size);
        size.values++;
        size.text += strlen(calls->tools[i].name);
    }
    /* The names come last, so a share of the memory is kept for them. */
    size_t max_bytes = bytes_for(size),
           kept = min_size(BYTES_PER_VALUE * calls->n_tools + (1 << 20), max_bytes / 2);
    struct draft d = {"tools", builder_within(max_bytes - kept), .calls = calls,
                      .types = TYPE_OBJECT};
    int rc = builder_run(&d.builder, prepare_tools, &d);
    if (!rc)
        rc = compile_tools(&d);
    d.builder.steps = BUILDER_STEPS;
    d.builder.max_bytes = max_bytes;
    if (!rc)
        rc = builder_run(&d.builder, build_calls, &d);
    return draft_finish(&d, rc, out, err);
}

const char *grammar_warning(const struct grammar *g)
{
    return g->warning.data;
}

void grammar_free(struct grammar *g)
{
    if (!g)
        return;
    arena_free(&g->arena);
    bytes_free(&g->warning);
    free(g);
}
