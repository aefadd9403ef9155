#include "server/protocols/thinking_fields.h"

#include <string.h>

enum knob { TOGGLE = 1 << 0, EFFORT = 1 << 1, BUDGET = 1 << 2 };

/* Of two spellings, the later wins. */
static const struct spelling {
    const char *path;
    unsigned knobs;
} SPELLINGS[] = {
    {"think", TOGGLE | EFFORT},
    {"enable_thinking", TOGGLE},
    {"reasoning.enabled", TOGGLE},
    {"chat_template_kwargs.enable_thinking", TOGGLE},
    {"thinking.type", TOGGLE | EFFORT},
    {"output_config.effort", EFFORT},
    {"reasoning.effort", EFFORT},
    {"reasoning_effort", EFFORT},
    {"chat_template_kwargs.reasoning_effort", EFFORT},
    {"thinking.budget_tokens", BUDGET},
    {"reasoning.max_tokens", BUDGET},
    {"chat_template_kwargs.thinking_budget", BUDGET},
    {"thinking_budget", BUDGET},
    {"thinking_token_budget", BUDGET},
    {"reasoning_budget_tokens", BUDGET},
    {"thinking_budget_tokens", BUDGET},
};

enum toggle { LEFT_ALONE, SWITCHED_ON, SWITCHED_OFF };

/* A word that is not known leaves the default, since every client has efforts of its own. */
static void read_word(struct chat_request *r, const char *word, enum toggle *toggle)
{
    if (!strcmp(word, "enabled") || !strcmp(word, "adaptive"))
        *toggle = SWITCHED_ON;
    else if (!strcmp(word, "disabled"))
        *toggle = SWITCHED_OFF;
    else
        thinking_from_name(word, &r->thinking);
}

static int read_spelling(struct api_request *r, const json_t *object, const struct spelling *s,
                         enum toggle *toggle, struct trit_error *err)
{
    const json_t *value = field_get(object, s->path);
    if (!value)
        return 0;
    r->asks_for_thought = true;
    if (s->knobs == BUDGET)
        return field_whole(object, s->path, -1, 0x1p53, &r->chat.thinking_budget, err);
    if (s->knobs & TOGGLE && json_is_boolean(value))
        *toggle = json_is_true(value) ? SWITCHED_ON : SWITCHED_OFF;
    else if (s->knobs & EFFORT && json_is_string(value))
        read_word(&r->chat, json_string_value(value), toggle);
    else
        return fail(err, TRIT_E_ARGUMENT, "%s: must be %s", s->path,
                    s->knobs & EFFORT ? "a string" : "true or false");
    return 0;
}

/* The field says whether the model sees its thoughts from before the last query. */
static int parse_context(struct chat_request *r, const json_t *object, struct trit_error *err)
{
    static const char path[] = "reasoning.context";
    if (!field_get(object, path) || field_is(object, path, "auto"))
        return 0;
    if (!field_is_among(object, path, "all_turns current_turn"))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be auto, current_turn or all_turns", path);
    r->variables = json_put(r->variables ? r->variables : json_object(), "preserve_thinking",
                            json_boolean(field_is(object, path, "all_turns")));
    return r->variables ? 0 : fail_nomem(err);
}

int request_parse_thinking(struct api_request *r, const json_t *object, struct trit_error *err)
{
    enum toggle toggle = LEFT_ALONE;
    json_t *parent;
    int rc = field_object(object, "thinking", &parent, err);
    if (!rc)
        rc = field_object(object, "output_config", &parent, err);
    for (size_t i = 0; !rc && i < COUNT_OF(SPELLINGS); i++)
        rc = read_spelling(r, object, &SPELLINGS[i], &toggle, err);
    if (toggle == SWITCHED_OFF)
        r->chat.thinking = THINKING_OFF;
    else if (toggle == SWITCHED_ON && r->chat.thinking == THINKING_DEFAULT)
        r->chat.thinking = THINKING_ON;
    return rc ? rc : parse_context(&r->chat, object, err);
}
