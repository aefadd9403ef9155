#include "cli/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "text/grammar/grammar.h"

static int parse_bias(struct logit_bias *out, const char *text, struct trit_error *err)
{
    struct span id = {text, strcspn(text, "+-")};
    struct span amount = {text + id.size, strlen(text + id.size)};
    double token, bias = -INFINITY;
    if (!parse_number(id, true, &token) || token > INT32_MAX ||
        !(span_equals(amount, "-inf") || (parse_number(amount, false, &bias) && fabs(bias) < 1e30)))
        return fail(err, TRIT_E_ARGUMENT,
                    "--logit-bias: '%.64s' is not a token and a bias, as in 15043+1.5 or 15043-inf",
                    text);
    *out = (struct logit_bias){(int32_t)token, (float)bias};
    return 0;
}

static int read_biases(struct chat_request *r, const struct texts *texts, struct trit_error *err)
{
    r->biases = calloc(texts->count + 1, sizeof *r->biases);
    int rc = r->biases ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < texts->count; i++)
        rc = parse_bias(&r->biases[r->n_biases++], texts->items[i], err);
    return rc;
}

/* As in llama.cpp, "none" drops the breakers before it. */
struct texts settings_dry_breakers(const struct options *o)
{
    struct texts list = o->dry_breakers;
    size_t first = list.count;
    while (first && strcmp(list.items[first - 1], "none") != 0)
        first--;
    return first ? (struct texts){list.items + first, list.count - first} : list;
}

static int read_breakers(struct chat_request *r, const struct options *o, struct trit_error *err)
{
    struct texts list = settings_dry_breakers(o);
    if (!list.items)
        return 0;
    r->dry_breakers = calloc(list.count + 1, sizeof *r->dry_breakers);
    if (!r->dry_breakers)
        return fail_nomem(err);
    for (; r->n_dry_breakers < list.count; r->n_dry_breakers++)
        r->dry_breakers[r->n_dry_breakers] = list.items[r->n_dry_breakers];
    return 0;
}

/* The grammar is compiled once here, so that a mistake in it shows before the model loads. */
static int read_grammar(struct chat_request *r, const struct options *o, struct bytes *file,
                        struct trit_error *err)
{
    enum { MAX_FILE_SIZE = 1 << 20 };
    if (!o->grammar && !o->grammar_file)
        return 0;
    if (o->grammar && o->grammar_file)
        return fail(err, TRIT_E_ARGUMENT, "give --grammar or --grammar-file, not both");
    int rc = o->grammar ? 0 : file_read_text(o->grammar_file, MAX_FILE_SIZE, file, err);
    r->format = OUTPUT_GBNF;
    r->gbnf = o->grammar ? span_of(o->grammar) : bytes_span(file);
    struct grammar *grammar = NULL;
    if (!rc)
        rc = grammar_for_gbnf(&grammar, r->gbnf, err);
    grammar_free(grammar);
    return rc;
}

int settings_read(struct chat_request *r, const struct options *o, struct bytes *grammar_text,
                  struct trit_error *err)
{
    if (o->raw && (o->system || o->template_file || o->think > THINKING_OFF))
        return fail(err, TRIT_E_ARGUMENT,
                    "--raw: there is no template for --system, --think or --chat-template-file");
    r->repair = true;
    r->thinking = (enum thinking)o->think;
    r->thinking_budget = o->reasoning_budget;
    r->sampling = o->sampling;
    r->max_tokens = o->predict;
    r->ignore_eos = o->ignore_eos;
    int rc = 0;
    for (size_t i = 0; !rc && i < o->stop.count; i++)
        rc = *o->stop.items[i] ? chat_request_add_stop(r, o->stop.items[i], err)
                               : fail(err, TRIT_E_ARGUMENT, "--stop: the text is empty");
    if (!rc)
        rc = read_breakers(r, o, err);
    if (!rc)
        rc = read_grammar(r, o, grammar_text, err);
    return rc ? rc : read_biases(r, &o->logit_bias, err);
}

int settings_check(const struct chat_request *r, const struct trit_model *model,
                   struct trit_error *err)
{
    size_t vocabulary = trit_model_info(model)->vocabulary;
    for (size_t i = 0; i < r->n_biases; i++)
        if ((size_t)r->biases[i].token >= vocabulary)
            return fail(err, TRIT_E_ARGUMENT, "--logit-bias: %d is not in the vocabulary of %zu",
                        r->biases[i].token, vocabulary);
    return 0;
}
