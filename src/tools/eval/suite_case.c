/* Checks one line of a suite, and brings a case into the form that suite.h describes. */
#include <stdlib.h>

#include "base/base64.h"
#include "base/file.h"
#include "image/image.h"
#include "tools/eval/assets.h"
#include "tools/eval/lines.h"
#include "tools/eval/score.h"
#include "tools/eval/suite.h"

/* A short file can name a large image or a large default many times. */
static int grow(struct suite *s, size_t size, struct trit_error *err)
{
    s->size += size;
    if (s->size <= SUITE_MAX_BYTES)
        return 0;
    return fail(err, TRIT_E_FORMAT,
                "with their images and defaults, the cases pass the limit of %d MiB",
                SUITE_MAX_BYTES >> 20);
}

/* Images */

static const char *media_type(struct span file)
{
    static const char *const kinds[][2] = {
        {"\x89PNG", "png"}, {"\xff\xd8\xff", "jpeg"}, {"GIF8", "gif"}, {"RIFF", "webp"}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (span_starts_with(file, kinds[i][0]))
            return kinds[i][1];
    return NULL;
}

int suite_image(json_t **out, struct span file, struct trit_error *err)
{
    const char *type = media_type(file);
    if (!type)
        return fail(err, TRIT_E_FORMAT, "not a JPEG, PNG, WebP or GIF image");
    struct bytes url = {0};
    bytes_printf(&url, "data:image/%s;base64,", type);
    base64_encode(&url, file);
    *out = url.failed ? NULL : json_string(url.data);
    bytes_free(&url);
    return *out ? 0 : fail_nomem(err);
}

static int read_image(json_t **out, const struct suite *s, const char *name, struct trit_error *err)
{
    if (!s->folder)
        return suite_image(out, eval_asset(name), err);
    char *path = path_resolve(s->folder, name);
    struct bytes file = {0};
    int rc = path ? lines_read(path, IMAGE_MAX_BYTES, &file, err) : fail_nomem(err);
    if (!rc && (rc = suite_image(out, bytes_span(&file), err)))
        error_prefix(err, path);
    bytes_free(&file);
    free(path);
    return rc;
}

static int inline_images(struct suite *s, json_t *images, struct trit_error *err)
{
    size_t i;
    json_t *image;
    json_array_foreach (images, i, image) {
        if (!json_is_string(image))
            return fail(err, TRIT_E_FORMAT, "\"images\" must hold paths or data URLs");
        s->has_images = true;
        if (is_data_url(json_span(image)))
            continue;
        int rc = read_image(&image, s, json_string_value(image), err);
        if (rc)
            return rc;
        if (json_array_set_new(images, i, image))
            return fail_nomem(err);
        rc = grow(s, json_string_length(image), err);
        if (rc)
            return rc;
    }
    return 0;
}

/* Tools */

static json_t *tool_named(const json_t *tools, const char *name)
{
    size_t i;
    json_t *tool;
    json_array_foreach (tools, i, tool)
        if (span_equals(span_at(json_object_get(tool, "function"), "name"), name))
            return tool;
    return NULL;
}

static int check_tool(const json_t *tool, struct trit_error *err)
{
    if (span_at(json_object_get(tool, "function"), "name").size)
        return 0;
    return fail(
        err, TRIT_E_FORMAT,
        "a tool must be as in OpenAI's Chat Completions, with a \"function\" and its \"name\"");
}

static int spell_out_tools(const struct suite *s, json_t *tools, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(tools); i++) {
        const char *name = json_string_value(json_array_get(tools, i));
        json_t *tool = name ? tool_named(json_object_get(s->header, "tools"), name) : NULL;
        if (name && !tool)
            return fail(err, TRIT_E_FORMAT, "the header has no tool \"%.64s\"", name);
        if (tool && json_array_set(tools, i, tool))
            return fail_nomem(err);
        rc = check_tool(json_array_get(tools, i), err);
    }
    return rc;
}

/* Turns */

static int check_calls(const json_t *item, const json_t *calls, bool last, struct trit_error *err)
{
    size_t i;
    json_t *call;
    json_array_foreach (calls, i, call) {
        const char *name = text_at(call, "name");
        if (!tool_named(json_object_get(item, "tools"), name))
            return fail(err, TRIT_E_FORMAT,
                        "expects a call of \"%.64s\", which is not among its tools", name);
        if (!last && !json_object_get(call, "result"))
            return fail(err, TRIT_E_FORMAT,
                        "the call of \"%.64s\" needs a \"result\" for the next turn", name);
    }
    return 0;
}

static int take_turns(struct suite *s, json_t *item, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"prompt", IS_STRING}, {"images", IS_ARRAY}, {"expect", IS_OBJECT}, {0}};
    json_t *turns = json_object_get(item, "turns"), *calls = NULL;
    size_t count = json_array_size(turns);
    bool timed = json_object_get(item, "timing");
    if (!count || (timed && count > 1))
        return fail(err, TRIT_E_FORMAT, "\"turns\" must have one turn%s", timed ? "" : " or more");
    for (size_t i = 0; i < count; i++) {
        json_t *turn = json_array_get(turns, i), *expect = json_object_get(turn, "expect");
        int rc = check_fields(turn, "a turn", rules, err);
        if (rc)
            return rc;
        if (!json_object_get(turn, "prompt") &&
            (!json_array_size(calls) || json_object_get(turn, "images")))
            return fail(err, TRIT_E_FORMAT, "turn %zu needs a \"prompt\"", i + 1);
        if (timed == (expect != NULL))
            return fail(err, TRIT_E_FORMAT, "turn %zu needs either \"expect\" or \"timing\"",
                        i + 1);
        calls = json_object_get(expect, "calls");
        rc = timed ? 0 : score_check(expect, err);
        if (!rc)
            rc = check_calls(item, calls, i + 1 == count, err);
        if (!rc)
            rc = inline_images(s, json_object_get(turn, "images"), err);
        if (rc)
            return rc;
    }
    return 0;
}

