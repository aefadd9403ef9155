/* The hub's routes. Each call retries what may pass. `err` is not NULL. */
#ifndef TRIT_HUB_API_H
#define TRIT_HUB_API_H

#include "hub/cache.h"
#include "hub/http.h"

/* The newest commit of the main branch. */
int api_main_commit(struct http *http, const char *repo, struct commit *out,
                    struct trit_error *err);
int api_listing(struct http *http, const char *repo, const char *commit, struct listing *out,
                struct trit_error *err);

int api_file_url(const struct http *http, const char *repo, const char *commit, const char *path,
                 struct bytes *out, struct trit_error *err);
/* Asks about a file before any of it is fetched. Fills in a digest that is unknown, and gives
 * TRIT_E_NOT_FOUND if the hub has a different file under that name. */
int api_confirm(struct http *http, const char *url, struct repo_file *file, struct trit_error *err);

/* Reads exactly `size` bytes of a file, which are more than none, from `offset` on. */
int api_read_range(struct http *http, const char *url, uint64_t offset, void *out, size_t size,
                   struct trit_error *err);

/* The error for an HTML page where data was due. */
int api_fail_web_page(const struct http *http, struct trit_error *err);

#endif
