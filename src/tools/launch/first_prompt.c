/* The file has {"openings": [{"project", "tokens", "common"}, ...]}, the latest first. The tokens
 * are those of the system turn, and the first `common` of them are the same in any project. */
#include "tools/launch/first_prompt.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/json.h"
#include "engine/engine.h"

enum {
    MAX_PROJECTS = 8,
    FEW_TOKENS = 256, /* So few are worth neither remembering nor timing. */
    MAX_DEPTH = 8192,
};

static const double LONGEST_TRIAL = 4; /* No trial is begun that would take more seconds. */

/* The file */

/* Returns the working folder as a string, or NULL. */
static json_t *this_project(void)
{
    char *path = NULL;
    json_t *project = os_real_path(&path, ".") ? NULL : json_c_string(path);
    free(path);
    return project;
}

/* Returns NULL if there is no file, or it is damaged. */
static json_t *read_openings(const char *path)
{
    json_t *whole = NULL;
    if (!path || file_read_json(path, &whole, NULL))
        return NULL;
    json_t *openings = json_incref(json_object_get(whole, "openings"));
    json_decref(whole);
    return openings;
}

static bool is_of(const json_t *opening, const json_t *project)
{
    return json_equal(json_object_get(opening, "project"), project);
}

/* Remembering */

static json_t *opening_json(json_t *project, const struct trit_prompt *prompt)
{
    json_t *tokens = json_array();
    for (size_t i = 0; i < prompt->opening; i++)
        tokens = json_push(tokens, json_integer(prompt->tokens[i]));
    const size_t common = min_size(prompt->n_marks ? prompt->marks[0] : SIZE_MAX, prompt->opening);
    return json_pack("{sO so so}", "project", project, "tokens", tokens, "common",
                     json_size(common));
}

static void remember(const char *path, const struct trit_prompt *prompt)
{
    json_t *project = this_project(), *earlier = read_openings(path);
    json_t *openings = json_push(json_array(), opening_json(project, prompt));
    for (size_t i = 0; i < json_array_size(earlier) && json_array_size(openings) < MAX_PROJECTS;
         i++)
        if (!is_of(json_array_get(earlier, i), project))
            openings = json_push(openings, json_incref(json_array_get(earlier, i)));
    json_t *whole = json_pack("{so}", "openings", openings);
    struct bytes text = {0};
    json_print(&text, whole, JSON_COMPACT);
    if (!text.failed)
        os_write_file(path, &(struct span){text.data, text.size}, 1, OS_PRIVATE);
    bytes_free(&text);
    json_decref(whole);
    json_decref(earlier);
    json_decref(project);
}

/* An agent's side requests and subagents have shorter openings than its own conversation. */
void first_prompt_see(struct first_prompt *f, const struct trit_prompt *prompt)
{
    monitor_enter(&f->monitor);
    if (f->file && prompt->opening > max_size(f->longest, FEW_TOKENS)) {
        f->longest = prompt->opening;
        remember(f->file, prompt);
    }
    monitor_leave(&f->monitor);
}

/* Expecting */

/* Returns how many of the first `count` tokens are cached. They may be of another vocabulary. */
static size_t prefetch(struct trit_model *model, const json_t *tokens, size_t count)
{
    int32_t *ids = calloc(count + 1, sizeof *ids);
    for (size_t i = 0; ids && i < count; i++)
        ids[i] = (int32_t)json_integer_value(json_array_get(tokens, i));
    /* The token at the end stands for the rest, since a hybrid must compute a prompt's last. */
    const struct trit_prompt prompt = {.tokens = ids, .count = count + 1};
    size_t cached = 0;
    const bool failed = !ids || engine_prefetch(model, &(struct tenant){0}, &prompt, &cached, NULL);
    free(ids);
    return failed ? 0 : min_size(cached, count);
}

static size_t count_uncached(const struct first_prompt *f, struct trit_model *model)
{
    json_t *project = this_project(), *openings = read_openings(f->file);
    const json_t *opening = json_array_get(openings, 0);
    for (size_t i = 0; i < json_array_size(openings); i++)
        if (is_of(json_array_get(openings, i), project))
            opening = json_array_get(openings, i);
    const json_t *tokens = json_object_get(opening, "tokens");
    const size_t length = json_array_size(tokens);
    const size_t common = (size_t)json_integer_value(json_object_get(opening, "common"));
    const size_t expected = is_of(opening, project) ? length : min_size(common, length);
    const size_t uncached = length ? length - prefetch(model, tokens, expected) : f->usual_length;
    json_decref(openings);
    json_decref(project);
    return uncached;
}

/* Returns the seconds that a token takes in a batch of `count`, after `depth` others; or 0 if they
 * cannot be computed. */
static double time_trial(struct trit_model *model, size_t count, size_t depth)
{
    const int32_t tokens[FEW_TOKENS] = {0};
    struct trit_session *session = NULL;
    bool failed =
        trit_session_new(&session, model, NULL) || (depth && session_fill(session, depth, NULL));
    const double start = clock_seconds();
    failed = failed || trit_session_append(session, tokens, count, NULL, NULL);
    const double seconds = clock_seconds() - start;
    trit_session_free(session);
    return failed ? 0 : seconds / (double)count;
}

/* The trials grow until one shows that the wait is short, or the next would be a wait itself. The
 * last is in the middle of the prompt, where attention may take as long as all the rest. */
void first_prompt_expect(struct first_prompt *f, struct trit_model *model)
{
    static const size_t counts[] = {4, 16, 64, FEW_TOKENS};
    f->uncached = count_uncached(f, model);
    const size_t length = min_size(f->uncached, trit_model_info(model)->context);
    double whole = 0;
    for (size_t i = 0; length > 2 * FEW_TOKENS && i < COUNT_OF(counts); i++) {
        const bool is_last = i + 1 == COUNT_OF(counts);
        const double each =
            time_trial(model, counts[i], is_last ? min_size(length / 2, MAX_DEPTH) : 0);
        whole = each * (double)f->uncached;
        if (is_last || whole < FIRST_PROMPT_PATIENCE / 2.0 ||
            each * (double)counts[i + 1] > LONGEST_TRIAL)
            break;
    }
    f->seconds = whole > FIRST_PROMPT_PATIENCE ? whole : 0;
}
