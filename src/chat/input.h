/* A caller's request, in the forms that the template and the grammar take. */
#ifndef TRIT_CHAT_INPUT_H
#define TRIT_CHAT_INPUT_H

#include "base/json.h"

/* Starts zeroed. */
struct input {
    json_t *messages, *tools;
    json_t *schema;            /* or NULL */
    struct trit_image *images; /* of all the messages; the pixels are the caller's */
    size_t n_images;
};

/* Errors name the field, as in "messages[2]: text: ...". Free the input even after a failure. */
int input_read(struct input *in, const struct trit_request *request, const struct trit_model *model,
               struct trit_error *err);
void input_free(struct input *in);

#endif
