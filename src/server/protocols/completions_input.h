/* The request of the two protocols that take a raw prompt. */
#ifndef TRIT_SERVER_PROTOCOLS_COMPLETIONS_INPUT_H
#define TRIT_SERVER_PROTOCOLS_COMPLETIONS_INPUT_H

#include "server/protocols/exchange.h"

int completions_read(struct exchange *x, struct trit_error *err);

#endif
