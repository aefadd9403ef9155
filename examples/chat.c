/* Chats on the terminal, a line at a time. Ctrl-C ends a reply, and Ctrl-D the chat.
 *
 *     chat MODEL
 */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <trit.h>

enum { TURNS = 64, LINE = 4096 };

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    signal(number, on_interrupt);
    interrupted = 1;
}

static bool go_on(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return !interrupted;
}

static bool print(void *user, const char *text, size_t size, bool reasoning)
{
    (void)user;
    fwrite(text, 1, size, reasoning ? stderr : stdout);
    fflush(stdout);
    return !interrupted;
}

/* Each request holds the whole conversation, and the model computes only what is new. */
static int converse(struct trit_chat *chat, struct trit_error *err)
{
    static char lines[TURNS][LINE];
    struct trit_message messages[2 * TURNS];
    struct trit_reply *replies[TURNS];
    size_t turns = 0;
    int rc = 0;
    while (!rc && turns < TURNS && fgets(lines[turns], LINE, stdin)) {
        lines[turns][strcspn(lines[turns], "\r\n")] = '\0';
        messages[2 * turns] = (struct trit_message){.role = "user", .text = lines[turns]};
        struct trit_request request = {
            .messages = messages,
            .n_messages = 2 * turns + 1,
            .progress.report = go_on,
            .stream.write = print,
        };
        interrupted = 0;
        signal(SIGINT, on_interrupt);
        rc = trit_chat_reply(chat, &request, &replies[turns], err);
        signal(SIGINT, SIG_DFL);
        putchar('\n');
        if (!rc) {
            messages[2 * turns + 1] = replies[turns]->message;
            turns++;
        }
        if (rc == TRIT_E_CANCELLED)
            rc = 0;
    }
    while (turns)
        trit_reply_free(replies[--turns]);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: chat MODEL\n", stderr);
        return 2;
    }
    struct trit_model *model = NULL;
    struct trit_chat *chat = NULL;
    struct trit_error err;
    int rc = trit_model_open(&model, argv[1], NULL, &err);
    if (!rc)
        rc = trit_chat_new(&chat, model, NULL, &err);
    if (!rc)
        rc = converse(chat, &err);
    if (rc)
        fprintf(stderr, "chat: %s\n", err.message);
    trit_chat_free(chat);
    trit_model_close(model);
    return rc ? 1 : 0;
}
