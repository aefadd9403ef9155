#include "server/protocols/tool_fields.h"

#include <float.h>
#include <string.h>

json_t *tool_flat_name(const char *space, const char *name)
{
    if (!space || !*space)
        return json_string(name);
    return json_sprintf("%s%s%s", space, space[strlen(space) - 1] == '_' ? "" : "__", name);
}

static void add_paragraph(struct bytes *out, struct span text)
{
    if (text.size && out->size)
        bytes_puts(out, "\n\n");
    if (text.size)
        bytes_append(out, text.data, text.size);
}

/* Templates show a tool's description and its schema, so all else that it says joins the first. */
static json_t *full_description(struct span preface, const json_t *function)
{
    static const struct {
        const char *key, *label;
    } extras[] = {
        {"input_examples", "Examples of input: "},
        {"output_schema", "The schema of its result: "},
    };
    struct bytes text = {0};
    add_paragraph(&text, preface);
    add_paragraph(&text, json_span(field_get(function, "description")));
    for (size_t i = 0; i < COUNT_OF(extras); i++)
        if (field_get(function, extras[i].key)) {
            add_paragraph(&text, span_of(extras[i].label));
            json_print(&text, field_get(function, extras[i].key), JSON_REAL_PRECISION(DBL_DIG));
        }
    json_t *description = text.failed ? NULL : json_text(text.data, text.size);
    bytes_free(&text);
    return description;
}

static bool model_may_call(const json_t *function)
{
    const json_t *callers = field_get(function, "allowed_callers");
    bool direct = !json_array_size(callers);
    for (size_t i = 0; i < json_array_size(callers); i++)
        direct |= span_equals(json_span(json_array_get(callers, i)), "direct");
    return direct;
}

int request_add_tool(struct api_request *r, const char *name, struct span preface,
                     const json_t *function, const char *schema_key, struct trit_error *err)
{
    json_t *given = field_get(function, "description"), *schema = field_get(function, schema_key);
    if (given && !json_is_string(given))
        return fail(err, TRIT_E_ARGUMENT, "description: must be a string");
    if (schema && !json_is_object(json_approximate(schema)) && !json_is_boolean(schema))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a JSON schema", schema_key);
    if (!model_may_call(function))
        return fail(err, TRIT_E_ARGUMENT,
                    "allowed_callers: must include direct, for this server runs no code");
    bool strict = false;
    int rc = field_bool(function, "strict", &strict, err);
    if (rc)
        return rc;
    json_t *description = full_description(preface, function);
    bool described = given || json_string_length(description);
    rc = description ? chat_request_add_tool(&r->chat, name, described ? description : NULL, schema,
                                             strict, err)
                     : fail_nomem(err);
    json_decref(description);
    return rc;
}

static const char *name_of(const json_t *tool)
{
    return json_string_value(field_get(tool, "function.name"));
}

void request_remove_tool(struct api_request *r, const char *name)
{
    for (size_t i = json_array_size(r->chat.tools); i--;)
        if (!strcmp(name_of(json_array_get(r->chat.tools, i)), name))
            json_array_remove(r->chat.tools, i);
    json_object_del(r->chat.strict_tools, name);
}

int leave_out_hosted_tool(struct exchange *x, const json_t *tool, struct trit_error *err)
{
    const char *type;
    int rc = field_name(tool, "type", &type, err);
    if (rc)
        return rc;
    if (!x->request.hosted_tool)
        x->request.hosted_tool = type;
    return exchange_not_honoured(x, err, "tools: '%.64s' is a hosted tool, and was left out", type);
}

/* The choice */

/* Adds the name of the tool that `reference` means to the keys of the object `names`. A tool that
 * has no name, such as a hosted one, goes by its type. */
static int note_reference(void *names, json_t *reference, struct trit_error *err)
{
    const char *key = field_get(reference, "function")                            ? "function.name"
                      : field_get(reference, "custom")                            ? "custom.name"
                      : !field_get(reference, "type")                             ? "name"
                      : field_is_among(reference, "type", "function custom tool") ? "name"
                                                                                  : "type";
    const char *name, *space = json_string_value(field_get(reference, "namespace"));
    int rc = field_name(reference, key, &name, err);
    if (rc)
        return rc;
    json_t *flat = tool_flat_name(space, name);
    return json_object_set_new(names, json_string_value(flat), flat) ? fail_nomem(err) : 0;
}

