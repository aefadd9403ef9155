#include "chat/images.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "chat/notices.h"

/* The state of one call of prompt_images_load, which goes from the last image to the first. */
struct loading {
    struct prompt_images *images;
    struct image_loader loader;
    const char *why_no_vision;
    size_t index;              /* This image is being loaded. */
    size_t left_out;           /* This many stay notes. */
    struct trit_error why_not; /* This is why the newest of them does. */
};

static int fetch(struct loading *l, const struct content_image *image, enum message_role role,
                 struct trit_error *err)
{
    struct trit_image *out = &l->images->given[l->index];
    if (role != ROLE_USER && role != ROLE_TOOL)
        return fail(err, TRIT_E_ARGUMENT, "only the user and tools can show images");
    if (l->why_no_vision)
        return fail(err, TRIT_E_UNSUPPORTED, "%s", l->why_no_vision);
    if (image->pixels.rgb) {
        *out = image->pixels;
        return 0;
    }
    if (!image->source)
        return fail(err, TRIT_E_ARGUMENT,
                    "has no image_url, source.data or usable pixels; trit stores no files, so send "
                    "the image itself");
    if (l->images->loaded.count == CHAT_MAX_IMAGES)
        return fail(err, TRIT_E_ARGUMENT, "a prompt may have %d images", CHAT_MAX_IMAGES);
    struct trit_image pixels;
    int rc = l->loader.load(l->loader.user, json_span(image->source), &pixels, err);
    if (!rc)
        rc = image_list_add(&l->images->loaded, &pixels, err);
    if (!rc)
        *out = pixels;
    return rc;
}

/* A model without a tower refuses the user's newest image. It is left the note of a tool's, since
 * an agent cannot take that back. */
static int load_content(struct loading *l, const struct content *c, enum message_role role,
                        bool newest, struct trit_error *err)
{
    bool required = newest && (role == ROLE_USER || (role == ROLE_TOOL && !l->why_no_vision));
    if (required && c->n_images > CHAT_MAX_IMAGES)
        return fail(err, TRIT_E_ARGUMENT,
                    "images: there are %zu, and a request may have %d; leave the oldest out",
                    c->n_images, CHAT_MAX_IMAGES);
    for (size_t i = c->n_images; i--;) {
        struct trit_error why;
        char name[32];
        snprintf(name, sizeof name, "image %zu", l->index--);
        int rc = fetch(l, &c->images[i], role, &why);
        if (!rc)
            continue;
        bool fatal = rc == TRIT_E_NOMEM || rc == TRIT_E_CANCELLED;
        if (required && l->why_no_vision)
            return fail(err, rc, "%s", why.message);
        error_prefix(&why, name);
        if (required || fatal)
            return fail(err, fatal ? rc : TRIT_E_ARGUMENT, "%s", why.message);
        if (!l->left_out++)
            l->why_not = why;
    }
    return 0;
}

/* Where the newest message starts. It is the user's last turn or the last run of results, unless
 * the assistant has called a tool since. Reminders and the start of a reply may follow it. */
static size_t newest_message(const struct conversation *c)
{
    size_t end = c->count;
    if (end && c->turns[end - 1].role == ROLE_ASSISTANT && !c->turns[end - 1].calls)
        end--;
    while (end && c->turns[end - 1].role == ROLE_SYSTEM)
        end--;
    if (end && c->turns[end - 1].role == ROLE_USER)
        return end - 1;
    while (end && c->turns[end - 1].role == ROLE_TOOL)
        end--;
    return end;
}

static int tell_of_notes(const struct loading *l, json_t **notices, struct trit_error *err)
{
    char line[sizeof l->why_not.message + 96];
    snprintf(line, sizeof line, "the model got a note in the place of %zu image%s; %s", l->left_out,
             l->left_out == 1 ? "" : "s", l->why_not.message);
    return notices_add(notices, "image_not_shown", line, err);
}

static int allocate(struct prompt_images *p, struct trit_error *err)
{
    p->given = calloc(p->n_given, sizeof *p->given);
    p->shown = calloc(p->n_given, sizeof *p->shown);
    return p->given && p->shown ? 0 : fail_nomem(err);
}

int prompt_images_borrow(struct prompt_images *p, const struct prompt_images *from,
                         struct trit_error *err)
{
    p->n_given = from->n_given;
    const int rc = p->n_given ? allocate(p, err) : 0;
    for (size_t i = 0; !rc && i < p->n_given; i++)
        p->given[i] = from->given[i];
    return rc;
}

int prompt_images_load(struct prompt_images *p, const struct chat_request *r,
                       struct image_loader loader, const char *why_no_vision, json_t **notices,
                       struct trit_error *err)
{
    const struct conversation *c = &r->conversation;
    p->n_given = r->attached.n_images;
    for (size_t i = 0; i < c->count; i++)
        p->n_given += c->turns[i].content.n_images;
    if (!p->n_given)
        return 0;
    int rc = allocate(p, err);
    if (rc)
        return rc;

    struct loading l = {p, loader, why_no_vision, .index = p->n_given};
    rc = load_content(&l, &r->attached, ROLE_USER, true, err);
    for (size_t i = c->count, newest = newest_message(c); !rc && i--;)
        rc = load_content(&l, &c->turns[i].content, c->turns[i].role, i >= newest, err);
    return !rc && l.left_out ? tell_of_notes(&l, notices, err) : rc;
}

bool prompt_images_show(struct prompt_images *p, size_t index)
{
    assert(index < p->n_given && p->n_shown < p->n_given);
    if (p->given[index].rgb)
        p->shown[p->n_shown++] = p->given[index];
    return p->given[index].rgb;
}

int prompt_images_place(struct prompt_images *p, struct chat_prompt *prompt,
                        const struct tokenizer *tokenizer, const char *advice,
                        struct trit_error *err)
{
    if (!p->n_shown)
        return 0;
    struct token_list *tokens = &prompt->tokens;
    int32_t pad = tokenizer_find(tokenizer, IMAGE_PAD);
    size_t places = 0;
    for (size_t i = 0; i < tokens->count; i++)
        places += tokens->ids[i] == pad;
    if (places != p->n_shown)
        return fail(err, TRIT_E_ARGUMENT,
                    "images: there are %zu, and the prompt has places for %zu; %s", p->n_shown,
                    places, advice);
    int rc = image_expand(&tokens->ids, &tokens->count, pad, p->shown, p->n_shown, err);
    if (rc)
        return rc;
    tokens->capacity = tokens->count;
    prompt->stable = image_expanded_count(p->shown, p->n_shown, prompt->stable);
    prompt->opening = image_expanded_count(p->shown, p->n_shown, prompt->opening);
    for (size_t i = 0; i < prompt->n_marks; i++)
        prompt->marks[i] = image_expanded_count(p->shown, p->n_shown, prompt->marks[i]);
    return 0;
}

void prompt_images_free(struct prompt_images *p)
{
    image_list_cut(&p->loaded, 0);
    free(p->given);
    free(p->shown);
    *p = (struct prompt_images){0};
}
