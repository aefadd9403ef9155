/* Files that the build puts in the program; trit_embed() in cmake/embed.cmake makes the tables. */
#ifndef TRIT_BASE_ASSET_H
#define TRIT_BASE_ASSET_H

#include "base/bytes.h"

struct asset {
    const char *name;    /* NULL ends a table */
    const char *etag;    /* a hash of the content, in quotes */
    struct span content; /* a NUL follows it */
};

/* NULL if the table has no such file. */
static inline const struct asset *asset_find(const struct asset *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}

#endif
