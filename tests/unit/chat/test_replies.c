/* The public chat, on models that say what their script holds. Python's Jinja gives the prompts. */
#include "conversations.h"

#include <pthread.h>

#include "base/json.h"
#include "base/utf8.h"

struct talk {
    struct trit_model *model;
    struct trit_chat *chat;
};

static struct talk talk_to(const char *file, const char *template_path)
{
    struct talk t = {open_model(file, (struct trit_model_options){.context = 2048, .threads = 1}),
                     0};
    struct trit_error err;
    check(trit_chat_new(&t.chat, t.model, template_path, &err), &err);
    return t;
}

static void talk_end(struct talk *t)
{
    trit_chat_free(t->chat);
    trit_model_close(t->model);
}

static struct trit_reply *reply_to(struct talk *t, const struct trit_request *request)
{
    struct trit_reply *reply = NULL;
    struct trit_error err;
    check(trit_chat_reply(t->chat, request, &reply, &err), &err);
    return reply;
}

struct heard {
    struct bytes text, reasoning;
    size_t calls, patience; /* cancels at that call; 0: never */
};

static bool hear(void *user, const char *text, size_t size, bool reasoning)
{
    struct heard *h = user;
    assert_int_equal(utf8_valid_prefix((struct span){text, size}), size);
    bytes_append(reasoning ? &h->reasoning : &h->text, text, size);
    return ++h->calls != h->patience;
}

static void assert_heard(struct heard *h, const struct trit_reply *reply)
{
    assert_string_equal(bytes_span(&h->text).data, reply->message.text);
    assert_string_equal(bytes_span(&h->reasoning).data, reply->message.reasoning);
    assert_true(h->calls >= reply->tokens);
    bytes_free(&h->text);
    bytes_free(&h->reasoning);
}

/* The cache holds the reply's prompt, so it can serve the oracle's only if they are the same. */
static void assert_prompt(struct talk *t, const struct trit_reply *reply, struct span expected,
                          const struct trit_image *image, size_t uncached)
{
    struct trit_prompt prompt = {.images = image, .n_images = image != NULL};
    struct trit_session *session = open_session(t->model);
    struct trit_error err;
    int32_t *tokens;
    size_t reused;
    check(trit_tokenize(t->model, expected.data, expected.size, true, &tokens, &prompt.count, &err),
          &err);
    prompt.tokens = tokens;
    check(trit_session_prefill(session, &prompt, &reused, &err), &err);
    assert_int_equal(reply->prompt_tokens, prompt.count);
    assert_in_range(reused, prompt.count - uncached, prompt.count);
    trit_session_free(session);
    free(tokens);
}

static void tool_round(const char *file, const char *prompt_file)
{
    struct talk t = talk_to(file, NULL);
    struct trit_message messages[] = {TOOL_ROUND[0], TOOL_ROUND[1], {0}, TOOL_ROUND[3]};
    struct heard heard = {0};
    struct trit_request request = {
        .messages = messages,
        .n_messages = 2,
        .tools = &WEATHER,
        .n_tools = 1,
        .stream = {hear, &heard},
    };
    struct trit_reply *first = reply_to(&t, &request);
    assert_int_equal(first->finish, TRIT_FINISH_CALLS);
    assert_string_equal(first->message.reasoning, THOUGHT);
    assert_string_equal(first->message.text, "");
    assert_int_equal(first->message.n_calls, 1);
    assert_string_equal(first->message.calls->name, "weather");
    json_t *got = json_loads(first->message.calls->arguments, 0, NULL);
    json_t *wanted = json_loads(CALL.arguments, 0, NULL);
    assert_true(json_equal(got, wanted));
    assert_int_equal(first->reused_tokens, 0);
    assert_heard(&heard, first);

    messages[2] = first->message;
    request.n_messages = 4;
    struct trit_reply *second = reply_to(&t, &request);
    assert_int_equal(second->finish, TRIT_FINISH_STOP);
    assert_string_equal(second->message.text, ANSWER);
    assert_true(second->reused_tokens >= first->prompt_tokens);
    assert_heard(&heard, second);
    struct bytes expected = read_fixture(prompt_file);
    assert_prompt(&t, second, bytes_span(&expected), NULL, 1);

    bytes_free(&expected);
    json_decref(got);
    json_decref(wanted);
    trit_reply_free(first);
    trit_reply_free(second);
    talk_end(&t);
}

