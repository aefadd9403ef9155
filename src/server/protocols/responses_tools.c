#include "server/protocols/responses_tools.h"

#include <string.h>

struct tool_reader {
    struct exchange *x;
    json_t *origins;
    struct content *names;
    const char *space;   /* the namespace being read, or NULL */
    struct span preface; /* what the namespace says of itself, until its first tool has shown it */
};

/* A custom tool's grammar is enforced if it is a regular expression. One in Lark's notation is only
 * shown to the model: it cannot be refused, since Codex has one in every request. */
static bool has_regex(const json_t *tool)
{
    return field_is(tool, "format.syntax", "regex");
}

static json_t *custom_as_function(const json_t *tool)
{
    const char *grammar = json_string_value(field_get(tool, "format.definition"));
    const bool strict = grammar && has_regex(tool);
    json_t *input = json_pack("{ss so}", "type", "string", "description",
                              grammar && !strict
                                  ? json_sprintf("Raw text that follows this grammar:\n%s", grammar)
                                  : json_string("Raw text."));
    if (strict)
        input = json_put(input, "pattern", json_sprintf("^(?:%s)$", grammar));
    return json_pack("{sO* sb s{ss s{so} s[s]}}", "description", field_get(tool, "description"),
                     "strict", strict, "parameters", "type", "object", "properties",
                     CUSTOM_TOOL_INPUT, input, "required", CUSTOM_TOOL_INPUT);
}

/* A search may find a tool that is known already. */
static int declare(struct tool_reader *r, const char *flat, json_t *origin, const json_t *function,
                   struct trit_error *err)
{
    const json_t *earlier = json_object_get(r->origins, flat);
    if (earlier && !json_equal(earlier, origin))
        return fail(err, TRIT_E_ARGUMENT, "name: another tool is also called '%.64s'", flat);
    int rc = r->names ? content_add_text(r->names, span_of(flat), err) : 0;
    if (rc || earlier)
        return rc;
    if (json_object_set(r->origins, flat, origin))
        return fail_nomem(err);
    rc = request_add_tool(&r->x->request, flat, r->preface, function, "parameters", err);
    r->preface.size = 0;
    return rc;
}

static int read_callable(struct tool_reader *r, json_t *tool, const char *type,
                         struct trit_error *err)
{
    const char *name = TOOL_SEARCH;
    int rc = strcmp(type, TOOL_SEARCH) ? field_name(tool, "name", &name, err) : 0;
    if (!rc && field_get(tool, "format.definition") && !has_regex(tool))
        rc = exchange_not_honoured(r->x, err,
                                   "tools: the grammar of '%.64s' is shown to the model, "
                                   "and not enforced",
                                   name);
    if (rc)
        return rc;
    json_t *flat = tool_flat_name(r->space, name);
    json_t *origin = json_pack("{ss ss ss*}", "type", type, "name", name, "namespace", r->space);
    json_t *function = strcmp(type, "custom") ? json_incref(tool) : custom_as_function(tool);
    rc = flat && origin && function ? declare(r, json_string_value(flat), origin, function, err)
                                    : fail_nomem(err);
    json_decref(flat);
    json_decref(origin);
    json_decref(function);
    return rc;
}

static int read_tool(void *reader, json_t *tool, struct trit_error *err)
{
    struct tool_reader *r = reader;
    const char *type;
    int rc = field_name(tool, "type", &type, err);
    if (rc)
        return rc;
    if (field_is_among(tool, "type", "function custom") ||
        (!strcmp(type, TOOL_SEARCH) && field_is(tool, "execution", "client")))
        return read_callable(r, tool, type, err);
    if (strcmp(type, "namespace") != 0)
        return leave_out_hosted_tool(r->x, tool, err);
    if (r->space)
        return fail(err, TRIT_E_ARGUMENT, "type: a namespace cannot hold another");
    struct tool_reader inner = *r;
    inner.preface = json_span(field_get(tool, "description"));
    rc = field_name(tool, "name", &inner.space, err);
    return rc ? rc : field_each(tool, "tools", read_tool, &inner, err);
}

int responses_read_tools(struct exchange *x, const json_t *object, json_t *origins,
                         struct content *names, struct trit_error *err)
{
    struct tool_reader reader = {.x = x, .origins = origins, .names = names};
    return field_each(object, "tools", read_tool, &reader, err);
}
