/* From the request of include/trit.h to the one that all front ends share. */
#ifndef TRIT_CHAT_LIBRARY_INPUT_H
#define TRIT_CHAT_LIBRARY_INPUT_H

#include "chat/request.h"

/* Fills a zeroed request, which then borrows from the caller's and must be freed even after a
 * failure. Errors name the field, as in "messages[2]: text: ...". */
int library_input_read(struct chat_request *out, const struct trit_request *request,
                       const struct trit_model *model, struct trit_error *err);

#endif