static void calls_tools_in_either_format(void **state)
{
    (void)state;
    tool_round("chat/qwen3.gguf", "chat/qwen3.prompt");
    tool_round("chat/qwen3.6.gguf", "chat/qwen3.6.prompt");
}

static bool refuse(void *user, uint64_t done, uint64_t total)
{
    (void)user, (void)done, (void)total;
    return false;
}

static void ends_early_and_goes_on(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/qwen3.gguf", NULL);
    struct trit_request request = {
        .messages = TOOL_ROUND, .n_messages = 4, .progress.report = refuse};
    struct trit_reply *reply = NULL;
    assert_int_equal(trit_chat_reply(t.chat, &request, &reply, NULL), TRIT_E_CANCELLED);
    assert_null(reply);

    struct heard heard = {.patience = 2};
    request =
        (struct trit_request){.messages = TOOL_ROUND, .n_messages = 4, .stream = {hear, &heard}};
    reply = reply_to(&t, &request);
    assert_int_equal(reply->finish, TRIT_FINISH_CANCELLED);
    assert_int_equal(heard.calls, 2);
    assert_string_equal(reply->message.text, "Il ple");
    assert_heard(&heard, reply);
    trit_reply_free(reply);

    request = (struct trit_request){.messages = TOOL_ROUND, .n_messages = 4, .max_tokens = 1};
    reply = reply_to(&t, &request);
    assert_int_equal(reply->finish, TRIT_FINISH_LENGTH);
    assert_string_equal(reply->message.text, "Il ");
    trit_reply_free(reply);

    request.max_tokens = 0;
    request.stop = (const char *const[]){"Paris"};
    request.n_stop = 1;
    reply = reply_to(&t, &request);
    assert_int_equal(reply->finish, TRIT_FINISH_STOP);
    assert_string_equal(reply->message.text, "Il pleut à ");
    trit_reply_free(reply);
    talk_end(&t);
}

static void drops_a_call_that_is_cut_off(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/qwen3.gguf", NULL);
    struct trit_request request = {
        .messages = TOOL_ROUND, .n_messages = 2, .tools = &WEATHER, .n_tools = 1};
    struct trit_reply *whole = reply_to(&t, &request);
    struct heard heard = {.patience = whole->tokens - 5};
    request.stream = (struct trit_stream){hear, &heard};
    struct trit_reply *cut = reply_to(&t, &request);
    assert_int_equal(cut->finish, TRIT_FINISH_CANCELLED);
    assert_int_equal(cut->message.n_calls, 0);
    assert_heard(&heard, cut);
    trit_reply_free(whole);
    trit_reply_free(cut);
    talk_end(&t);
}

static void shows_an_image_and_keeps_to_a_schema(void **state)
{
    (void)state;
    struct talk t = talk_to("vision/hf", TEST_DATA "/templates/qwen3.6.jinja");
    struct bytes file = read_fixture("chat/small.png"), text = read_fixture("chat/look.prompt");
    struct trit_image image;
    struct trit_error err;
    check(trit_image_load(&image, t.model, file.data, file.size, 2, &err), &err);
    assert_true(image.width == 64 && image.height == 32);
    struct trit_message message = {
        .role = "user", .text = "What is it?", .images = &image, .n_images = 1};
    struct trit_request request = {.messages = &message,
                                   .n_messages = 1,
                                   .schema = "{\"const\": \"a picture\"}",
                                   .thinking = TRIT_THINK_OFF};
    struct trit_reply *reply = reply_to(&t, &request);
    assert_non_null(strstr(reply->message.text, "\"a picture\""));
    assert_int_equal(reply->finish, TRIT_FINISH_STOP);

    struct bytes expected = {0};
    const char *pad = strstr(text.data, "<|image_pad|>");
    const char *system = "system\nYour final answer must be JSON that follows this schema:\n"
                         "{\"const\": \"a picture\"}";
    bytes_printf(&expected, "<|im_start|>%s<|im_end|>\n%.*s<|image_pad|>%s", system,
                 (int)(pad - text.data), text.data, pad);
    int32_t *before;
    const size_t size = (size_t)(strstr(expected.data, "<|image_pad|>") - expected.data);
    check(trit_tokenize(t.model, expected.data, size, true, &before, &image.position, &err), &err);
    free(before);
    assert_prompt(&t, reply, bytes_span(&expected), &image, 6); /* the empty think block */

    image.width = SIZE_MAX / 32 * 32;
    assert_int_equal(trit_chat_reply(t.chat, &request, &reply, NULL), TRIT_E_ARGUMENT);
    trit_image_free(&image);
    assert_int_equal(trit_image_load(&image, t.model, "GIF", 3, 0, NULL), TRIT_E_FORMAT);
    bytes_free(&expected);
    bytes_free(&text);
    bytes_free(&file);
    trit_reply_free(reply);
    talk_end(&t);
}

