/* trit bench --spec: the same greedy reply with speculation off and on, after prompts of several
 * lengths. */
#include <math.h>
#include <stdlib.h>

#include "base/digest.h"
#include "base/file.h"
#include "base/os/os.h"
#include "base/utf8.h"
#include "engine/engine.h"
#include "engine/request.h"
#include "tools/bench/result.h"

enum { TEXT_LIMIT = 16 << 20 };

/* One side's totals, over the repetitions. */
struct side {
    double prefill_seconds, decode_seconds;
    size_t evaluated;
    struct draft_counts drafts;
    struct hasher hasher;
};

/* Like code, these lines repeat their form and not their content. */
static void write_records(struct bytes *text, size_t tokens)
{
    static const char *const words[] = {"amber", "basalt", "cedar",  "delta", "ember", "fjord",
                                        "grove", "harbor", "island", "jade",  "kelp"};
    uint32_t x = 1;
    for (size_t line = 1; line <= tokens / 8 + 1; line++) {
        x = x * 1664525 + 1013904223;
        bytes_printf(text, "{\"id\": %zu, \"name\": \"%s %s\", \"size\": %u}\n", line,
                     words[(x >> 8) % COUNT_OF(words)], words[(x >> 16) % COUNT_OF(words)],
                     x >> 22);
    }
}

static int read_text(const struct bench_setup *setup, size_t longest, struct token_list *out,
                     struct trit_error *err)
{
    const char *path = setup->text_file;
    struct bytes text = {0};
    int rc = path ? file_read_text(path, TEXT_LIMIT, &text, err) : 0;
    if (!path)
        write_records(&text, longest);
    if (!rc)
        rc = text.failed ? fail_nomem(err) : utf8_check(bytes_span(&text), "the text", err);
    if (!rc)
        rc = tokenizer_encode(engine_tokenizer(setup->model), bytes_span(&text), NULL, out, err);
    bytes_free(&text);
    if (!rc && (!out->count || (out->count < longest && setup->prompts.count)))
        rc = fail(err, TRIT_E_ARGUMENT, "%s: its %zu tokens are too few for the prompt",
                  path ? path : "the text", out->count);
    return rc;
}

static void add_counts(struct side *side, const struct engine_counts *counts)
{
    side->prefill_seconds += counts->prefill_seconds;
    side->decode_seconds += counts->decode_seconds;
    side->evaluated += counts->decoded_tokens;
    side->drafts.drafted += counts->drafted;
    side->drafts.accepted += counts->accepted;
}

static int reply(struct trit_model *model, const struct trit_prompt *prompt, size_t n_gen, bool on,
                 struct side *side, struct trit_error *err)
{
    struct engine_submission submission = engine_submission_defaults();
    submission.prompt = *prompt;
    submission.max_drafts = on ? SIZE_MAX : 0;
    submission.options.sampling.temperature = 0;
    submission.options.ignore_eos = true;
    submission.options.max_tokens = n_gen + 1;
    struct engine_request *request;
    int rc = engine_submit(&request, model, &submission, err);
    if (rc)
        return rc;
    const struct engine_event *e;
    while ((e = engine_request_wait(request, INFINITY))->kind != ENGINE_END)
        if (e->kind == ENGINE_TOKEN)
            hasher_add(&side->hasher, &e->step.token, sizeof e->step.token);
    add_counts(side, &e->counts);
    if (e->error)
        rc = fail(err, e->error->status, "%s", e->error->message);
    engine_request_free(request);
    return rc;
}

static json_t *side_json(struct side *s, size_t runs)
{
    struct digest digest;
    if (hasher_finish(&s->hasher, &digest, NULL))
        return NULL;
    const struct json_field fields[] = {
        {"prefill_ms", json_real(1e3 * s->prefill_seconds / (double)runs)},
        {"latency_ms", json_real(1e3 * (s->prefill_seconds + s->decode_seconds) / (double)runs)},
        {"avg_ts", json_real((double)s->evaluated / s->decode_seconds)},
        {"draft_n", json_size(s->drafts.drafted)},
        {"draft_n_accepted", json_size(s->drafts.accepted)},
        {"output_sha256", json_string(digest_hex(&digest).text)},
    };
    return json_fields(fields, COUNT_OF(fields));
}

/* Gives the mean time of each part of a round. */
static json_t *round_json(struct engine_stats a, struct engine_stats b)
{
    const double ms = b.rounds > a.rounds ? 1e3 / (double)(b.rounds - a.rounds) : 0;
    const struct json_field fields[] = {
        {"count", json_size(b.rounds - a.rounds)},
        {"draft_ms", json_real(ms * (b.draft_seconds - a.draft_seconds))},
        {"verify_ms", json_real(ms * (b.verify_seconds - a.verify_seconds))},
        {"rollback_ms", json_real(ms * (b.rollback_seconds - a.rollback_seconds))},
        {"ingest_ms", json_real(ms * (b.ingest_seconds - a.ingest_seconds))},
    };
    return json_fields(fields, COUNT_OF(fields));
}

static int measure(const struct bench_setup *setup, const struct trit_prompt *prompt, size_t n_gen,
                   struct trit_error *err)
{
    const size_t runs = max_size(setup->repetitions, 1);
    const struct engine_stats before = engine_stats(setup->model);
    struct side sides[2] = {0};
    int rc = 0;
    for (size_t i = 0; !rc && i < 2 * runs; i++)
        rc = reply(setup->model, prompt, n_gen, i % 2, &sides[i % 2], err);
    const struct json_field fields[] = {
        {"speculation", json_string(trit_model_info(setup->model)->speculation)},
        {"n_prompt", json_size(prompt->count)},
        {"n_gen", json_size(n_gen)},
        {"off", side_json(&sides[0], runs)},
        {"on", side_json(&sides[1], runs)},
        {"rounds", round_json(before, engine_stats(setup->model))},
    };
    json_t *result = json_fields(fields, COUNT_OF(fields));
    if (rc)
        json_decref(result);
    return rc ? rc : bench_add(setup, result, err);
}

int bench_speculation(const struct bench_setup *setup, struct trit_error *err)
{
    const size_t context = trit_model_info(setup->model)->context;
    const size_t n_gen = setup->gens.count ? max_size(setup->gens.items[0], 1) : BENCH_GEN;
    size_t sweep[] = {256, 1024, 4096, 16384};
    struct counts lengths = setup->prompts.count ? setup->prompts : (struct counts){sweep, 4};
    while (lengths.items == sweep && !setup->text_file && lengths.count > 1 &&
           sweep[lengths.count - 1] + n_gen >= context)
        log_printf(&setup->notes, "a prompt of %zu tokens does not fit the context",
                   sweep[--lengths.count]);

    struct token_list text = {0};
    int rc = read_text(setup, counts_largest(&lengths), &text, err);
    if (setup->text_file && lengths.items == sweep)
        lengths = (struct counts){&text.count, 1};
    if (!rc && counts_largest(&lengths) + n_gen >= context)
        rc = fail(err, TRIT_E_CONTEXT, "bench: %zu tokens do not fit in a context of %zu",
                  counts_largest(&lengths) + n_gen + 1, context);
    for (size_t i = 0; !rc && i < lengths.count; i++) {
        const size_t count = lengths.items[i]; /* the end of the text says what to do */
        const struct trit_prompt prompt = {
            .tokens = text.ids + text.count - count, .count = count, .fresh = true};
        rc = measure(setup, &prompt, n_gen, err);
    }
    free(text.ids);
    return rc;
}
