/* From a suite's name or path to its lines. suite_case.c takes each line. */
#include "tools/eval/suite.h"

#include <stdlib.h>

#include "base/file.h"
#include "tools/eval/assets.h"
#include "tools/eval/lines.h"

static int add_line(void *suite, json_t *object, struct span line, struct trit_error *err)
{
    (void)line;
    return suite_add(suite, json_incref(object), err);
}

/* Counting lines is far quicker than reading them. suite_add() has the exact check. */
static int check_count(struct span text, const char *path, struct trit_error *err)
{
    size_t cases = 0;
    while (text.size) {
        struct span line = span_trim(span_take_line(&text));
        cases += span_starts_with(line, "{") && !span_contains(line, span_of("\"trit_suite\""));
    }
    if (cases > SUITE_MAX_CASES)
        return fail(err, TRIT_E_FORMAT, "%s: more cases than the limit of %d", path,
                    SUITE_MAX_CASES);
    return 0;
}

static int read_file(struct suite *s, const char *path, struct trit_error *err)
{
    const char *base = path_base_name(path);
    s->folder = base > path ? strndup(path, (size_t)(base - path)) : strdup(".");
    s->name = string_of((struct span){base, strcspn(base, ".")});
    struct bytes text = {0};
    int rc = s->folder && s->name ? lines_read(path, SUITE_MAX_BYTES, &text, err) : fail_nomem(err);
    if (rc == TRIT_E_NOT_FOUND)
        error_set(err, rc, "%s: no such suite; name a file, or " SUITE_NAMES, path);
    if (!rc)
        rc = check_count(bytes_span(&text), path, err);
    if (!rc)
        rc = lines_each(bytes_span(&text), path, 0, add_line, s, err);
    bytes_free(&text);
    return rc;
}

static int check_options(const char *name, const struct suite_options *o, struct trit_error *err)
{
    const struct {
        bool given;
        const char *option, *suite;
    } uses[] = {
        {o->problems != NULL, "--problems", "humaneval"},
        {o->lengths.count > 0, "--lengths", "needle"},
        {o->depths.count > 0, "--depths", "needle"},
        {o->repetitions > 0, "--repetitions", "throughput"},
    };
    for (size_t i = 0; i < COUNT_OF(uses); i++)
        if (uses[i].given && strcmp(name, uses[i].suite) != 0)
            return fail(err, TRIT_E_ARGUMENT, "%s: is for the %s suite only", uses[i].option,
                        uses[i].suite);
    return 0;
}

static int fill(struct suite *s, const char *name, const struct suite_options *o,
                struct trit_error *err)
{
    if (!strcmp(name, "quick"))
        return lines_each(eval_asset("quick.jsonl"), name, 0, add_line, s, err);
    if (!strcmp(name, "tools"))
        return lines_each(eval_asset("tools.jsonl"), name, 0, add_line, s, err);
    if (!strcmp(name, "humaneval"))
        return suite_make_humaneval(s, o, err);
    if (!strcmp(name, "needle"))
        return suite_make_needle(s, o, err);
    if (!strcmp(name, "throughput"))
        return suite_make_throughput(s, o, err);
    return read_file(s, name, err);
}

int suite_open(struct suite *out, const char *name, const struct suite_options *options,
               struct trit_error *err)
{
    out->cases = json_object();
    int rc = out->cases ? check_options(name, options, err) : fail_nomem(err);
    if (!rc)
        rc = fill(out, name, options, err);
    if (!rc && !json_object_size(out->cases))
        rc = fail(err, TRIT_E_FORMAT, "%s: has no cases",
                  options->problems ? options->problems : name);
    return rc;
}

void suite_free(struct suite *s)
{
    json_decref(s->name);
    json_decref(s->header);
    json_decref(s->cases);
    free(s->folder);
    *s = (struct suite){0};
}

void suite_print(const struct suite *s, struct bytes *out)
{
    json_t *header = suite_header(json_string_value(json_object_get(s->header, "name")),
                                  json_string_value(json_object_get(s->header, "about")));
    dump_json(out, header);
    bytes_puts(out, "\n");
    json_decref(header);
    const char *id;
    json_t *item;
    json_object_foreach (s->cases, id, item) {
        dump_json(out, item);
        bytes_puts(out, "\n");
    }
}