/* A case may have the fields of its only turn as its own. */
static int gather_turn(json_t *item, struct trit_error *err)
{
    static const char *const keys[] = {"prompt", "images", "expect"};
    bool has_turns = json_object_get(item, "turns");
    int rc = has_turns ? 0 : set_field(item, "turns", json_pack("[{}]"), err);
    for (size_t i = 0; !rc && i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(item, keys[i]);
        if (value && has_turns)
            return fail(err, TRIT_E_FORMAT, "\"%s\" belongs inside \"turns\"", keys[i]);
        if (value)
            rc = set_field(json_array_get(json_object_get(item, "turns"), 0), keys[i],
                           json_incref(value), err);
        json_object_del(item, keys[i]);
    }
    return rc;
}

/* Lines */

static int take_defaults(const struct suite *s, json_t *item, struct trit_error *err)
{
    static const char *const keys[] = {"system", "tools", "request"};
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(keys); i++) {
        json_t *value = json_object_get(s->header, keys[i]);
        if (value && !json_object_get(item, keys[i]))
            rc = set_field(item, keys[i], json_incref(value), err);
    }
    return rc;
}

static int add_case(struct suite *s, json_t *item, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"id", IS_STRING | IS_REQUIRED},
        {"group", IS_STRING},
        {"system", IS_STRING},
        {"tools", IS_ARRAY},
        {"request", IS_OBJECT},
        {"prompt", IS_STRING},
        {"images", IS_ARRAY},
        {"expect", IS_OBJECT},
        {"turns", IS_ARRAY},
        {"timing", IS_STRING},
        {0},
    };
    int rc = check_fields(item, "a case", rules, err);
    if (rc)
        return rc;
    const char *id = text_at(item, "id");
    struct span timing = span_at(item, "timing");
    if (!*id || json_object_get(s->cases, id))
        return fail(err, TRIT_E_FORMAT, "the id \"%.64s\" is %s", id, *id ? "taken" : "empty");
    if (json_object_size(s->cases) == SUITE_MAX_CASES)
        return fail(err, TRIT_E_FORMAT, "more cases than the limit of %d", SUITE_MAX_CASES);
    if (json_object_get(item, "timing") && !span_equals(timing, "warm-up") &&
        !span_equals(timing, "sample"))
        return fail(err, TRIT_E_FORMAT, "\"timing\" must be \"warm-up\" or \"sample\"");
    rc = take_defaults(s, item, err);
    if (!rc)
        rc = spell_out_tools(s, json_object_get(item, "tools"), err);
    if (!rc)
        rc = grow(s, json_dumpb(item, NULL, 0, JSON_COMPACT), err);
    if (!rc)
        rc = gather_turn(item, err);
    if (!rc)
        rc = take_turns(s, item, err);
    return rc ? rc : set_field(s->cases, id, json_incref(item), err);
}

static int add_header(struct suite *s, json_t *header, struct trit_error *err)
{
    static const struct field_rule rules[] = {
        {"trit_suite", IS_NUMBER},
        {"name", IS_STRING},
        {"about", IS_STRING},
        {"system", IS_STRING},
        {"tools", IS_ARRAY},
        {"request", IS_OBJECT},
        {0},
    };
    if (s->header || json_object_size(s->cases))
        return fail(err, TRIT_E_FORMAT, "only the first line can be a header");
    if (number_at(header, "trit_suite") != SUITE_VERSION)
        return fail(err, TRIT_E_UNSUPPORTED, "this trit reads only suites of version %d",
                    SUITE_VERSION);
    int rc = check_fields(header, "the header", rules, err);
    const json_t *tools = json_object_get(header, "tools");
    for (size_t i = 0; !rc && i < json_array_size(tools); i++)
        rc = check_tool(json_array_get(tools, i), err);
    s->header = json_incref(header);
    if (span_at(header, "name").size) {
        json_decref(s->name);
        s->name = json_incref(json_object_get(header, "name"));
    }
    return rc;
}

int suite_add(struct suite *s, json_t *line, struct trit_error *err)
{
    int rc;
    if (!line)
        rc = fail_nomem(err);
    else if (json_object_get(line, "trit_suite"))
        rc = add_header(s, line, err);
    else if (json_object_get(line, "task_id"))
        rc = fail(err, TRIT_E_FORMAT,
                  "a HumanEval problem; use `trit eval humaneval --problems FILE`");
    else
        rc = add_case(s, line, err);
    json_decref(line);
    return rc;
}

json_t *suite_header(const char *name, const char *about)
{
    return json_pack("{si ss* ss*}", "trit_suite", SUITE_VERSION, "name", name, "about", about);
}
