/* trit perplexity: how well a model predicts a text, alone or against a base. */
#include <math.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/load.h"
#include "tools/perplexity/perplexity.h"

enum { TEXT_LIMIT = 64 << 20 };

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
    if (o.perplexity.base) /* The adapters are MODEL's, so a base of its own has none. */
        o.loras.count = 0;
    o.no_quantize |= o.perplexity.base_no_quantize;
    return open_model(out, o, err);
}

static void print_perplexity(const char *label, const struct perplexity_tally *loss)
{
    printf("%-17s%.4f +/- %.4f\n", label, exp(loss->mean), exp(loss->mean) * tally_error(loss));
}

static void print_text(const struct perplexity *p)
{
    print_perplexity("perplexity", &p->loss);
    if (p->base_loss.count) {
        print_perplexity("base perplexity", &p->base_loss);
        printf("KL divergence    %.6f +/- %.6f nats, at most %.4f\n", p->divergence.mean,
               tally_error(&p->divergence), p->divergence.max);
        printf("same top token   %.2f%%\n", 100 * p->agreement.mean);
    }
    printf("scored           %zu tokens, in %zu window%s of up to %zu\n", p->loss.count, p->windows,
           p->windows == 1 ? "" : "s", p->window);
}

static int measure(struct span text, struct perplexity_options job, bool as_json,
                   struct trit_error *err)
{
    struct progress_bar bar = {.label = "scoring", .unit = PROGRESS_TOKENS};
    struct perplexity result;
    load_announce(job.model);
    job.progress = progress_bar_callback(&bar);
    int rc = perplexity_measure(&result, text, &job, err);
    progress_bar_end(&bar);
    if (!rc && as_json) {
        json_t *object = perplexity_json(&result);
        rc = cli_print_json(object, err);
        json_decref(object);
    } else if (!rc) {
        print_text(&result);
    }
    return rc;
}

static int perplexity_main(const struct options *o)
{
    if (!o->prompt_file || !*o->prompt_file)
        return cli_usage(o->command, "perplexity: -f must name the text");

    struct trit_error err;
    struct bytes text = {0};
    struct perplexity_options job = {.window = o->context, .max_windows = o->perplexity.chunks};
    int rc = read_text(&text, o->prompt_file, &err);
    if (!rc)
        rc = open_model(&job.model, *o, &err);
    if (!rc)
        rc = open_base(&job.base, *o, &err);
    if (!rc)
        rc = measure(bytes_span(&text), job, o->json, &err);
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
