/* The fields of a request that set the sampler. They mean what they mean to llama-server. */
#ifndef TRIT_SERVER_PROTOCOLS_SAMPLING_FIELDS_H
#define TRIT_SERVER_PROTOCOLS_SAMPLING_FIELDS_H

#include "server/protocols/request.h"

int request_parse_sampling(struct chat_request *r, const json_t *body, struct trit_error *err);

#endif
