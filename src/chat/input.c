#include "chat/input.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "engine/engine.h"

/* Passes on a status, and says which item of a list was at fault. */
static int within(int rc, const char *list, size_t index, struct trit_error *err)
{
    char place[48];
    snprintf(place, sizeof place, "%s[%zu]", list, index);
    if (rc && rc != TRIT_E_NOMEM)
        error_prefix(err, place);
    return rc;
}

static const char *or_empty(const char *text)
{
    return text ? text : "";
}

static int check_text(const char *text, const char *field, struct trit_error *err)
{
    return utf8_check(span_of(or_empty(text)), field, err);
}

static int check_filled(const char *text, const char *field, struct trit_error *err)
{
    return text && *text ? check_text(text, field, err)
                         : fail(err, TRIT_E_ARGUMENT, "%s: is empty", field);
}

static int read_object(const char *text, const char *field, json_t **out, struct trit_error *err)
{
    int rc = json_parse_exact(span_of(text), JSON_ALLOW_NUL, out, err);
    if (!rc && !json_is_object(*out)) {
        json_decref(*out);
        *out = NULL;
        rc = fail(err, TRIT_E_FORMAT, "not a JSON object");
    }
    if (rc == TRIT_E_FORMAT) {
        error_prefix(err, field);
        rc = TRIT_E_ARGUMENT;
        if (err)
            err->status = rc;
    }
    return rc;
}

/* Adds {"type": "function", "function": {"name", "description", key: the object in `text`}}. */
static int add_function(json_t *list, const char *name, const char *description, const char *key,
                        const char *text, struct trit_error *err)
{
    json_t *object = NULL;
    int rc = check_filled(name, "name", err);
    if (!rc)
        rc = check_text(description, "description", err);
    if (!rc)
        rc = read_object(text, key, &object, err);
    if (rc)
        return rc;
    json_t *function = json_put(json_object(), "name", json_string(name));
    if (description)
        function = json_put(function, "description", json_string(description));
    json_t *entry = json_put(json_pack("{ss}", "type", "function"), "function",
                             json_put(function, key, object));
    return json_array_append_new(list, entry) ? fail_nomem(err) : 0;
}

static int add_tool(json_t *tools, const struct trit_tool *t, struct trit_error *err)
{
    const char *none = "{\"type\": \"object\", \"properties\": {}}";
    return add_function(tools, t->name, t->description, "parameters",
                        t->parameters ? t->parameters : none, err);
}

/* Messages */

static int add_calls(json_t *message, const struct trit_message *m, struct trit_error *err)
{
    json_t *calls = json_array();
    int rc = json_object_set_new(message, "tool_calls", calls) ? fail_nomem(err) : 0;
    for (size_t i = 0; !rc && i < m->n_calls; i++) {
        const struct trit_call *c = &m->calls[i];
        rc = add_function(calls, c->name, NULL, "arguments", c->arguments ? c->arguments : "{}",
                          err);
        rc = within(rc, "calls", i, err);
    }
    return rc;
}

static json_t *content_of(const struct trit_message *m)
{
    if (!m->n_images)
        return json_string(or_empty(m->text));
    json_t *parts = json_array();
    for (size_t i = 0; i < m->n_images; i++)
        parts = json_push(parts, json_pack("{ss}", "type", "image"));
    return json_push(parts, json_pack("{ss ss}", "type", "text", "text", or_empty(m->text)));
}

static bool has_role(const struct trit_message *m, const char *role)
{
    return !strcmp(or_empty(m->role), role);
}

static int check_message(const struct trit_message *m, struct trit_error *err)
{
    bool assistant = has_role(m, "assistant"), sees = has_role(m, "user") || has_role(m, "tool");
    if (!assistant && !sees && !has_role(m, "system"))
        return fail(err, TRIT_E_ARGUMENT, "role: must be system, user, assistant or tool");
    if (!assistant && (m->n_calls || *or_empty(m->reasoning)))
        return fail(err, TRIT_E_ARGUMENT, "only the assistant has reasoning and calls");
    if (!sees && m->n_images)
        return fail(err, TRIT_E_ARGUMENT, "images: only the user and tools can show them");
    int rc = check_text(m->text, "text", err);
    return rc ? rc : check_text(m->reasoning, "reasoning", err);
}

static int add_message(struct input *in, const struct trit_message *m, struct trit_error *err)
{
    int rc = check_message(m, err);
    if (rc)
        return rc;
    json_t *message = json_put(json_pack("{ss}", "role", m->role), "content", content_of(m));
    /* Without this field, templates search the text for a think block. */
    if (has_role(m, "assistant"))
        message = json_put(message, "reasoning_content", json_string(or_empty(m->reasoning)));
    if (json_array_append_new(in->messages, message))
        return fail_nomem(err);
    return m->n_calls ? add_calls(message, m, err) : 0;
}

static int gather_images(struct input *in, const struct trit_request *r,
                         const struct trit_model *model, struct trit_error *err)
{
    size_t count = 0;
    for (size_t i = 0; i < r->n_messages; i++)
        count += r->messages[i].n_images;
    if (!count)
        return 0;
    if (!(in->images = calloc(count, sizeof *in->images)))
        return fail_nomem(err);
    for (size_t i = 0; i < r->n_messages; i++)
        for (size_t j = 0; j < r->messages[i].n_images; j++)
            in->images[in->n_images++] = r->messages[i].images[j];
    return engine_check_images(model, in->images, count, err);
}

int input_read(struct input *in, const struct trit_request *request, const struct trit_model *model,
               struct trit_error *err)
{
    if (!request->n_messages)
        return fail(err, TRIT_E_ARGUMENT, "messages: there are none");
    in->messages = json_array();
    in->tools = json_array();
    int rc = in->messages && in->tools ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < request->n_messages; i++)
        rc = within(add_message(in, &request->messages[i], err), "messages", i, err);
    for (size_t i = 0; !rc && i < request->n_tools; i++)
        rc = within(add_tool(in->tools, &request->tools[i], err), "tools", i, err);
    for (size_t i = 0; !rc && i < request->n_stop; i++)
        rc = within(check_filled(request->stop[i], "the text", err), "stop", i, err);
    if (!rc && request->schema)
        rc = read_object(request->schema, "schema", &in->schema, err);
    return rc ? rc : gather_images(in, request, model, err);
}

void input_free(struct input *in)
{
    json_decref(in->messages);
    json_decref(in->tools);
    json_decref(in->schema);
    free(in->images);
    *in = (struct input){0};
}
