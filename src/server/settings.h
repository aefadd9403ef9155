/* What the user chose when starting the server. The strings outlive it. */
#ifndef TRIT_SERVER_SETTINGS_H
#define TRIT_SERVER_SETTINGS_H

#include "server/protocols/request.h"

struct names {
    const char *const *items;
    size_t count;
};

struct server_settings {
    /* Who may call */
    const char *host;
    struct names api_keys; /* each may be several, between commas */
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
    size_t max_queue;      /* requests that may wait for their turn */
    uint64_t memory_limit; /* bytes; 0: what the system allows */
    size_t max_models;

    /* Models */
    const char *models_root;          /* may be NULL */
    const char *template_file;        /* may be NULL */
    struct trit_model_options engine; /* `parallel` is set; the sidecars are the first model's */
    bool warm_up, no_vision;
    size_t image_min_tokens, image_max_tokens; /* 0: a default */

    /* What a request gets unless it says otherwise */
    struct sampling_overrides sampling;
    struct number thinking_budget, max_tokens;
    const char *budget_message; /* closes a thought that is cut short; NULL: a default */
    enum thinking thinking;
    bool inline_reasoning;
    json_t *variables; /* for the template, or NULL */

    struct trit_log log;
};

#endif
