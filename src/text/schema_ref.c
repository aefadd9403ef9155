#include "text/schema_ref.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Decodes one step of a JSON pointer in a URI fragment, and returns where it stopped. */
static const char *read_step(const char *at, char name[SCHEMA_REF_MAX_NAME + 1], size_t *size)
{
    for (*size = 0; *at && *at != '/' && *size < SCHEMA_REF_MAX_NAME; at++) {
        char c = *at;
        if (c == '~' && (at[1] == '0' || at[1] == '1')) {
            c = *++at == '0' ? '~' : '/';
        } else if (c == '%' && isxdigit((uint8_t)at[1]) && isxdigit((uint8_t)at[2])) {
            c = (char)strtol((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        }
        name[(*size)++] = c;
    }
    name[*size] = '\0';
    return at;
}

const json_t *schema_ref_resolve(const json_t *root, const char *ref)
{
    if (!ref || *ref++ != '#')
        return NULL;
    while (root && *ref == '/') {
        char name[SCHEMA_REF_MAX_NAME + 1];
        size_t size;
        ref = read_step(ref + 1, name, &size);
        bool is_index = size && strspn(name, "0123456789") == size;
        root = json_is_array(root) && is_index ? json_array_get(root, strtoul(name, NULL, 10))
                                               : json_object_getn(root, name, size);
    }
    return *ref ? NULL : root;
}
