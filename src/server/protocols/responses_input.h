/* The request of OpenAI's Responses protocol, with the kinds of tool that Codex adds. */
#ifndef TRIT_SERVER_PROTOCOLS_RESPONSES_INPUT_H
#define TRIT_SERVER_PROTOCOLS_RESPONSES_INPUT_H

#include "server/protocols/request.h"

/* The model sees a custom tool as a function with this one parameter. */
#define CUSTOM_TOOL_INPUT "input"

/* `origins` is an object. For each tool, it gets the name that the model sees as a key, and the
 * client's own {"name", "namespace" (if any), "custom"} as its value. */
int responses_read(struct api_request *r, json_t *body, json_t *origins, struct trit_error *err);

#endif
