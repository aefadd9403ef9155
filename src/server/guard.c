#include "server/guard.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <string.h>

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

bool guard_allows_host(const struct server_settings *s, const char *host)
{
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
    return inet_pton(six ? AF_INET6 : AF_INET, name, &address) == 1 ||
           !strcasecmp(name, "localhost") || !strcasecmp(name, s->host) ||
           is_listed(&s->hostnames, name);
}

bool guard_allows_origin(const struct server_settings *s, const char *origin, const char *host)
{
    if (!origin || is_listed(&s->origins, origin))
        return true;
    const char *authority = strstr(origin, "://");
    return host && authority && !strcasecmp(authority + strlen("://"), host);
}

/* Digests are compared, so that not even a key's length shows. */
static bool is_key(const struct names *keys, const char *offered)
{
    unsigned char digest[SHA256_DIGEST_LENGTH], known[SHA256_DIGEST_LENGTH];
    if (!offered || !*offered || !SHA256((const unsigned char *)offered, strlen(offered), digest))
        return false;
    bool found = false;
    for (size_t i = 0; i < keys->count; i++)
        for (const char *key = keys->items[i]; *(key += strspn(key, ", "));) {
            size_t size = strcspn(key, ",");
            found |= SHA256((const unsigned char *)key, size, known) &&
                     !CRYPTO_memcmp(digest, known, sizeof known);
            key += size;
        }
    return found;
}

bool guard_allows_key(const struct server_settings *s, const char *authorization,
                      const char *x_api_key)
{
    static const char scheme[] = "Bearer ";
    const char *token = NULL;
    if (authorization && !strncasecmp(authorization, scheme, strlen(scheme)))
        token = authorization + strlen(scheme) + strspn(authorization + strlen(scheme), " ");
    return !s->api_keys.count || is_key(&s->api_keys, token) || is_key(&s->api_keys, x_api_key);
}
