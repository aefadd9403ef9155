/* A notice tells the client of something that it asked for and does not get in full. */
#ifndef TRIT_CHAT_NOTICES_H
#define TRIT_CHAT_NOTICES_H

#include "base/json.h"

/* Adds {"type", "message"} to an array, which starts as NULL. The message is one line. */
static inline int notices_add(json_t **notices, const char *type, const char *message,
                              struct trit_error *err)
{
    json_t *notice =
        json_put(json_pack("{ss}", "type", type), "message", json_text(message, strlen(message)));
    *notices = json_push(*notices ? *notices : json_array(), notice);
    return *notices ? 0 : fail_nomem(err);
}

#endif
