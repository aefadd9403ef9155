/* The $ref of a JSON schema. */
#ifndef TRIT_TEXT_SCHEMA_REF_H
#define TRIT_TEXT_SCHEMA_REF_H

#include <jansson.h>

enum { SCHEMA_REF_MAX_NAME = 4096 }; /* bytes, of one step */

/* What a reference such as "#/$defs/name" points to within `root`. NULL if it points elsewhere, or
 * is NULL itself: nothing is ever fetched. */
const json_t *schema_ref_resolve(const json_t *root, const char *ref);

#endif
