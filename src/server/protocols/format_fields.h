/* The fields that constrain the form of an answer, under the spellings of every protocol. */
#ifndef TRIT_SERVER_PROTOCOLS_FORMAT_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_FORMAT_FIELDS_H

#include "server/protocols/request.h"

/* `object` is the body, or an update within the conversation, which overrides what it names. Two
 * fields of one object that ask for different forms are refused. */
int request_parse_format(struct api_request *r, const json_t *object, struct trit_error *err);

#endif
