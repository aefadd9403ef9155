/* One run of a suite: it finds the receipt, starts a server if the model is local, and runs what is
 * due. */
#ifndef TRIT_TOOLS_EVAL_EVALUATION_H
#define TRIT_TOOLS_EVAL_EVALUATION_H

#include "tools/console/console.h"
#include "tools/eval/run.h"
#include "tools/launch/local_server.h"

/* The caller fills in the first members, zeroes the rest, and closes it, even after a failure. */
struct evaluation {
    struct console console;
    size_t limit;   /* Only so many of the suite's first cases are run; 0 is all. */
    double seconds; /* One request may take so long. */
    bool run_code;
    struct suite suite;
    json_t *header;

    struct receipt receipt;
    struct eval_client client;
    struct local_server server;
    uint64_t done, due; /* These count the cases of this run. */
};

/* Asks another server what it serves, and puts that in the header. The key and the model may be
 * NULL. */
int evaluation_connect(struct evaluation *e, const char *url, const char *key, const char *model,
                       struct trit_error *err);
/* Without a path, the receipt's name depends on all in the header that must match, so that the same
 * command finds the same file. */
int evaluation_open_receipt(struct evaluation *e, const char *path, struct trit_error *err);
/* Runs the cases that are due, on a `local` server unless that is NULL. It catches Ctrl-C. */
int evaluation_run(struct evaluation *e, const struct local_server_options *local,
                   struct trit_error *err);
/* Fails if a case of the receipt got no reply. */
int evaluation_check_errors(const struct evaluation *e, struct trit_error *err);
void evaluation_close(struct evaluation *e);

#endif
