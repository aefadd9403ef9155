/* A conversation as a front end gathers it, before any template or model is known. */
#ifndef TRIT_CHAT_CONVERSATION_H
#define TRIT_CHAT_CONVERSATION_H

#include "base/json.h"

#define REMINDER_OPEN "<system-reminder>"
#define REMINDER_CLOSE "</system-reminder>"

/* This stands in a content's text for each image, and stays there if the image cannot be shown. */
#define IMAGE_NOTE "[An image was attached here, but you cannot see it.]"

enum message_role { ROLE_SYSTEM, ROLE_USER, ROLE_ASSISTANT, ROLE_TOOL };

/* An image has a source or pixels. One that has neither is a broken image. */
struct content_image {
    size_t offset; /* The image's note starts here in the text. */
    /* This string, such as a URL, goes to the job's image loader. It may be NULL. */
    json_t *source;
    struct trit_image pixels; /* They are borrowed and fit the tower, or are zeros. */
};

/* A message's parts, each on a line of its own. It starts zeroed. */
struct content {
    struct bytes text;
    struct content_image *images;
    size_t n_images;
};

/* The strings are borrowed. */
struct turn {
    enum message_role role;
    const char *name; /* It is the speaker's, or NULL. */
    struct content content, reasoning;
    json_t *calls;       /* Only the assistant has calls. It may be NULL. */
    const char *call_id; /* A tool's result names its call by this, unless it is NULL. */
};

/* It starts zeroed. */
struct conversation {
    struct turn *turns;
    size_t count, capacity;
};

/* Adds an empty turn. *out is valid until the next is added. */
int conversation_add(struct conversation *c, enum message_role role, struct turn **out,
                     struct trit_error *err);
/* The same, but it gives the last turn if that has this role. */
int conversation_extend(struct conversation *c, enum message_role role, struct turn **out,
                        struct trit_error *err);
/* Keeps the first `count` turns. */
void conversation_cut(struct conversation *c, size_t count);
void conversation_free(struct conversation *c);

/* Each of these adds a part on a new line. Empty text adds nothing. */
int content_add_text(struct content *c, struct span text, struct trit_error *err);
/* The content takes its own reference to `source`, which may be NULL. */
int content_add_image(struct content *c, json_t *source, struct trit_error *err);
int content_add_pixels(struct content *c, const struct trit_image *pixels, struct trit_error *err);
void content_free(struct content *c);

/* `id` may be NULL. `arguments` is an object or the text of one, and is borrowed. Anything else
 * makes a call without arguments, and the model is told what could not be read. */
int turn_add_call(struct turn *turn, const char *id, const char *name, json_t *arguments,
                  struct trit_error *err);

/* A new object: the one in the text, or an empty one. NULL if memory ran out. */
json_t *arguments_parse(struct span text);

#endif
