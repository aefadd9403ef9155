/* The request of OpenAI's Chat Completions. */
#ifndef TRIT_SERVER_PROTOCOLS_CHAT_INPUT_H
#define TRIT_SERVER_PROTOCOLS_CHAT_INPUT_H

#include "server/protocols/exchange.h"

int chat_read(struct exchange *x, struct trit_error *err);

#endif