static int refuse_absent(json_t *names, const char *key, struct trit_error *err)
{
    return fail(err, TRIT_E_ARGUMENT,
                "%s: '%.64s' is not among the client's own tools, and this server runs none", key,
                json_object_iter_key(json_object_iter(names)));
}

static int force_tool(struct chat_request *r, json_t *choice, json_t *names, struct trit_error *err)
{
    int rc = note_reference(names, choice, err);
    for (size_t i = 0; !rc && i < json_array_size(r->tools); i++) {
        const char *name = name_of(json_array_get(r->tools, i));
        if (json_object_get(names, name))
            r->forced_tool = name;
    }
    r->tool_policy = TOOLS_REQUIRED;
    return rc || r->forced_tool ? rc : refuse_absent(names, "name", err);
}

static int keep_allowed(struct chat_request *r, json_t *choice, json_t *names,
                        struct trit_error *err)
{
    const json_t *nested = field_get(choice, "allowed_tools"), *allowed = nested ? nested : choice;
    int rc = field_each(allowed, "tools", note_reference, names, err);
    if (rc)
        return error_within(rc, nested ? "allowed_tools" : NULL, err);
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(r->tools); i++) {
        json_t *tool = json_array_get(r->tools, i);
        if (json_object_get(names, name_of(tool)))
            kept = json_push(kept, json_incref(tool));
    }
    json_decref(r->tools);
    r->tools = kept;
    r->tool_policy = field_is(allowed, "mode", "required") ? TOOLS_REQUIRED : TOOLS_AUTO;
    if (!kept)
        return fail_nomem(err);
    return json_object_size(names) && !json_array_size(kept) ? refuse_absent(names, "tools", err)
                                                             : 0;
}

static bool read_policy(struct chat_request *r, const json_t *object, const char *key)
{
    if (field_is(object, key, "none"))
        r->tool_policy = TOOLS_NONE;
    else if (field_is(object, key, "required") || field_is(object, key, "any"))
        r->tool_policy = TOOLS_REQUIRED;
    else
        return field_is(object, key, "auto");
    return true;
}

static int read_choice_object(struct chat_request *r, json_t *choice, struct trit_error *err)
{
    int rc = field_bool(choice, "disable_parallel_tool_use", &r->single_call, err);
    if (rc || read_policy(r, choice, "type"))
        return rc;
    json_t *names = json_object();
    rc = field_is(choice, "type", "allowed_tools") ? keep_allowed(r, choice, names, err)
                                                   : force_tool(r, choice, names, err);
    json_decref(names);
    return rc;
}

static int parse_tool_choice(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    json_t *choice = field_get(body, "tool_choice");
    bool parallel = true;
    int rc = field_bool(body, "parallel_tool_calls", &parallel, err);
    r->single_call = !parallel;
    if (!rc && json_is_object(choice))
        rc = error_within(read_choice_object(r, choice, err), "tool_choice", err);
    else if (!rc && choice && !read_policy(r, body, "tool_choice"))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "tool_choice: must be auto, none, required, or an object that names a tool");
    if (!rc && r->tool_policy == TOOLS_REQUIRED && !json_array_size(r->tools))
        rc = fail(err, TRIT_E_ARGUMENT, "tool_choice: asks for a call, but there are no tools");
    return rc;
}

int request_parse_tool_choice(struct api_request *r, const json_t *body, struct trit_error *err)
{
    bool declined =
        field_is(body, "tool_choice", "none") || field_is(body, "tool_choice.type", "none");
    if (r->hosted_tool && !json_array_size(r->chat.tools) && !declined)
        return fail(err, TRIT_E_ARGUMENT,
                    "tools: '%.64s' is a hosted tool, and this server runs none; only tools that "
                    "the client describes and runs itself work",
                    r->hosted_tool);
    return parse_tool_choice(&r->chat, body, err);
}
