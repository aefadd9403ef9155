#include "chat/conversation.h"

#include <stdlib.h>

#include "text/turns.h"

int conversation_add(struct conversation *c, enum message_role role, struct turn **out,
                     struct trit_error *err)
{
    if (c->count == c->capacity) {
        size_t capacity = max_size(16, 2 * c->capacity);
        struct turn *turns = realloc(c->turns, capacity * sizeof *turns);
        if (!turns)
            return fail_nomem(err);
        c->turns = turns;
        c->capacity = capacity;
    }
    *out = &c->turns[c->count++];
    **out = (struct turn){.role = role};
    return 0;
}

int conversation_extend(struct conversation *c, enum message_role role, struct turn **out,
                        struct trit_error *err)
{
    if (!c->count || c->turns[c->count - 1].role != role)
        return conversation_add(c, role, out, err);
    *out = &c->turns[c->count - 1];
    return 0;
}

void conversation_cut(struct conversation *c, size_t count)
{
    while (c->count > count) {
        struct turn *last = &c->turns[--c->count];
        content_free(&last->content);
        content_free(&last->reasoning);
        json_decref(last->calls);
    }
}

void conversation_free(struct conversation *c)
{
    conversation_cut(c, 0);
    free(c->turns);
    *c = (struct conversation){0};
}

/* Contents */

int content_add_text(struct content *c, struct span text, struct trit_error *err)
{
    if (text.size && c->text.size)
        bytes_puts(&c->text, "\n");
    if (text.size)
        bytes_append(&c->text, text.data, text.size);
    return c->text.failed ? fail_nomem(err) : 0;
}

/* The capacity of the array is its count, rounded up to a power of two. */
static int add_image(struct content *c, struct content_image image, struct trit_error *err)
{
    size_t count = c->n_images;
    struct content_image *images =
        count & (count - 1) ? c->images : realloc(c->images, max_size(1, 2 * count) * sizeof image);
    if (!images)
        return fail_nomem(err);
    c->images = images;
    int rc = content_add_text(c, span_of(IMAGE_NOTE), err);
    if (rc)
        return rc;
    image.offset = c->text.size - strlen(IMAGE_NOTE);
    json_incref(image.source);
    images[c->n_images++] = image;
    return 0;
}

int content_add_image(struct content *c, json_t *source, struct trit_error *err)
{
    return add_image(c, (struct content_image){.source = source}, err);
}

int content_add_pixels(struct content *c, const struct trit_image *pixels, struct trit_error *err)
{
    return add_image(c, (struct content_image){.pixels = *pixels}, err);
}

void content_free(struct content *c)
{
    for (size_t i = 0; i < c->n_images; i++)
        json_decref(c->images[i].source);
    free(c->images);
    bytes_free(&c->text);
    *c = (struct content){0};
}

/* Calls */

/* Sets *out to the object in the text, or to NULL if there is none. */
static int parse_object(struct span text, json_t **out, struct trit_error *err)
{
    if (json_parse_exact(text, JSON_ALLOW_NUL, out, NULL) == TRIT_E_NOMEM)
        return fail_nomem(err);
    if (!json_is_object(*out) || json_big_digits(*out)) {
        json_decref(*out);
        *out = NULL;
    }
    return 0;
}

json_t *arguments_parse(struct span text)
{
    json_t *object = NULL;
    return parse_object(text, &object, NULL) ? NULL : object ? object : json_object();
}

/* Arguments that are absent or blank lose nothing, and leave no note. */
static int note_unreadable(struct turn *turn, const char *name, const json_t *arguments,
                           struct trit_error *err)
{
    struct span text = span_trim(json_span(arguments));
    if (!arguments || json_is_null(arguments) || (json_is_string(arguments) && !text.size))
        return 0;
    struct bytes note = {0};
    bytes_printf(&note, "[The arguments of a call of %s could not be read: ", name);
    if (text.size)
        bytes_append(&note, text.data, text.size);
    else
        json_print(&note, arguments, 0);
    bytes_puts(&note, "]");
    int rc =
        note.failed ? fail_nomem(err) : content_add_text(&turn->content, bytes_span(&note), err);
    bytes_free(&note);
    return rc;
}

int turn_add_call(struct turn *turn, const char *id, const char *name, json_t *arguments,
                  struct trit_error *err)
{
    bool ready = json_is_object(arguments) && !json_big_digits(arguments);
    json_t *object = ready ? json_incref(arguments) : NULL;
    int rc = ready ? 0 : parse_object(json_span(arguments), &object, err);
    if (!rc && !object)
        rc = note_unreadable(turn, name, arguments, err);
    if (rc)
        return rc;
    object = object ? object : json_object();
    json_t *function =
        json_put(json_put(json_object(), "name", json_string(name)), "arguments", object);
    json_t *call = id ? json_put(json_object(), "id", json_string(id)) : json_object();
    call = json_put(json_put(call, "type", json_string("function")), "function", function);
    turn->calls = json_push(turn->calls ? turn->calls : json_array(), call);
    return turn->calls ? 0 : fail_nomem(err);
}
