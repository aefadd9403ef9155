/* The fields that Chat Completions, Responses and Messages have in common, under any of their
 * spellings: thinking, tools and the form of the answer. Mistakes are worded as in fields.h. */
#ifndef TRIT_SERVER_PROTOCOLS_CHAT_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_CHAT_FIELDS_H

#include "server/protocols/exchange.h"

/* Adds a tool, whose schema is function[schema_key], to r->chat.tools. */
int request_add_tool(struct api_request *r, const char *name, const json_t *function,
                     const char *schema_key, struct trit_error *err);
/* Reads the rest. The tools must have been added. */
int request_parse_chat_fields(struct api_request *r, const json_t *body, struct trit_error *err);
/* Refuses `n` above 1, for a protocol that has no place for more. */
int request_expect_one_choice(const struct api_request *r, struct trit_error *err);

/* What the model calls a tool of a namespace, which may be NULL. A new string; NULL if memory ran
 * out. */
json_t *tool_flat_name(const char *space, const char *name);

/* No protocol has a word for a reply that was stopped because it looped: this adds
 * "stop_cause": "loop" to the object that says how it ended. As json_put(). */
json_t *with_stop_cause(json_t *object, enum ending ending);
/* The body of OpenAI's /input_tokens. */
json_t *openai_input_tokens(size_t prompt_tokens);

#endif
