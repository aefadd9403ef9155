/* Two habits of Claude Code would have thousands of tokens computed again. The requests of other
 * clients are left as they are. */
#ifndef TRIT_SERVER_PROTOCOLS_CLAUDE_CODE_H
#define TRIT_SERVER_PROTOCOLS_CLAUDE_CODE_H

#include "server/protocols/exchange.h"

/* It describes its environment, agents and skills in a system message that follows the first query.
 * That description is moved to the end of the first system message, where it is cached for every
 * other task. What the user's hooks have added to the message stays in its place. */
int claude_code_move_environment(struct conversation *c, struct trit_error *err);

/* It adds a deferred tool to its list only once the tool has been found, and the list comes first
 * in a prompt. So such a tool is described in the result that found it, and is not listed. */
struct deferred_tools {
    json_t *all, *unfound; /* These map names to the request's tools, or are NULL. */
};

/* The request's tools have been read. The caller frees *d, even after a failure. */
int deferred_tools_gather(struct deferred_tools *d, const struct exchange *x,
                          struct trit_error *err);
/* Appends to `out` the tools that this tool_result block is the first to find. */
int deferred_tools_describe(struct deferred_tools *d, const json_t *result, struct content *out,
                            struct trit_error *err);
/* Takes the tools that were described off the prompt's list. */
int deferred_tools_unlist(const struct deferred_tools *d, struct chat_request *r,
                          struct trit_error *err);
void deferred_tools_free(struct deferred_tools *d);

#endif
