/* Prints the likeliest token to follow a text: its id, its logit and its bytes.
 *
 *     logits MODEL "The capital of France is"
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <trit.h>

static void print_best(const struct trit_model *model, const float *logits)
{
    size_t best = 0, size;
    for (size_t id = 1; id < trit_model_info(model)->vocabulary; id++)
        if (logits[id] > logits[best])
            best = id;
    const char *text = trit_token_text(model, (int32_t)best, &size);
    printf("%zu\t%.4f\t%.*s\n", best, logits[best], (int)size, text);
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: logits MODEL TEXT\n", stderr);
        return 2;
    }
    struct trit_model *model = NULL;
    struct trit_session *session = NULL;
    int32_t *tokens = NULL;
    size_t count = 0;
    struct trit_error err;
    int rc = trit_model_open(&model, argv[1], NULL, &err);
    if (!rc)
        rc = trit_tokenize(model, argv[2], strlen(argv[2]), false, &tokens, &count, &err);
    if (!rc)
        rc = trit_session_new(&session, model, &err);
    if (!rc)
        rc = trit_session_append(session, tokens, count, NULL, &err);
    if (rc)
        fprintf(stderr, "logits: %s\n", err.message);
    else
        print_best(model, trit_session_logits(session));
    free(tokens);
    trit_session_free(session);
    trit_model_close(model);
    return rc ? 1 : 0;
}
