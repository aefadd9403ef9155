/* The files of the page, which embed.cmake turns into these tables. */
#ifndef TRIT_SERVER_PAGE_ASSETS_H
#define TRIT_SERVER_PAGE_ASSETS_H

#include <stddef.h>

struct asset {
    const char *name; /* under /page/; NULL ends a table */
    const char *etag;
    const char *data;
    size_t size;
};

extern const struct asset page_files[], page_libraries[];

#endif
