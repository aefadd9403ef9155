#include "server/protocols/chat_fields.h"

#include <string.h>

/* Thinking */

enum knob { TOGGLE = 1 << 0, EFFORT = 1 << 1, BUDGET = 1 << 2 };

/* Of two spellings, the later wins. */
static const struct spelling {
    const char *parent, *key;
    unsigned knobs;
} SPELLINGS[] = {
    {NULL, "think", TOGGLE | EFFORT},
    {NULL, "enable_thinking", TOGGLE},
    {"reasoning", "enabled", TOGGLE},
    {"chat_template_kwargs", "enable_thinking", TOGGLE},
    {"thinking", "type", TOGGLE | EFFORT},
    {"output_config", "effort", EFFORT},
    {"reasoning", "effort", EFFORT},
    {NULL, "reasoning_effort", EFFORT},
    {"chat_template_kwargs", "reasoning_effort", EFFORT},
    {"thinking", "budget_tokens", BUDGET},
    {"reasoning", "max_tokens", BUDGET},
    {"chat_template_kwargs", "thinking_budget", BUDGET},
    {NULL, "thinking_budget", BUDGET},
    {NULL, "reasoning_budget_tokens", BUDGET},
    {NULL, "thinking_budget_tokens", BUDGET},
};

enum toggle { LEFT_ALONE, SWITCHED_ON, SWITCHED_OFF };

/* A word that is not known leaves the default, since every client has efforts of its own. */
static void read_word(struct api_request *r, const char *word, enum toggle *toggle)
{
    if (!strcmp(word, "enabled") || !strcmp(word, "adaptive"))
        *toggle = SWITCHED_ON;
    else if (!strcmp(word, "disabled"))
        *toggle = SWITCHED_OFF;
    else
        thinking_from_name(word, &r->chat.thinking);
}

static int read_spelling(struct api_request *r, const json_t *object, const struct spelling *s,
                         enum toggle *toggle, struct trit_error *err)
{
    const json_t *value = field_get(object, s->key);
    if (!value)
        return 0;
    if (s->knobs == BUDGET)
        return field_whole(object, s->key, -1, 0x1p53, &r->chat.thinking_budget, err);
    if (s->knobs & TOGGLE && json_is_boolean(value))
        *toggle = json_is_true(value) ? SWITCHED_ON : SWITCHED_OFF;
    else if (s->knobs & EFFORT && json_is_string(value))
        read_word(r, json_string_value(value), toggle);
    else
        return fail(err, TRIT_E_ARGUMENT, "%s: must be %s", s->key,
                    s->knobs & EFFORT ? "a string" : "true or false");
    return 0;
}

static int parse_thinking(struct api_request *r, const json_t *body, struct trit_error *err)
{
    enum toggle toggle = LEFT_ALONE;
    for (const struct spelling *s = SPELLINGS; s < SPELLINGS + COUNT_OF(SPELLINGS); s++) {
        json_t *parent = NULL;
        int rc = s->parent ? field_object(body, s->parent, &parent, err) : 0;
        if (!rc)
            rc = error_within(read_spelling(r, s->parent ? parent : body, s, &toggle, err),
                              s->parent, err);
        if (rc)
            return rc;
    }
    if (toggle == SWITCHED_OFF)
        r->chat.thinking = THINKING_OFF;
    else if (toggle == SWITCHED_ON && r->chat.thinking == THINKING_DEFAULT)
        r->chat.thinking = THINKING_ON;
    return 0;
}

/* Tools */

json_t *tool_flat_name(const char *space, const char *name)
{
    if (!space || !*space)
        return json_string(name);
    return json_sprintf("%s%s%s", space, space[strlen(space) - 1] == '_' ? "" : "__", name);
}

