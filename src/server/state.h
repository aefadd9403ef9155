/* All that a running server holds. */
#ifndef TRIT_SERVER_STATE_H
#define TRIT_SERVER_STATE_H

#include "server/http/transport.h"
#include "server/job.h"

/* Since the start. */
struct totals {
    struct reply_tally tally; /* prompt_tokens counts only those that were computed */
    size_t replies, hang_ups;
};

struct server {
    const struct server_settings *settings;
    struct transport *transport;
    struct models models;
    struct image_budget image_budget;
    atomic_bool ready; /* the first model is loaded */

    struct model_entry *first; /* held while it loads */
    struct thread loader;
    bool has_loader;
    struct trit_error load_error;

    struct monitor tokenizing;
    struct monitor monitor; /* guards the totals */
    struct totals totals;
};

#endif
