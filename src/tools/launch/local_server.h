/* A `trit serve` in a child process, on a free loopback port and with a random key. supervised.h
 * is the child's side, and describes what passes between the two. */
#ifndef TRIT_TOOLS_LAUNCH_LOCAL_SERVER_H
#define TRIT_TOOLS_LAUNCH_LOCAL_SERVER_H

#include "base/digest.h"
#include "base/json.h"
#include "base/os/os.h"

struct local_server_options {
    const char *model;
    const char *const *words; /* These are further options of `trit serve`. */
    size_t n_words;
    bool saves_cache; /* The server has a cache folder, and so may need long to stop. */
    const char *log;  /* This file is made for the server's log. With NULL, none is kept. */
    struct trit_log notes;
    bool (*cancelled)(void); /* This is asked again and again while the model loads. */
};

/* It starts zeroed, and local_server_stop() is harmless at any time. */
struct local_server {
    const char *url; /* This is the server's root, without a slash. */
    const char *model;
    size_t window;
    bool vision;
    size_t uncached; /* These two are those of struct first_prompt. */
    double seconds;
    struct digest_text key;

    struct os_process process;
    int lifeline, pipe; /* These are its standard input and output, or 0. */
    struct bytes unread;
    json_t *ready; /* This holds the strings above. */
    bool saves_cache;
    struct trit_log notes;
};

/* Starts the server and waits until it is ready. The caller stops it, even after a failure. */
int local_server_start(struct local_server *s, const struct local_server_options *o,
                       struct trit_error *err);
/* Fails, in the server's own words, if it was started and is no longer running. */
int local_server_check(struct local_server *s, struct trit_error *err);
void local_server_stop(struct local_server *s);

#endif
