#include "server/protocols/completions_input.h"

#include "server/protocols/format_fields.h"
#include "server/protocols/refusals.h"

static bool is_batch(const json_t *prompt)
{
    for (size_t i = 0; i < json_array_size(prompt); i++)
        if (json_is_integer(json_array_get(prompt, i)))
            return false;
    return json_array_size(prompt) > 0;
}

/* This is llama-server's {"prompt_string", "multimodal_data"}. */
static int parse_media(struct chat_request *r, json_t **prompt, struct trit_error *err)
{
    json_t *images = NULL;
    int rc = field_array(*prompt, "multimodal_data", &images, err);
    for (size_t i = 0; !rc && i < json_array_size(images); i++)
        rc =
            json_is_string(json_array_get(images, i))
                ? content_add_image(&r->attached, json_array_get(images, i), err)
                : fail(err, TRIT_E_ARGUMENT, "multimodal_data[%zu]: must be a string of base64", i);
    *prompt = field_get(*prompt, "prompt_string");
    if (!rc && !json_is_string(*prompt))
        rc = fail(err, TRIT_E_ARGUMENT, "prompt_string: must be a string");
    return error_within(rc, "prompt", err);
}

static int parse_prompt(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    json_t *prompt = field_get(body, "prompt");
    if (is_batch(prompt) && json_array_size(prompt) > 1)
        return fail(err, TRIT_E_UNSUPPORTED, "prompt: send one prompt in each request");
    if (is_batch(prompt))
        prompt = json_array_get(prompt, 0);
    int rc = json_is_object(json_approximate(prompt)) ? parse_media(r, &prompt, err) : 0;
    if (!rc && !json_is_string(prompt) && !json_is_array(prompt))
        return fail(err, TRIT_E_ARGUMENT, "prompt: must be a string or an array of token ids");
    r->prompt = rc ? NULL : json_incref(prompt);
    return rc;
}

int completions_read(struct exchange *x, struct trit_error *err)
{
    static const struct refusal refused[] = {
        {"add_special_tokens", "true", "send token ids"},
        {"tool_choice", "none auto", "tools need a chat route"},
        {"tools", "", "tools need a chat route"},
    };
    int rc = refuse_fields(x->body, refused, COUNT_OF(refused), err);
    if (!rc)
        rc = parse_prompt(&x->request.chat, x->body, err);
    return rc ? rc : request_parse_format(&x->request, x->body, err);
}