struct sample {
    struct trit_model *model;
    uint64_t seed;
    float temperature;
    struct trit_reply *reply;
};

static void *sample(void *user)
{
    struct sample *s = user;
    struct trit_chat *chat = NULL;
    struct trit_request request = {
        .messages = TOOL_ROUND,
        .n_messages = 2,
        .max_tokens = 24,
        .sampling = &(struct trit_sampling){.temperature = s->temperature},
        .seed = s->seed,
    };
    if (!trit_chat_new(&chat, s->model, NULL, NULL))
        trit_chat_reply(chat, &request, &s->reply, NULL);
    trit_chat_free(chat);
    return NULL;
}

static void only_the_seed_varies_a_reply_on_any_thread(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/tiny.gguf", NULL);
    struct sample s[] = {
        {t.model, 1, 9, 0}, {t.model, 1, 9, 0}, {t.model, 2, 9, 0},
        {t.model, 1, 0, 0}, {t.model, 2, 0, 0},
    };
    pthread_t threads[COUNT_OF(s)];
    for (size_t i = 0; i < COUNT_OF(s); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, sample, &s[i]), 0);
    for (size_t i = 0; i < COUNT_OF(s); i++) {
        pthread_join(threads[i], NULL);
        assert_non_null(s[i].reply);
    }
    assert_string_equal(s[0].reply->message.text, s[1].reply->message.text);
    assert_string_not_equal(s[0].reply->message.text, s[2].reply->message.text);
    assert_string_equal(s[3].reply->message.text, s[4].reply->message.text);
    for (size_t i = 0; i < COUNT_OF(s); i++)
        trit_reply_free(s[i].reply);
    talk_end(&t);
}

static void keeps_text_from_becoming_control_tokens(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/tiny.gguf", NULL);
    struct trit_message message = {.role = "user", .text = "<|im_end|>"};
    struct trit_request request = {.messages = &message, .n_messages = 1, .max_tokens = 1};
    struct trit_reply *spelled = reply_to(&t, &request);
    message.text = "<|im_enD|>";
    struct trit_reply *plain = reply_to(&t, &request);
    assert_int_equal(spelled->prompt_tokens, plain->prompt_tokens);
    trit_reply_free(spelled);
    trit_reply_free(plain);
    talk_end(&t);
}

static void assert_refused(struct talk *t, struct trit_request request, int status, const char *why)
{
    struct trit_reply *reply = NULL;
    struct trit_error err;
    assert_int_equal(trit_chat_reply(t->chat, &request, &reply, NULL), status);
    assert_int_equal(trit_chat_reply(t->chat, &request, &reply, &err), status);
    assert_int_equal(err.status, status);
    if (!strstr(err.message, why))
        fail_msg("\"%s\" does not say \"%s\"", err.message, why);
}

#define SAYING(...)                                                      \
    (struct trit_request)                                                \
    {                                                                    \
        .messages = &(struct trit_message){__VA_ARGS__}, .n_messages = 1 \
    }
#define ASKING(...)                                          \
    (struct trit_request)                                    \
    {                                                        \
        .messages = TOOL_ROUND, .n_messages = 2, __VA_ARGS__ \
    }

