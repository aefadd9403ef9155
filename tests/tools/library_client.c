/* Holds a conversation through include/trit.h, for tests that compare it with the other front ends.
 *
 *     library_client MODEL THINKING SEED MAX_TOKENS MESSAGE...
 *
 * THINKING is the number of an enum trit_thinking. Each reply is one line of JSON. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "trit.h"

enum { MAX_TURNS = 8, FIRST_MESSAGE = 5 };

static void print_reply(const struct trit_reply *r)
{
    json_t *line = json_pack("{ss ss si si sb ss}", "text", r->message.text, "reasoning",
                             r->message.reasoning, "prompt_tokens", (int)r->prompt_tokens, "tokens",
                             (int)r->tokens, "thought_cut", r->thought_cut, "notices", r->notices);
    json_dumpf(line, stdout, JSON_ENSURE_ASCII);
    putchar('\n');
    json_decref(line);
}

static int converse(struct trit_chat *chat, char **argv, struct trit_error *err)
{
    struct trit_message messages[2 * MAX_TURNS];
    struct trit_reply *replies[MAX_TURNS] = {0};
    struct trit_request request = {
        .messages = messages,
        .thinking = (enum trit_thinking)strtoul(argv[2], NULL, 10),
        .seed = strtoull(argv[3], NULL, 10),
        .max_tokens = strtoul(argv[4], NULL, 10),
    };
    int rc = 0;
    for (size_t i = 0; !rc && argv[FIRST_MESSAGE + i]; i++) {
        messages[request.n_messages++] =
            (struct trit_message){.role = "user", .text = argv[FIRST_MESSAGE + i]};
        rc = trit_chat_reply(chat, &request, &replies[i], err);
        if (!rc) {
            print_reply(replies[i]);
            messages[request.n_messages++] = replies[i]->message;
        }
    }
    for (size_t i = 0; i < MAX_TURNS; i++)
        trit_reply_free(replies[i]);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_MESSAGE || argc > FIRST_MESSAGE + MAX_TURNS) {
        fputs("usage: library_client MODEL THINKING SEED MAX_TOKENS MESSAGE...\n", stderr);
        return 2;
    }
    struct trit_model *model = NULL;
    struct trit_chat *chat = NULL;
    struct trit_error err;
    int rc = trit_model_open(&model, argv[1], NULL, &err);
    if (!rc)
        rc = trit_chat_new(&chat, model, NULL, &err);
    if (!rc)
        rc = converse(chat, argv, &err);
    if (rc)
        fprintf(stderr, "library_client: %s\n", err.message);
    trit_chat_free(chat);
    trit_model_close(model);
    return rc ? 1 : 0;
}
