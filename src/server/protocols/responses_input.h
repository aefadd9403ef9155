/* The request of OpenAI's Responses protocol. */
#ifndef TRIT_SERVER_PROTOCOLS_RESPONSES_INPUT_H
#define TRIT_SERVER_PROTOCOLS_RESPONSES_INPUT_H

#include "server/protocols/exchange.h"

/* The ids of output items start with these. */
#define REASONING_ID "rs_"
#define MESSAGE_ID "msg_"
#define CALL_ID "fc_"

/* `origins` is an object that responses_read_tools() fills. `recalled` is an array that gets the
 * stored items which the request refers to; it must outlive the request. */
int responses_read(struct exchange *x, json_t *origins, json_t *recalled, struct trit_error *err);

#endif