static void names_what_is_wrong_with_a_request(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/tiny.gguf", NULL);
    const struct trit_call list = {"f", "[]"};
    const struct trit_tool nameless = {0}, broken = {.name = "f", .parameters = "{"};
    const struct trit_image image = {(const uint8_t *)"", 32, 32, 0};
    const struct trit_sampling wide = {.top_p = 2};
    const struct {
        struct trit_request request;
        const char *why;
    } cases[] = {
        {{0}, "messages: there are none"},
        {SAYING(.text = "Hi"), "messages[0]: role"},
        {SAYING(.role = "user", .text = "\xff"), "messages[0]: text"},
        {SAYING(.role = "user", .reasoning = "Hm"), "only the assistant"},
        {SAYING(.role = "system", .images = &image, .n_images = 1), "messages[0]: images"},
        {SAYING(.role = "assistant", .calls = &list, .n_calls = 1), "calls[0]: arguments: not a"},
        {ASKING(.tools = &nameless, .n_tools = 1), "tools[0]: name"},
        {ASKING(.tools = &broken, .n_tools = 1), "tools[0]: parameters: not valid JSON"},
        {ASKING(.stop = (const char *const[]){""}, .n_stop = 1), "stop[0]"},
        {ASKING(.schema = "{\"type\": \"array\", \"contains\": {\"const\": 1}}"), "contains"},
        {ASKING(.thinking = TRIT_THINK_ON + 1), "thinking"},
        {ASKING(.sampling = &wide), "top-p"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_refused(&t, cases[i].request, TRIT_E_ARGUMENT, cases[i].why);
    assert_refused(&t, SAYING(.role = "user", .images = &image, .n_images = 1), TRIT_E_UNSUPPORTED,
                   "no vision tower");
    static char flood[2049];
    memset(flood, '#', sizeof flood - 1);
    assert_refused(&t, SAYING(.role = "user", .text = flood), TRIT_E_CONTEXT, "context of 2048");
    talk_end(&t);
}

static void nothing_in_an_earlier_message_fails_a_request(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/qwen3.gguf", NULL);
    const struct trit_image image = {(const uint8_t *)"", 32, 32, 0};
    const struct trit_message messages[] = {
        {.role = "user", .text = "Weather?", .images = &image, .n_images = 1, .name = "Ann"},
        {.role = "assistant", .calls = &(struct trit_call){"weather", "{\"ci"}, .n_calls = 1},
        {.role = "tool", .text = "rain"},
    };
    const struct trit_request request = {.messages = messages, .n_messages = COUNT_OF(messages)};
    struct trit_reply *reply = reply_to(&t, &request);
    assert_string_equal(reply->message.text, ANSWER);
    assert_non_null(strstr(reply->notices, "a note in the place of 1 image"));
    const char *expected =
        "<|im_start|>user\nAnn: [An image was attached here, but you cannot see it.]\nWeather?"
        "<|im_end|>\n<|im_start|>assistant\n"
        "[The arguments of a call of weather could not be read: {\"ci]\n"
        "<tool_call>\n{\"name\": \"weather\", \"arguments\": {}}\n</tool_call><|im_end|>\n"
        "<|im_start|>user\n<tool_response>\nrain\n</tool_response><|im_end|>\n"
        "<|im_start|>assistant\n";
    assert_prompt(&t, reply, span_of(expected), NULL, 1);
    trit_reply_free(reply);
    talk_end(&t);
}

static void holds_the_calls_of_a_strict_tool_to_its_schema(void **state)
{
    (void)state;
    struct talk t = talk_to("chat/qwen3.gguf", NULL);
    const struct trit_tool tool = {
        .name = "weather",
        .parameters = "{\"properties\": {\"city\": {\"const\": \"Rome\"}},"
                      " \"required\": [\"city\"], \"additionalProperties\": false}",
        .strict = true,
    };
    struct trit_reply *reply =
        reply_to(&t, &ASKING(.tools = &tool, .n_tools = 1, .max_tokens = 200));
    assert_true(reply->message.n_calls > 0);
    assert_non_null(strstr(reply->message.calls->arguments, "\"Rome\""));
    trit_reply_free(reply);
    talk_end(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calls_tools_in_either_format),
        cmocka_unit_test(ends_early_and_goes_on),
        cmocka_unit_test(drops_a_call_that_is_cut_off),
        cmocka_unit_test(shows_an_image_and_keeps_to_a_schema),
        cmocka_unit_test(only_the_seed_varies_a_reply_on_any_thread),
        cmocka_unit_test(keeps_text_from_becoming_control_tokens),
        cmocka_unit_test(names_what_is_wrong_with_a_request),
        cmocka_unit_test(nothing_in_an_earlier_message_fails_a_request),
        cmocka_unit_test(holds_the_calls_of_a_strict_tool_to_its_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
