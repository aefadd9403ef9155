/* A request's tools and its choice among them, under the spellings of every protocol. */
#ifndef TRIT_SERVER_PROTOCOLS_TOOL_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_TOOL_FIELDS_H

#include "server/protocols/exchange.h"

/* The model sees one of OpenAI's custom tools as a function with this one parameter. */
#define CUSTOM_TOOL_INPUT "input"

/* Adds a tool whose schema is function[schema_key]. `preface` goes before its description. */
int request_add_tool(struct api_request *r, const char *name, struct span preface,
                     const json_t *function, const char *schema_key, struct trit_error *err);
void request_remove_tool(struct api_request *r, const char *name);
/* Leaves out a tool that the provider would run or define, such as web search, and tells the client
 * so. Agents offer such tools beside their own, and do well without them. */
int leave_out_hosted_tool(struct exchange *x, const json_t *tool, struct trit_error *err);
/* Reads tool_choice and parallel_tool_calls, once the tools have been added. It refuses a request
 * that depends on a hosted tool: one that chooses it, or has no other. */
int request_parse_tool_choice(struct api_request *r, const json_t *body, struct trit_error *err);

/* What the model calls a tool of a namespace, which may be NULL. A new string; NULL if memory ran
 * out. */
json_t *tool_flat_name(const char *space, const char *name);

#endif
