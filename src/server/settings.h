/* What the user chose when starting the server. The strings outlive it. */
#ifndef TRIT_SERVER_SETTINGS_H
#define TRIT_SERVER_SETTINGS_H

#include "chat/settings.h"

struct names {
    const char *const *items;
    size_t count;
};

struct server_settings {
    /* Who may call */
    const char *host;      /* NULL: the loopback addresses */
    struct names api_keys; /* each may be several, between commas */
    const char *admin_key; /* may be NULL */
    uint16_t port;
    bool no_api_key;        /* listen beyond loopback without one */
    struct names origins;   /* of web pages; "*" is any */
    struct names hostnames; /* by which the server may be reached; "*" is any */

    /* The chat page */
    bool no_page;
    struct names peers;   /* other servers, as NAME=URL */
    double resume_window; /* seconds that a resumable reply goes on with no client */

    /* Where images may come from, besides the request itself */
    struct names image_hosts; /* "*" is any */
    const char *media_path;   /* a folder, or NULL */

    /* Limits */
    double timeout;        /* seconds, for a slow client */
    size_t max_queue;      /* requests that may wait for their turn; SIZE_MAX: any */
    uint64_t memory_limit; /* bytes; 0: what the system allows */
    size_t max_models;

    /* Models */
    const char *models_root;          /* may be NULL */
    const char *template_file;        /* may be NULL */
    struct trit_model_options engine; /* `parallel` is set; the sidecars are the first model's */
    bool warm_up, no_vision;
    size_t image_min_tokens, image_max_tokens; /* 0: a default */

    /* What a request gets unless it says otherwise */
    struct chat_defaults defaults;
    bool inline_reasoning;

    bool log_never_blocks; /* The log is then written at once, by any thread, and not queued. */
    bool log_prompts;      /* An entry of the log may then have many lines. */
    struct trit_log log;
    /* If it is set, this gets the log's user once the first model has loaded. It takes over
     * `state`, which has "url", "model", "context" and "vision", or is NULL if memory ran out. */
    void (*on_ready)(void *user, json_t *state);
    /* These may be NULL too, and get the log's user on a worker: each model when it has loaded and
     * before it has a request, and each prompt that asks for a reply. */
    void (*on_loaded)(void *user, struct trit_model *model);
    void (*on_prompt)(void *user, const struct trit_prompt *prompt);
};

#endif
