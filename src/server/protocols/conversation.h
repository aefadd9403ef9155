/* Gathers a conversation as a client sent it, and turns it into one that every stock template
 * takes. How a message comes out depends only on what precedes it, so that a longer conversation
 * starts with the same bytes and finds them in the cache. docs/agents.md lists the rules. */
#ifndef TRIT_SERVER_PROTOCOLS_CONVERSATION_H
#define TRIT_SERVER_PROTOCOLS_CONVERSATION_H

#include "server/protocols/request.h"
#include "text/turns.h"

#define REMINDER_OPEN "<system-reminder>"
#define REMINDER_CLOSE "</system-reminder>"

enum message_role { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL };

#define IMAGE_NOTE "[An image was attached here, but you cannot see it.]"

/* A message's parts, each on a line of its own. An image is an IMAGE_NOTE until it is known that
 * the model can be shown it. */
struct content {
    struct bytes text;
    json_t *images; /* NULL, or [the offset of its note, the client's part] for each */
};

struct turn {
    enum message_role role;
    struct content content, reasoning;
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
int conversation_add(struct conversation *c, enum message_role role, struct turn **out,
                     struct trit_error *err);
/* The same, but gives the last turn if that has this role. */
int conversation_extend(struct conversation *c, enum message_role role, struct turn **out,
                        struct trit_error *err);
/* Sets r->messages, r->images and r->continue_final. */
int conversation_finish(struct conversation *c, struct api_request *r, struct trit_error *err);

/* These read the fields of a client's message. Their errors start with the field's name. */

int message_role(const json_t *message, enum message_role *out, struct trit_error *err);
/* Appends object[key], which is absent, a string, or an array of parts in any protocol's spelling.
 * Each part goes on a new line, and one that is not text leaves a note. */
int content_append(struct content *out, const json_t *object, const char *key,
                   struct trit_error *err);
int content_append_part(struct content *out, json_t *part, struct trit_error *err);
void content_free(struct content *c);
/* A new value for a template: a string, or with `sources` an array of parts if there are images
 * among them. It adds to that array the URL or the base64 of each. */
int content_to_json(const struct content *c, json_t *sources, json_t **out, struct trit_error *err);
/* `id` may be NULL. `arguments` is an object or the text of one; anything else counts as {}. */
int turn_add_call(struct turn *turn, const char *id, const char *name, json_t *arguments,
                  struct trit_error *err);

/* A new object: the one in the text, or an empty one. NULL if memory ran out. */
json_t *arguments_parse(struct span text);

#endif
