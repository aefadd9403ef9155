/* The server's memory, divided before it is taken: what each model holds for good, a limit for the
 * ledger of each engine, and one for the ledger of the requests.
 *
 * There are two memories, the host's and the GPU's, and both must hold what is in them. What is on
 * a GPU that shares the host's memory is in both, since the driver offers only a part of that.
 *
 * Every function here is called within the models' monitor. The figures are bytes. */
#ifndef TRIT_SERVER_MODELS_BUDGET_H
#define TRIT_SERVER_MODELS_BUDGET_H

#include "base/ledger.h"
#include "server/models/model_entry.h"

struct budget {
    const struct server_settings *settings;
    struct model_entry *const *models; /* the head of the list of open models */
    struct device gpu; /* the first that a model chose, as it was before any was loaded on it */
    struct ledger requests; /* of what clients make the server hold, besides sequences */
    uint64_t host_bytes;    /* that the system leaves us */
    double host_expires;    /* the clock reading at which the system is asked again */
};

struct budget_figures {
    uint64_t total;    /* that the server may use */
    uint64_t fixed;    /* weights and working space */
    uint64_t apart;    /* that sequences must leave to the requests' ledger */
    uint64_t requests; /* held in that ledger, beyond what the margin covers */
    uint64_t held;     /* by the engines, for sequences and caches */
    uint64_t least;    /* that those need, if each runs one request at a time */
    uint64_t most;     /* that they need if no request is set aside */
};

void budget_init(struct budget *b, const struct server_settings *settings,
                 struct model_entry *const *models);
void budget_destroy(struct budget *b);

/* One model */

/* What it takes with no request, and what one sequence of it takes. */
uint64_t budget_model(const struct budget *b, const struct model_entry *m);
uint64_t budget_sequence(const struct model_entry *m, size_t tokens);
/* The most tokens that one request could hold, were everything else unloaded. */
size_t budget_room(struct budget *b, const struct model_entry *m, bool images);
/* Gives -c if it was given, and else that room, but never more than the model's own context. */
size_t budget_context(struct budget *b, const struct model_entry *m);
/* TRIT_E_NOMEM, with the figures that show why `tokens` do not fit. */
int budget_refuse(struct budget *b, const struct model_entry *m, size_t tokens, bool images,
                  struct trit_error *err);
/* Adds one sequence to m->demand. */
void budget_add_demand(const struct budget *b, struct model_entry *m, size_t tokens, bool images);

/* All of them, with their demands */

/* The GPU's figures if that is what limits a model in memory, and else the host's. */
struct budget_figures budget_now(struct budget *b);
/* Whether both memories hold what is needed at least. */
bool budget_fits(struct budget *b);
/* Whether they hold all requests at once. */
bool budget_is_ample(struct budget *b);
/* Whether the GPU has room to load this model beside the others. */
bool budget_can_load(struct budget *b, const struct model_entry *m);
/* Sets the limit of every ledger, and returns the most that the requests' could ever be. */
uint64_t budget_share(struct budget *b);

#endif
