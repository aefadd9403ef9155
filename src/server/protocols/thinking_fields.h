/* The fields that say how a reply thinks, under the spellings of every protocol. */
#ifndef TRIT_SERVER_PROTOCOLS_THINKING_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_THINKING_FIELDS_H

#include "server/protocols/request.h"

/* `object` is the body, or an update within the conversation, which overrides what it names. */
int request_parse_thinking(struct api_request *r, const json_t *object, struct trit_error *err);

#endif