int request_add_tool(struct api_request *r, const char *name, const json_t *function,
                     const char *schema_key, struct trit_error *err)
{
    json_t *description = field_get(function, "description");
    json_t *schema = field_get(function, schema_key);
    if (description && !json_is_string(description))
        return fail(err, TRIT_E_ARGUMENT, "description: must be a string");
    if (schema && !json_is_object(schema) && !json_is_boolean(schema))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a JSON schema", schema_key);
    schema = schema ? json_incref(schema) : json_pack("{ss s{}}", "type", "object", "properties");
    json_t *tool = json_pack("{ss s{ss sO* so}}", "type", "function", "function", "name", name,
                             "description", description, "parameters", schema);
    r->chat.tools = json_push(r->chat.tools ? r->chat.tools : json_array(), tool);
    return r->chat.tools ? 0 : fail_nomem(err);
}

static const char *name_of(const json_t *tool)
{
    return json_string_value(json_object_get(json_object_get(tool, "function"), "name"));
}

/* Adds the name of the tool that `reference` means to the keys of the object `names`. */
static int note_reference(void *names, json_t *reference, struct trit_error *err)
{
    const json_t *function = field_get(reference, "function");
    const char *name, *space = json_string_value(field_get(reference, "namespace"));
    int rc = field_name(function ? function : reference, "name", &name, err);
    if (rc)
        return error_within(rc, function ? "function" : NULL, err);
    json_t *flat = tool_flat_name(space, name);
    return json_object_set_new(names, json_string_value(flat), flat) ? fail_nomem(err) : 0;
}

static int force_tool(struct api_request *r, json_t *choice, json_t *names, struct trit_error *err)
{
    int rc = note_reference(names, choice, err);
    for (size_t i = 0; !rc && i < json_array_size(r->chat.tools); i++) {
        const char *name = name_of(json_array_get(r->chat.tools, i));
        if (json_object_get(names, name))
            r->chat.forced_tool = name;
    }
    r->chat.tool_policy = TOOLS_REQUIRED;
    if (!rc && !r->chat.forced_tool)
        return fail(err, TRIT_E_ARGUMENT, "name: '%.64s' is not among the tools",
                    json_object_iter_key(json_object_iter(names)));
    return rc;
}

static int keep_allowed(struct api_request *r, json_t *choice, json_t *names,
                        struct trit_error *err)
{
    const json_t *nested = field_get(choice, "allowed_tools"), *allowed = nested ? nested : choice;
    int rc = field_each(allowed, "tools", note_reference, names, err);
    if (rc)
        return error_within(rc, nested ? "allowed_tools" : NULL, err);
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(r->chat.tools); i++) {
        json_t *tool = json_array_get(r->chat.tools, i);
        if (json_object_get(names, name_of(tool)))
            kept = json_push(kept, json_incref(tool));
    }
    json_decref(r->chat.tools);
    r->chat.tools = kept;
    r->chat.tool_policy = field_is(allowed, "mode", "required") ? TOOLS_REQUIRED : TOOLS_AUTO;
    return kept ? 0 : fail_nomem(err);
}

static bool read_policy(struct api_request *r, const json_t *object, const char *key)
{
    if (field_is(object, key, "none"))
        r->chat.tool_policy = TOOLS_NONE;
    else if (field_is(object, key, "required") || field_is(object, key, "any"))
        r->chat.tool_policy = TOOLS_REQUIRED;
    else
        return field_is(object, key, "auto");
    return true;
}

static int read_choice_object(struct api_request *r, json_t *choice, struct trit_error *err)
{
    int rc = field_bool(choice, "disable_parallel_tool_use", &r->chat.single_call, err);
    if (rc || read_policy(r, choice, "type"))
        return rc;
    json_t *names = json_object();
    rc = field_is(choice, "type", "allowed_tools") ? keep_allowed(r, choice, names, err)
                                                   : force_tool(r, choice, names, err);
    json_decref(names);
    return rc;
}

