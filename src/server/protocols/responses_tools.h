/* The tools of OpenAI's Responses protocol, with the kinds that Codex adds. The model sees each as
 * a function. */
#ifndef TRIT_SERVER_PROTOCOLS_RESPONSES_TOOLS_H
#define TRIT_SERVER_PROTOCOLS_RESPONSES_TOOLS_H

#include "server/protocols/tool_fields.h"

/* This is the name of the tool by which the model asks the client for more tools. */
#define TOOL_SEARCH "tool_search"

/* Adds the tools in object["tools"] to the request. For each, the object `origins` gets the name
 * that the model sees as a key, and the client's own {"type", "name", "namespace" (if any)} as its
 * value. `names` is NULL, or content that gets a line with each of those keys. */
int responses_read_tools(struct exchange *x, const json_t *object, json_t *origins,
                         struct content *names, struct trit_error *err);

#endif
