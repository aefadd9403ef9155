/* Gathers a conversation as a client sent it, and turns it into one that every stock template
 * takes. How a message comes out depends only on what precedes it, so that a longer conversation
 * starts with the same bytes and finds them in the cache. docs/agents.md lists the rules. */
#ifndef TRIT_SERVER_CONVERSATION_H
#define TRIT_SERVER_CONVERSATION_H

#include "server/request.h"
#include "text/turns.h"

#define REMINDER_OPEN "<system-reminder>"
#define REMINDER_CLOSE "</system-reminder>"

enum role { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL };

struct turn {
    enum role role;
    struct bytes text, reasoning;
    json_t *calls;       /* of the assistant, or NULL */
    const char *call_id; /* of a tool's result, or NULL; borrowed */
    size_t rank;         /* for sorting */
};

/* Starts zeroed. */
struct conversation {
    struct turn *turns;
    size_t count, capacity;
};

void conversation_free(struct conversation *c);
/* Adds an empty turn. *out is valid until the next is added. */
int conversation_add(struct conversation *c, enum role role, struct turn **out,
                     struct trit_error *err);
/* The same, but gives the last turn if that has this role. */
int conversation_extend(struct conversation *c, enum role role, struct turn **out,
                        struct trit_error *err);
/* Sets r->messages and r->continue_final. */
int conversation_finish(struct conversation *c, struct request *r, struct trit_error *err);

/* These read the fields of a client's message. Their errors start with the field's name. */

int message_role(const json_t *message, enum role *out, struct trit_error *err);
/* Appends object[key], which is absent, a string, or an array of parts in any protocol's spelling.
 * Each part goes on a new line, and one that is not text leaves a note. */
int content_append(struct bytes *out, const json_t *object, const char *key,
                   struct trit_error *err);
int content_append_part(struct bytes *out, const json_t *part, struct trit_error *err);
/* `id` may be NULL. `arguments` is an object or the text of one; anything else counts as {}. */
int turn_add_call(struct turn *turn, const char *id, const char *name, json_t *arguments,
                  struct trit_error *err);

/* A new object: the one in the text, or an empty one. NULL if memory ran out. */
json_t *arguments_parse(struct span text);

#endif
