/* The output items of recent Responses replies, to which later requests may refer by id. They are
 * held in memory only. Any thread may call these. */
#ifndef TRIT_SERVER_PROTOCOLS_ITEM_STORE_H
#define TRIT_SERVER_PROTOCOLS_ITEM_STORE_H

#include "base/json.h"
#include "engine/cache/tenant.h"

/* Each API key has a room of its own, so that no key can push out the items of another. */
enum { MAX_STORED_ITEMS = 1024, MAX_STORED_BYTES = 4 << 20 };

struct item_store;

/* Each key may keep `room` bytes, up to MAX_STORED_BYTES. Returns NULL if memory ran out. */
struct item_store *item_store_new(uint64_t room);
void item_store_free(struct item_store *store);
/* The memory that the items of all keys take. */
size_t item_store_bytes(struct item_store *store);

/* Keeps a copy of the item, which has an "id", and forgets the caller's oldest items to make room.
 * `caller` is the index of the API key. */
int item_store_put(struct item_store *store, size_t caller, const struct tenant *tenant,
                   const json_t *item, struct trit_error *err);
/* Gives a new copy of the tenant's item, or NULL if there is none. It adds the item's size to
 * *total, and refuses to go past MAX_STORED_BYTES, so that a request cannot multiply one item. */
int item_store_get(struct item_store *store, const struct tenant *tenant, const char *id,
                   size_t *total, json_t **out, struct trit_error *err);

#endif
