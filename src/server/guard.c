#include "server/guard.h"

#include <event2/util.h>
#include <stdlib.h>
#include <string.h>

/* Web pages */

/* An entry may end in a slash, as it does when copied from a browser. */
static bool is_listed(const struct names *list, const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; i < list->count; i++) {
        const char *item = list->items[i];
        if (!strcmp(item, "*") ||
            (!strncasecmp(item, name, size) && (!item[size] || !strcmp(item + size, "/"))))
            return true;
    }
    return false;
}

bool guard_allows_host(const struct guard *g, const char *host)
{
    const struct server_settings *s = g->settings;
    if (!host || is_listed(&s->hostnames, host))
        return true;
    char name[256];
    bool six = *host == '[';
    size_t size = strcspn(host + six, six ? "]" : ":");
    if (size >= sizeof name)
        return false;
    memcpy(name, host + six, size);
    name[size] = '\0';
    struct in6_addr address;
    return evutil_inet_pton(six ? AF_INET6 : AF_INET, name, &address) == 1 ||
           !strcasecmp(name, "localhost") || (s->host && !strcasecmp(name, s->host)) ||
           is_listed(&s->hostnames, name);
}

bool guard_allows_origin(const struct guard *g, const char *origin, const char *host)
{
    if (!origin || is_listed(&g->settings->origins, origin))
        return true;
    const char *authority = strstr(origin, "://");
    return host && authority && !strcasecmp(authority + strlen("://"), host);
}

/* Reading the keys */

/* A key that was read from a file may bring a byte order mark and a line end. */
static struct span trim(struct span key)
{
    static const char bom[] = "\xef\xbb\xbf";
    const size_t skipped = span_starts_with(key, bom) ? strlen(bom) : 0;
    return span_trim((struct span){key.data + skipped, key.size - skipped});
}

/* The index of the key, or g->count. Digests are compared, so that not even a length shows. */
static size_t find_key(const struct guard *g, const struct digest *digest)
{
    size_t found = g->count;
    for (size_t i = 0; i < g->count; i++)
        found = digest_equals(digest, &g->keys[i].digest) ? i : found;
    return found;
}

static int add_key(struct guard *g, struct span text, const char *source, struct trit_error *err)
{
    for (size_t i = 0; i < text.size; i++)
        if ((unsigned char)text.data[i] < ' ')
            return fail(err, TRIT_E_ARGUMENT, "%s: a key has a character that no header can hold",
                        source);
    struct api_key key = {.text = text};
    int rc = digest_bytes(&key.digest, text.data, text.size, err);
    if (rc || find_key(g, &key.digest) < g->count)
        return rc;
    struct api_key *keys = realloc(g->keys, (g->count + 1) * sizeof *keys);
    if (!keys)
        return fail_nomem(err);
    g->keys = keys;
    keys[g->count++] = key;
    return 0;
}

static int add_client_keys(struct guard *g, const char *list, struct trit_error *err)
{
    static const char source[] = "--api-key or TRIT_API_KEY";
    bool any = false;
    int rc = 0;
    for (size_t size; !rc && *list; list += size + (list[size] != '\0')) {
        size = strcspn(list, ",\n");
        struct span key = trim((struct span){list, size});
        any |= key.size > 0;
        rc = key.size ? add_key(g, key, source, err) : 0;
    }
    return rc || any ? rc : fail(err, TRIT_E_ARGUMENT, "%s: the key is empty", source);
}

static int add_admin_key(struct guard *g, const char *text, struct trit_error *err)
{
    static const char source[] = "--admin-key or TRIT_ADMIN_KEY";
    struct span key = trim(span_of(text));
    if (!key.size)
        return fail(err, TRIT_E_ARGUMENT, "%s: the key is empty", source);
    if (!g->n_clients)
        return fail(err, TRIT_E_ARGUMENT, "%s: needs an --api-key for the clients", source);
    int rc = add_key(g, key, source, err);
    if (!rc && g->count == g->n_clients)
        rc = fail(err, TRIT_E_ARGUMENT, "%s: a client has the same key", source);
    return rc;
}

int guard_open(struct guard *g, const struct server_settings *settings, struct trit_error *err)
{
    *g = (struct guard){.settings = settings};
    int rc = 0;
    for (size_t i = 0; !rc && i < settings->api_keys.count; i++)
        rc = add_client_keys(g, settings->api_keys.items[i], err);
    g->n_clients = g->count;
    return rc || !settings->admin_key ? rc : add_admin_key(g, settings->admin_key, err);
}

void guard_close(struct guard *g)
{
    free(g->keys);
}

/* Callers */

static size_t find_offered(const struct guard *g, const char *offered)
{
    struct span key = trim(span_of(offered ? offered : ""));
    struct digest digest;
    return key.size && !digest_bytes(&digest, key.data, key.size, NULL) ? find_key(g, &digest)
                                                                        : g->count;
}

struct caller guard_identify(const struct guard *g, const char *authorization,
                             const char *x_api_key)
{
    static const char scheme[] = "Bearer ";
    if (!g->count)
        return (struct caller){.admitted = true, .is_operator = true, .tenant_key = span_of("")};
    bool bearer = authorization && !strncasecmp(authorization, scheme, strlen(scheme));
    size_t index = find_offered(g, bearer ? authorization + strlen(scheme) : NULL);
    if (index == g->count)
        index = find_offered(g, x_api_key);
    if (index == g->count)
        return (struct caller){0};
    bool admin = index == g->n_clients;
    return (struct caller){
        .admitted = true,
        .is_operator = admin || g->count == 1,
        .index = index,
        .tenant_key = admin || g->n_clients > 1 ? g->keys[index].text : span_of(""),
    };
}
