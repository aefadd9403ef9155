#include "chat/library_input.h"

#include <stdio.h>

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

static int add_tool(struct chat_request *r, const struct trit_tool *t, struct trit_error *err)
{
    json_t *parameters = NULL, *description = NULL;
    int rc = check_filled(t->name, "name", err);
    if (!rc)
        rc = check_text(t->description, "description", err);
    if (!rc && t->parameters)
        rc = read_object(t->parameters, "parameters", &parameters, err);
    if (!rc && t->description && !(description = json_string(t->description)))
        rc = fail_nomem(err);
    if (!rc)
        rc = chat_request_add_tool(r, t->name, description, parameters, t->strict, err);
    json_decref(description);
    json_decref(parameters);
    return rc;
}

/* Messages. Images and arguments that cannot be used are errors in the `newest`, and become notes
 * in any other. */

static int add_call(struct turn *turn, const struct trit_call *call, bool newest,
                    struct trit_error *err)
{
    const char *text = call->arguments ? call->arguments : "{}";
    json_t *arguments = NULL;
    int rc = check_filled(call->name, "name", err);
    if (!rc && newest)
        rc = read_object(text, "arguments", &arguments, err);
    else if (!rc && !(arguments = json_text(text, strlen(text))))
        rc = fail_nomem(err);
    if (!rc)
        rc = turn_add_call(turn, NULL, call->name, arguments, err);
    json_decref(arguments);
    return rc;
}

static int add_images(struct turn *turn, const struct trit_message *m, bool newest,
                      const struct trit_model *model, struct trit_error *err)
{
    int rc = newest && m->n_images ? engine_check_images(model, m->images, m->n_images, err) : 0;
    for (size_t i = 0; !rc && i < m->n_images; i++)
        rc = engine_check_images(model, &m->images[i], 1, NULL)
                 ? content_add_image(&turn->content, NULL, err)
                 : content_add_pixels(&turn->content, &m->images[i], err);
    return rc;
}

static int check_message(const struct trit_message *m, enum message_role *role,
                         struct trit_error *err)
{
    static const char *const ROLES[] = {
        [ROLE_SYSTEM] = "system",
        [ROLE_USER] = "user",
        [ROLE_ASSISTANT] = "assistant",
        [ROLE_TOOL] = "tool",
    };
    size_t index = 0;
    while (index < COUNT_OF(ROLES) && strcmp(or_empty(m->role), ROLES[index]) != 0)
        index++;
    if (index == COUNT_OF(ROLES))
        return fail(err, TRIT_E_ARGUMENT, "role: must be system, user, assistant or tool");
    *role = (enum message_role)index;
    if (*role != ROLE_ASSISTANT && (m->n_calls || *or_empty(m->reasoning)))
        return fail(err, TRIT_E_ARGUMENT, "only the assistant has reasoning and calls");
    if (*role != ROLE_USER && *role != ROLE_TOOL && m->n_images)
        return fail(err, TRIT_E_ARGUMENT, "images: only the user and tools can show them");
    int rc = check_text(m->text, "text", err);
    if (!rc)
        rc = check_text(m->name, "name", err);
    return rc ? rc : check_text(m->reasoning, "reasoning", err);
}

static int add_message(struct conversation *c, const struct trit_message *m, bool newest,
                       const struct trit_model *model, struct trit_error *err)
{
    enum message_role role = ROLE_USER;
    struct turn *turn;
    int rc = check_message(m, &role, err);
    if (!rc)
        rc = conversation_add(c, role, &turn, err);
    if (rc)
        return rc;
    turn->name = m->name;
    rc = add_images(turn, m, newest, model, err);
    if (!rc)
        rc = content_add_text(&turn->content, span_of(or_empty(m->text)), err);
    if (!rc)
        rc = content_add_text(&turn->reasoning, span_of(or_empty(m->reasoning)), err);
    for (size_t i = 0; !rc && i < m->n_calls; i++)
        rc = within(add_call(turn, &m->calls[i], newest, err), "calls", i, err);
    return rc;
}

/* Settings */

static struct number given(double value)
{
    return (struct number){.given = true, .value = value};
}

static struct sampling_overrides overrides_of(const struct trit_sampling *s)
{
    return (struct sampling_overrides){
        .temperature = given(s->temperature),
        .top_k = given(s->top_k),
        .top_p = given(s->top_p == 0 ? 1 : s->top_p),
        .min_p = given(s->min_p),
        .repeat_penalty = given(s->repeat_penalty == 0 ? 1 : s->repeat_penalty),
        .presence_penalty = given(s->presence_penalty),
        .frequency_penalty = given(s->frequency_penalty),
    };
}

static int read_settings(struct chat_request *out, const struct trit_request *r,
                         struct trit_error *err)
{
    static const enum thinking EFFORTS[] = {
        [TRIT_THINK_DEFAULT] = THINKING_DEFAULT, [TRIT_THINK_OFF] = THINKING_OFF,
        [TRIT_THINK_LOW] = THINKING_LOW,         [TRIT_THINK_MEDIUM] = THINKING_MEDIUM,
        [TRIT_THINK_HIGH] = THINKING_HIGH,       [TRIT_THINK_ON] = THINKING_ON,
    };
    if ((size_t)r->thinking >= COUNT_OF(EFFORTS))
        return fail(err, TRIT_E_ARGUMENT, "thinking: %d is not a level", (int)r->thinking);
    out->thinking = EFFORTS[r->thinking];
    if (r->sampling)
        out->sampling = overrides_of(r->sampling);
    if (r->max_tokens && r->max_tokens <= INT32_MAX)
        out->max_tokens = given((double)r->max_tokens);
    int rc = 0;
    for (size_t i = 0; !rc && i < r->n_stop; i++) {
        rc = within(check_filled(r->stop[i], "the text", err), "stop", i, err);
        if (!rc)
            rc = chat_request_add_stop(out, r->stop[i], err);
    }
    if (rc || !r->schema)
        return rc;
    out->format = OUTPUT_JSON_SCHEMA;
    out->strict_schema = true;
    return read_object(r->schema, "schema", &out->schema, err);
}

int library_input_read(struct chat_request *out, const struct trit_request *request,
                       const struct trit_model *model, struct trit_error *err)
{
    if (!request->n_messages)
        return fail(err, TRIT_E_ARGUMENT, "messages: there are none");
    int rc = 0;
    for (size_t i = 0; !rc && i < request->n_messages; i++) {
        bool newest = i + 1 == request->n_messages;
        rc = add_message(&out->conversation, &request->messages[i], newest, model, err);
        rc = within(rc, "messages", i, err);
    }
    for (size_t i = 0; !rc && i < request->n_tools; i++)
        rc = within(add_tool(out, &request->tools[i], err), "tools", i, err);
    return rc ? rc : read_settings(out, request, err);
}