static int parse_tool_choice(struct api_request *r, const json_t *body, struct trit_error *err)
{
    json_t *choice = field_get(body, "tool_choice");
    bool parallel = true;
    int rc = field_bool(body, "parallel_tool_calls", &parallel, err);
    r->chat.single_call = !parallel;
    if (!rc && json_is_object(choice))
        rc = error_within(read_choice_object(r, choice, err), "tool_choice", err);
    else if (!rc && choice && !read_policy(r, body, "tool_choice"))
        rc = fail(err, TRIT_E_ARGUMENT,
                  "tool_choice: must be auto, none, required, or an object that names a tool");
    if (!rc && r->chat.tool_policy == TOOLS_REQUIRED && !json_array_size(r->chat.tools))
        rc = fail(err, TRIT_E_ARGUMENT, "tool_choice: asks for a call, but there are no tools");
    return rc;
}

/* The form of the answer */

static int read_schema(struct api_request *r, const json_t *object, const char *key,
                       struct trit_error *err)
{
    json_t *schema = field_get(object, key);
    if (!json_is_object(schema) && !json_is_boolean(schema))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a JSON schema", key);
    json_decref(r->chat.schema);
    r->chat.schema = json_incref(schema);
    r->chat.format = OUTPUT_JSON_SCHEMA;
    r->chat.strict_schema = json_is_true(json_object_get(object, "strict"));
    return 0;
}

static int read_format(struct api_request *r, const json_t *format, struct trit_error *err)
{
    const json_t *nested = field_get(format, "json_schema");
    bool object = field_is(format, "type", "json_object");
    if (!field_get(format, "type") || field_is(format, "type", "text"))
        return 0;
    if (!object && !field_is(format, "type", "json_schema"))
        return fail(err, TRIT_E_ARGUMENT, "type: must be text, json_object or json_schema");
    if (object && !field_get(format, "schema")) {
        r->chat.format = OUTPUT_JSON_OBJECT;
        return 0;
    }
    return error_within(read_schema(r, nested ? nested : format, "schema", err),
                        nested ? "json_schema" : NULL, err);
}

static int parse_format_at(struct api_request *r, const json_t *object, const char *key,
                           struct trit_error *err)
{
    json_t *format = NULL;
    int rc = field_object(object, key, &format, err);
    return rc ? rc : error_within(read_format(r, format, err), key, err);
}

static int parse_format(struct api_request *r, const json_t *body, struct trit_error *err)
{
    static const struct {
        const char *parent, *key;
    } places[] = {
        {NULL, "response_format"},
        {NULL, "output_format"},
        {"text", "format"},
        {"output_config", "format"},
    };
    int rc = field_get(body, "json_schema") ? read_schema(r, body, "json_schema", err) : 0;
    for (size_t i = 0; !rc && i < COUNT_OF(places); i++) {
        const char *parent = places[i].parent;
        const json_t *object = parent ? field_get(body, parent) : body;
        rc = error_within(parse_format_at(r, object, places[i].key, err), parent, err);
    }
    return rc;
}

int request_parse_chat_fields(struct api_request *r, const json_t *body, struct trit_error *err)
{
    int rc = parse_thinking(r, body, err);
    if (!rc)
        rc = parse_tool_choice(r, body, err);
    return rc ? rc : parse_format(r, body, err);
}

int request_expect_one_choice(const struct api_request *r, struct trit_error *err)
{
    return r->chat.n > 1
               ? fail(err, TRIT_E_ARGUMENT, "n: must be 1; /v1/chat/completions gives more")
               : 0;
}

/* Replies */

json_t *with_stop_cause(json_t *object, enum ending ending)
{
    return ending == ENDED_BY_LOOP ? json_put(object, "stop_cause", json_string("loop")) : object;
}

json_t *openai_input_tokens(size_t prompt_tokens)
{
    return json_pack("{ss sI}", "object", "response.input_tokens", "input_tokens",
                     (json_int_t)prompt_tokens);
}
