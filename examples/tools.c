/* Offers the model a clock, and answers its calls until it has a reply.
 *
 *     tools MODEL "What time is it?"
 */
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <trit.h>

enum { ROUNDS = 4, MESSAGES = 32 };

static const struct trit_tool CLOCK = {.name = "now", .description = "The date and time, in UTC"};

static int ask(struct trit_chat *chat, const char *question, struct trit_error *err)
{
    char now[64];
    strftime(now, sizeof now, "%Y-%m-%d %H:%M UTC", gmtime(&(time_t){time(NULL)}));
    struct trit_message messages[MESSAGES] = {{.role = "user", .text = question}};
    struct trit_request request = {
        .messages = messages, .n_messages = 1, .tools = &CLOCK, .n_tools = 1};
    struct trit_reply *replies[ROUNDS] = {0};
    int rc = 0;
    for (size_t round = 0; round < ROUNDS; round++) {
        if ((rc = trit_chat_reply(chat, &request, &replies[round], err)))
            break;
        const struct trit_message *said = &replies[round]->message;
        if (*said->text)
            puts(said->text);
        if (!said->n_calls || request.n_messages + 1 + said->n_calls > MESSAGES)
            break;
        messages[request.n_messages++] = *said;
        for (const struct trit_call *call = said->calls; call < said->calls + said->n_calls;
             call++) {
            const char *result = strcmp(call->name, CLOCK.name) ? "There is no such tool." : now;
            fprintf(stderr, "%s(%s): %s\n", call->name, call->arguments, result);
            messages[request.n_messages++] = (struct trit_message){.role = "tool", .text = result};
        }
    }
    for (size_t i = 0; i < ROUNDS; i++)
        trit_reply_free(replies[i]);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("usage: tools MODEL QUESTION\n", stderr);
        return 2;
    }
    struct trit_model *model = NULL;
    struct trit_chat *chat = NULL;
    struct trit_error err;
    int rc = trit_model_open(&model, argv[1], NULL, &err);
    if (!rc)
        rc = trit_chat_new(&chat, model, NULL, &err);
    if (!rc)
        rc = ask(chat, argv[2], &err);
    if (rc)
        fprintf(stderr, "tools: %s\n", err.message);
    trit_chat_free(chat);
    trit_model_close(model);
    return rc ? 1 : 0;
}
