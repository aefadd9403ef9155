#include "server/protocols/item_store.h"

#include <stdlib.h>

#include "base/os/os.h"

struct stored_item {
    struct stored_item *older;
    size_t caller;
    struct tenant tenant;
    size_t size;
    char text[]; /* the id, a NUL, and the item as JSON */
};

struct item_store {
    struct monitor monitor;
    struct stored_item *newest;
    size_t room, bytes;
};

struct item_store *item_store_new(uint64_t room)
{
    struct item_store *store = malloc(sizeof *store);
    if (store)
        *store =
            (struct item_store){.monitor = MONITOR_INIT,
                                .room = room < MAX_STORED_BYTES ? (size_t)room : MAX_STORED_BYTES};
    return store;
}

static void forget(struct item_store *store, struct stored_item **link)
{
    struct stored_item *item = *link;
    store->bytes -= sizeof *item + item->size;
    *link = item->older;
    free(item);
}

void item_store_free(struct item_store *store)
{
    if (!store)
        return;
    while (store->newest)
        forget(store, &store->newest);
    monitor_destroy(&store->monitor);
    free(store);
}

size_t item_store_bytes(struct item_store *store)
{
    monitor_enter(&store->monitor);
    size_t bytes = store->bytes;
    monitor_leave(&store->monitor);
    return bytes;
}

static void forget_excess(struct item_store *store, size_t caller)
{
    size_t count = 0, size = 0;
    for (struct stored_item **link = &store->newest; *link;) {
        bool own = (*link)->caller == caller;
        if (own && (count == MAX_STORED_ITEMS || size + (*link)->size > store->room)) {
            forget(store, link);
            continue;
        }
        count += own;
        size += own ? (*link)->size : 0;
        link = &(*link)->older;
    }
}

int item_store_put(struct item_store *store, size_t caller, const struct tenant *tenant,
                   const json_t *item, struct trit_error *err)
{
    struct bytes text = {0};
    struct span id = json_span(json_object_get(item, "id"));
    bytes_append(&text, id.data, id.size + 1);
    json_print(&text, item, JSON_COMPACT);
    struct stored_item *stored = text.failed ? NULL : malloc(sizeof *stored + text.size);
    if (stored) {
        *stored = (struct stored_item){.caller = caller, .tenant = *tenant, .size = text.size};
        memcpy(stored->text, text.data, text.size);
    }
    bytes_free(&text);
    if (!stored)
        return fail_nomem(err);
    monitor_enter(&store->monitor);
    stored->older = store->newest;
    store->newest = stored;
    store->bytes += sizeof *stored + stored->size;
    forget_excess(store, caller);
    monitor_leave(&store->monitor);
    return 0;
}

int item_store_get(struct item_store *store, const struct tenant *tenant, const char *id,
                   size_t *total, json_t **out, struct trit_error *err)
{
    *out = NULL;
    struct bytes text = {0};
    size_t skipped = strlen(id) + 1;
    monitor_enter(&store->monitor);
    const struct stored_item *item = store->newest;
    while (item && (strcmp(item->text, id) != 0 || !tenant_equal(&item->tenant, tenant)))
        item = item->older;
    if (item)
        bytes_append(&text, item->text + skipped, item->size - skipped);
    monitor_leave(&store->monitor);

    int rc = text.failed ? fail_nomem(err) : 0;
    *total += text.size;
    if (!rc && *total > MAX_STORED_BYTES)
        rc = fail(err, TRIT_E_ARGUMENT, "id: the items referred to have more than %d MiB",
                  MAX_STORED_BYTES >> 20);
    if (!rc && text.size)
        rc = json_parse_exact(bytes_span(&text), JSON_ALLOW_NUL, out, err);
    bytes_free(&text);
    return rc;
}
