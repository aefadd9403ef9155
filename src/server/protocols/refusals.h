/* Fields that would change a reply in a way that trit does not offer. Front ends send all their
 * settings with every request, so such a field is refused only if its value asks for something. */
#ifndef TRIT_SERVER_PROTOCOLS_REFUSALS_H
#define TRIT_SERVER_PROTOCOLS_REFUSALS_H

#include "server/protocols/fields.h"

struct refusal {
    const char *path;
    /* The values that ask for nothing, separated by blanks: words, numbers, true, false, {}, and
     * "negative" for any number below 0. Null, "" and [] always pass, and so does an array of
     * values that pass. */
    const char *neutral;
    const char *advice; /* NULL: leave it out */
};

/* TRIT_E_ARGUMENT names the first field of the table that has another value. */
int refuse_fields(const json_t *object, const struct refusal *table, size_t count,
                  struct trit_error *err);
/* The same for the fields that mean the same in every protocol. */
int refuse_common_fields(const json_t *body, struct trit_error *err);

#endif
