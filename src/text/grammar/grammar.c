/* Builds whole grammars: a JSON answer, or tool calls around their arguments. */
#include "text/grammar/grammar.h"

#include <stdlib.h>
#include <string.h>

#include "text/grammar/compiler.h"

/* A grammar being built. */
struct draft {
    struct grammar *grammar;
    struct builder *builder;
    struct bytes unenforced;

    /* The schema to compile next, and the result. */
    const json_t *schema;
    unsigned types;
    const struct shape *shape;

    const struct grammar_calls *calls; /* or NULL */
    const struct shape **arguments;    /* by tool */
};

static int draft_start(struct draft *d, struct trit_error *err)
{
    d->grammar = calloc(1, sizeof *d->grammar);
    if (!d->grammar)
        return fail_nomem(err);
    d->builder = &d->grammar->builder;
    d->builder->steps = BUILDER_STEPS;
    return 0;
}

/* Hands the grammar over or, if `rc` says that the builder failed, its error. */
static int draft_finish(struct draft *d, int rc, struct grammar **out, struct trit_error *err)
{
    struct grammar *g = d->grammar;
    if (d->unenforced.size)
        bytes_printf(&g->warning, "schema keywords that are not enforced: %s", d->unenforced.data);
    if (rc)
        error_set(err, rc, "%s: %s", d->calls ? "tools" : "schema", d->builder->error.message);
    else if (d->unenforced.failed || g->warning.failed)
        rc = fail_nomem(err);
    bytes_free(&d->unenforced);
    if (rc)
        grammar_free(g);
    else
        *out = g;
    return rc;
}

static void compile_schema(void *draft)
{
    struct draft *d = draft;
    /* A model that cannot see the schema is best led through it in the author's order. */
    struct compiler c = {d->builder, &d->unenforced, d->schema, .ordered = !d->calls};
    d->shape =
        compile_root(&c, d->types, d->calls && d->calls->xml ? SPELL_PARAMETERS : SPELL_JSON);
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
    const struct shape *lead = any_word(d->builder, LEADS, COUNT_OF(LEADS));
    d->grammar->start =
        sequence(d->builder, (struct sequence_rule){{lead, answer}, 2, false})->rules;
}

/* JSON answers */

static void build_answer(void *draft)
{
    struct draft *d = draft;
    if (!json_is_object(d->schema) && !json_is_boolean(d->schema))
        builder_refuse(d->builder, "must be an object or a boolean");
    compile_schema(d);
    set_answer(d, d->shape);
}

int grammar_for_object(struct grammar **out, struct trit_error *err)
{
    struct draft d = {.schema = json_true(), .types = TYPE_OBJECT};
    int rc = draft_start(&d, err);
    return rc ? rc : draft_finish(&d, builder_run(d.builder, build_answer, &d), out, err);
}

int grammar_for_schema(struct grammar **out, const json_t *schema, bool strict,
                       struct trit_error *err)
{
    struct draft d = {.schema = schema, .types = TYPE_ANY};
    int rc = draft_start(&d, err);
    if (rc)
        return rc;
    rc = builder_run(d.builder, build_answer, &d);
    if (!rc && strict && d.unenforced.size)
        rc = fail(&d.builder->error, TRIT_E_ARGUMENT,
                  "cannot enforce %s; remove that, or set strict to false", d.unenforced.data);
    return draft_finish(&d, rc, out, err);
}

/* Tool calls */

/* Gives every tool any arguments, for a start. */
static void prepare_tools(void *draft)
{
    struct draft *d = draft;
    if (!d->calls->n_tools)
        builder_refuse(d->builder, "a call is required, but there is no tool to call");
    d->schema = json_true();
    compile_schema(d);
    d->arguments = builder_alloc(d->builder, d->calls->n_tools, sizeof(const struct shape *));
    for (size_t i = 0; i < d->calls->n_tools; i++)
        d->arguments[i] = d->shape;
}

/* A tool may use half of the steps that are left, so that none starves the rest. */
static int compile_tools(struct draft *d)
{
    json_t *no_parameters = json_pack("{s{}}", "properties");
    int rc = no_parameters ? 0 : fail_nomem(&d->builder->error);
    size_t loose = 0;
    for (size_t i = 0; rc != TRIT_E_NOMEM && i < d->calls->n_tools; i++) {
        const json_t *parameters = d->calls->tools[i].parameters;
        size_t kept = d->builder->steps / 2;
        d->schema = parameters && !json_is_null(parameters) ? parameters : no_parameters;
        d->builder->steps -= kept;
        rc = builder_run(d->builder, compile_schema, d);
        d->builder->steps += kept;
        if (rc)
            loose++;
        else
            d->arguments[i] = d->shape;
    }
    if (loose)
        bytes_printf(&d->unenforced, "%sall those of %zu tool%s", d->unenforced.size ? ", " : "",
                     loose, loose > 1 ? "s" : "");
    json_decref(no_parameters);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static struct span call_head(struct builder *b, const char *name, bool xml)
{
    if (xml)
        return builder_join(b, "<tool_call>\n<function=", span_of(name), ">\n");
    return builder_join(b, "<tool_call>\n{\"name\": ", spell_json_string(b, span_of(name)),
                        ", \"arguments\": ");
}

static void build_calls(void *draft)
{
    static const char *const GAPS[] = {"\n", "\n\n"};
    struct draft *d = draft;
    struct builder *b = d->builder;
    const struct grammar_calls *calls = d->calls;
    const char *tail = calls->xml ? "</function>\n</tool_call>" : "}\n</tool_call>";

    struct shape *heads = builder_new(b, struct shape);
    struct words *words = &shape_add(b, heads, RULE_WORDS)->words;
    for (size_t i = 0; i < calls->n_tools; i++)
        words_add(b, words, call_head(b, calls->tools[i].name, calls->xml))->then = d->arguments[i];
    words_finish(b, words);

    struct sequence_rule call = {
        .items = {heads, any_word(b, &tail, 1), any_word(b, GAPS, COUNT_OF(GAPS))},
        .count = calls->parallel ? 3 : 2,
        .repeats = calls->parallel,
    };
    set_answer(d, sequence(b, call));
}

int grammar_for_calls(struct grammar **out, const struct grammar_calls *calls,
                      struct trit_error *err)
{
    struct draft d = {.calls = calls, .types = TYPE_OBJECT};
    int rc = draft_start(&d, err);
    if (rc)
        return rc;
    rc = builder_run(d.builder, prepare_tools, &d);
    if (!rc)
        rc = compile_tools(&d);
    d.builder->steps = BUILDER_STEPS;
    if (!rc)
        rc = builder_run(d.builder, build_calls, &d);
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
    arena_free(&g->builder.arena);
    bytes_free(&g->warning);
    free(g);
}
