/* From a request's conversation to the messages that its template gets. */
#ifndef TRIT_CHAT_MESSAGES_H
#define TRIT_CHAT_MESSAGES_H

#include "chat/images.h"

/* Sets input->messages, which is NULL if memory ran out, and input->own. The images that have
 * pixels become parts, and are added to images->shown. If the conversation ends with the start of a
 * reply and may be repaired, that is no message: its text goes to `continued`, and *thought is
 * set to its reasoning. `system`, which may be NULL, stands in for a first system message. */
void messages_for_template(struct template_input *input, const struct chat_request *r,
                           const char *system, const struct template_habits *habits,
                           struct prompt_images *images, struct bytes *continued,
                           struct span *thought);

#endif
