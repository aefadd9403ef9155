/* trit perplexity: how well a model predicts a text, alone or against a base. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/json.h"
#include "cli/load.h"
#include "engine/engine.h"
#include "engine/perplexity.h"

enum { TEXT_LIMIT = 64 << 20, DEFAULT_WINDOW = 2048 };

static int read_text(struct bytes *out, const char *path, struct trit_error *err)
{
    bool piped = !strcmp(path, "-");
    const char *name = piped ? "standard input" : path;
    int rc = piped ? file_read_text_stream(OS_STDIN, name, TEXT_LIMIT, out, err)
                   : file_read_text(path, TEXT_LIMIT, out, err);
    if (!rc && !out->size)
        return fail(err, TRIT_E_ARGUMENT, "%s: there is no text to score", name);
    return rc ? rc : utf8_check(bytes_span(out), name, err);
}

/* No window is ever seen again, so none is worth caching. */
static int open_model(struct trit_model **out, struct options o, struct trit_error *err)
{
    struct hub_model source = {0};
    o.speculation = TRIT_SPEC_OFF;
    o.no_mmproj = true;
    o.cache_ram = (struct number){.given = true};
    int rc = load_resolve(&source, o.model, err);
    if (!rc)
        rc = load_model(out, source.path, &o, err);
    free(source.path);
    return rc;
}

static int open_base(struct trit_model **out, struct options o, struct trit_error *err)
{
    if (!o.perplexity.compare && !o.perplexity.base && !o.perplexity.base_no_quantize &&
        !o.perplexity.base_key_type && !o.perplexity.base_value_type)
        return 0;
    o.model = o.perplexity.base ? o.perplexity.base : o.model;
    o.key_type = o.perplexity.base_key_type;
    o.value_type = o.perplexity.base_value_type;
    o.key_bias = NULL;
    o.no_quantize |= o.perplexity.base_no_quantize;
    return open_model(out, o, err);
}

static int measure(struct perplexity *out, struct perplexity_job *job, const struct options *o,
                   struct span text, struct trit_error *err)
{
    const struct tokenizer *tokenizer = engine_tokenizer(job->model);
    struct progress_bar bar = {.label = "scoring", .unit = PROGRESS_TOKENS};
    int32_t *tokens = NULL;
    job->window =
        min_size(o->context ? o->context : DEFAULT_WINDOW, trit_model_info(job->model)->context);
    if (job->base)
        job->window = min_size(job->window, trit_model_info(job->base)->context);
    job->max_windows = o->perplexity.chunks;
    job->bos = tokenizer_adds_bos(tokenizer) ? tokenizer_bos(tokenizer) : -1;
    job->progress = progress_bar_callback(&bar);
    int rc = job->window < 2 ? fail(err, TRIT_E_ARGUMENT, "a context of one token predicts nothing")
                             : trit_tokenize(job->model, text.data, text.size, false, &tokens,
                                             &job->count, err);
    job->tokens = tokens;
    if (!rc)
        rc = perplexity_measure(out, job, err);
    progress_bar_end(&bar);
    free(tokens);
    return rc;
}

/* JSON has no infinity, which the exponential of a large loss can be. */
static json_t *real_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static int print_json(const struct perplexity *p, size_t window, struct trit_error *err)
{
    const struct json_field fields[] = {
        {"tokens", json_size(p->loss.count)},
        {"windows", json_size(p->windows)},
        {"context", json_size(window)},
        {"perplexity", real_json(exp(p->loss.mean))},
        {"perplexity_error", real_json(exp(p->loss.mean) * tally_error(&p->loss))},
        {"base",
         !p->base_loss.count
             ? json_null()
             : json_pack("{so sf sf sf sf}", "perplexity", real_json(exp(p->base_loss.mean)),
                         "kl_divergence", p->divergence.mean, "kl_divergence_error",
                         tally_error(&p->divergence), "kl_divergence_max", p->divergence.max,
                         "top_token_agreement", p->agreement.mean)},
    };
    json_t *object = cli_json_object(fields, COUNT_OF(fields));
    int rc = cli_print_json(object, err);
    json_decref(object);
    return rc;
}

static void print_perplexity(const char *label, const struct perplexity_tally *loss)
{
    printf("%-17s%.4f +/- %.4f\n", label, exp(loss->mean), exp(loss->mean) * tally_error(loss));
}

static void print_text(const struct perplexity *p, size_t window)
{
    print_perplexity("perplexity", &p->loss);
    if (p->base_loss.count) {
        print_perplexity("base perplexity", &p->base_loss);
        printf("KL divergence    %.6f +/- %.6f nats, at most %.4f\n", p->divergence.mean,
               tally_error(&p->divergence), p->divergence.max);
        printf("same top token   %.2f%%\n", 100 * p->agreement.mean);
    }
    printf("scored           %zu tokens, in %zu window%s of up to %zu\n", p->loss.count, p->windows,
           p->windows == 1 ? "" : "s", window);
}

static int perplexity_main(const struct options *o)
{
    if (!o->prompt_file || !*o->prompt_file)
        return cli_usage(o->command, "perplexity: -f must name the text");

    struct trit_error err;
    struct bytes text = {0};
    struct perplexity_job job = {0};
    struct perplexity result;
    int rc = read_text(&text, o->prompt_file, &err);
    if (!rc)
        rc = open_model(&job.model, *o, &err);
    if (!rc)
        rc = open_base(&job.base, *o, &err);
    if (!rc) {
        load_announce(job.model);
        rc = measure(&result, &job, o, bytes_span(&text), &err);
    }
    if (!rc && o->json)
        rc = print_json(&result, job.window, &err);
    else if (!rc)
        print_text(&result, job.window);
    trit_model_close(job.base);
    trit_model_close(job.model);
    bytes_free(&text);
    return cli_exit(rc, &err);
}

const struct command command_perplexity = {
    .name = "perplexity",
    .arguments = "MODEL -f TEXT",
    .summary = "Measure how well a model predicts a text, or how far it is from another",
    .details = "The text is cut into windows of -c tokens, here 2048 by default, and each token\n"
               "but a window's first is scored. --compare, or any --base option, adds the KL\n"
               "divergence from the base and how often both have the same likeliest token.\n",
    .groups = TAKES_MODEL | TAKES_CONTEXT | TAKES_ENGINE | TAKES_PERPLEXITY | TAKES_JSON,
    .main = perplexity_main,
};
