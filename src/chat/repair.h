/* The rules by which a client's conversation becomes one that every stock template takes. How a
 * message comes out depends only on what precedes it, so that a longer conversation starts with the
 * same bytes and finds them in the cache. docs/agents.md lists the rules. */
#ifndef TRIT_CHAT_REPAIR_H
#define TRIT_CHAT_REPAIR_H

#include "chat/conversation.h"

/* A turn in the order in which the template gets it. */
struct listed_turn {
    const struct turn *turn;
    size_t first_image; /* This many images precede it, in the client's order. */
    size_t rank;        /* The turns are sorted by this. */
};

/* Templates show results without ids. So in the turns that follow some calls, the results go first
 * and in the calls' order; otherwise the order stays. Returns false if memory ran out. */
bool repair_order(struct listed_turn *turns, size_t count);

/* Whether this is the user's message, and does not look like a tool's result. */
bool turn_is_query(const struct turn *t);

/* A system message's text, without what some clients change in every request. */
struct span repair_system_text(const struct turn *t);

/* Appends the text of a system message in mid-conversation, as the user's. Qwen's templates drop
 * all reasoning before the last user message that does not look like a tool's result, so once the
 * assistant has `answered` the last query, it has to look like one. */
void repair_reminder(struct bytes *out, struct span text, bool answered);

/* Moves a think block from the front of an assistant's answer to its reasoning. */
void repair_thought(const struct turn *t, struct span *answer, struct span *reasoning);

#endif
