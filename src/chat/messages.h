/* From a request's conversation to the messages that its template gets. */
#ifndef TRIT_CHAT_MESSAGES_H
#define TRIT_CHAT_MESSAGES_H

#include "chat/images.h"

/* A new array, or NULL if memory ran out. The images that have pixels become parts, and are added
 * to images->shown. If the conversation ends with the start of a reply and may be repaired, that
 * text goes to `continued` and is no message. */
json_t *messages_for_template(const struct chat_request *r, const struct template_habits *habits,
                              struct prompt_images *images, struct bytes *continued);

#endif
