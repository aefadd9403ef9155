/* The request of Anthropic's Messages. */
#ifndef TRIT_SERVER_PROTOCOLS_MESSAGES_INPUT_H
#define TRIT_SERVER_PROTOCOLS_MESSAGES_INPUT_H

#include "server/protocols/exchange.h"

/* Clients keep a thinking block only if it is signed. A signature is the base64 of this mark and,
 * if the block does not show its thought, of the thought. So that comes back with the block. */
#define SIGNATURE_MARK "trit"

int messages_read(struct exchange *x, struct trit_error *err);

#endif
