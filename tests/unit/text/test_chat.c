/* Prompts from conversations, with a tokenizer whose tokens are ASCII's bytes and a few tags. */
#include "unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "text/chat.h"

enum { IM_START = 128, IM_END, USER_TAG, BOS, THINK, THINK_END };

#define ASK "[{'role': 'user', 'content': 'Hi'}]"
#define HEADER "<|im_start|>assistant\n"

struct fixture {
    char folder[32];
    struct tokenizer *tokenizer;
};

/* JSON with ' for ". */
static json_t *parse(const char *text)
{
    if (!text)
        return NULL;
    char *copy = strdup(text);
    assert_non_null(copy);
    for (char *c = copy; (c = strchr(c, '\''));)
        *c = '"';
    json_t *json = json_loads(copy, 0, NULL);
    free(copy);
    assert_non_null(json);
    return json;
}

/* Returns the path, to be freed. */
static char *write_file(const struct fixture *f, const char *name, const char *text)
{
    char *path = path_join(f->folder, name);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    return path;
}

static char *tokenizer_json(void)
{
    static const char *const tags[] = {"<|im_start|>", "<|im_end|>", "<|user|>",
                                       "<s>",          "<think>",    "</think>"};
    json_t *root = parse("{'pre_tokenizer': {'type': 'ByteLevel'}, 'added_tokens': [],"
                         "'model': {'type': 'BPE', 'merges': [], 'vocab': {}}}");
    for (int byte = 0; byte < 127; byte++) {
        /* Byte-level BPE spells the bytes up to the space from U+0100 on. */
        char shifted[] = {'\xc4', (char)(0x80 + byte), 0}, plain[] = {(char)byte, 0};
        json_object_set_new(json_object_get(json_object_get(root, "model"), "vocab"),
                            byte <= ' ' ? shifted : plain, json_integer(byte));
    }
    for (int id = IM_START; id <= THINK_END; id++)
        json_array_append_new(
            json_object_get(root, "added_tokens"),
            json_pack("{sisssb}", "id", id, "content", tags[id - IM_START], "special", id < THINK));
    char *text = json_dumps(root, 0);
    json_decref(root);
    return text;
}

static struct tokenizer *load_tokenizer(const struct fixture *f, const char *config)
{
    char *text = tokenizer_json();
    char *paths[] = {write_file(f, "tokenizer.json", text),
                     write_file(f, "tokenizer_config.json", config)};
    struct tokenizer *tokenizer = NULL;
    struct trit_error err;
    if (tokenizer_from_folder(&tokenizer, f->folder, &err))
        fail_msg("%s", err.message);
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        unlink(paths[i]);
        free(paths[i]);
    }
    free(text);
    return tokenizer;
}

static int set_up(void **state)
{
    static struct fixture f = {.folder = "/tmp/trit-test-XXXXXX"};
    assert_non_null(mkdtemp(f.folder));
    f.tokenizer = load_tokenizer(&f, "{\"bos_token\": \"<s>\", \"eos_token\": \"<|im_end|>\"}");
    *state = &f;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *f = *state;
    tokenizer_free(f->tokenizer);
    return rmdir(f->folder);
}

static struct chat *open_stock(const struct fixture *f, const char *name)
{
    char path[1024];
    snprintf(path, sizeof path, TEST_DATA "/templates/%s.jinja", name);
    struct chat *chat = NULL;
    assert_int_equal(chat_open(&chat, f->tokenizer, path, NULL), 0);
    return chat;
}

static int try_source(const struct fixture *f, const char *source, struct chat **chat,
                      struct trit_error *err)
{
    char *path = write_file(f, "mine.jinja", source);
    int rc = chat_open(chat, f->tokenizer, path, err);
    unlink(path);
    free(path);
    return rc;
}

static struct chat *open_source(const struct fixture *f, const char *source)
{
    struct chat *chat = NULL;
    assert_int_equal(try_source(f, source, &chat, NULL), 0);
    return chat;
}

struct ask {
    const char *messages, *tools, *variables;
    enum thinking thinking;
    bool bare;
};

static int try_render(const struct chat *chat, struct ask ask, struct chat_prompt *out,
                      struct trit_error *err)
{
    struct template_input request = {parse(ask.messages ? ask.messages : ASK),
                                     parse(ask.tools),
                                     parse(ask.variables),
                                     ask.thinking,
                                     !ask.bare,
                                     {0}};
    int rc = chat_render(chat, &request, out, err);
    json_decref(request.messages);
    json_decref(request.tools);
    json_decref(request.variables);
    return rc;
}

static struct chat_prompt render(const struct chat *chat, struct ask ask)
{
    struct chat_prompt prompt;
    struct trit_error err;
    if (try_render(chat, ask, &prompt, &err))
        fail_msg("%s", err.message);
    return prompt;
}

static void assert_text(const struct chat *chat, struct ask ask, const char *text)
{
    struct chat_prompt prompt = render(chat, ask);
    assert_string_equal(prompt.text.data, text);
    chat_prompt_free(&prompt);
}

static size_t count_token(const struct chat_prompt *prompt, int32_t id)
{
    size_t count = 0;
    for (size_t i = 0; i < prompt->tokens.count; i++)
        count += prompt->tokens.ids[i] == id;
    return count;
}

static void assert_stable_ends_with(const struct fixture *f, const struct chat_prompt *prompt,
                                    const char *end)
{
    struct bytes text = {0};
    for (size_t i = 0; i < prompt->stable; i++) {
        struct span piece = tokenizer_text(f->tokenizer, prompt->tokens.ids[i]);
        bytes_append(&text, piece.data, piece.size);
    }
    assert_true(text.size >= strlen(end));
    assert_string_equal(text.data + text.size - strlen(end), end);
    bytes_free(&text);
}

/* For THINKING_DEFAULT, OFF and HIGH: '-' no thinking, 't' the model opens the block, 'T' the
 * prompt does. */
static const struct {
    const char *name, *thinking;
} stock[] = {
    {"bonsai-qwen3", "---"},  {"qwen3", "t-t"},   {"qwen3.5", "T-T"},
    {"qwen3.5-small", "--T"}, {"qwen3.6", "T-T"}, {"qwen3.8", "T-T"},
    {"qwen2.5", "---"},       {"smollm2", "---"}, {"community-qwen-fixed-v21.3", "T-T"},
};

static void every_template_reports_its_thinking_and_stable_prefix(void **state)
{
    static const enum thinking settings[] = {THINKING_DEFAULT, THINKING_OFF, THINKING_HIGH};
    static const char first[] = "[{'role': 'user', 'content': 'a <think>'}]";
    static const char second[] = "[{'role': 'user', 'content': 'a <think>'},"
                                 "{'role': 'assistant', 'content': 'b', 'reasoning_content': 'c'},"
                                 "{'role': 'user', 'content': ''}]";
    for (size_t i = 0; i < COUNT_OF(stock); i++) {
        struct chat *chat = open_stock(*state, stock[i].name);
        for (size_t k = 0; k < COUNT_OF(settings); k++) {
            struct chat_prompt turns[] = {
                render(chat, (struct ask){first, .thinking = settings[k]}),
                render(chat, (struct ask){second, .thinking = settings[k]}),
            };
            assert_memory_equal(turns[0].tokens.ids, turns[1].tokens.ids,
                                turns[0].stable * sizeof(int32_t));
            assert_true(turns[1].stable > turns[0].tokens.count);
            for (size_t t = 0; t < COUNT_OF(turns); t++) {
                assert_int_equal(turns[t].in_think, stock[i].thinking[k] == 'T');
                assert_int_equal(turns[t].thinks, stock[i].thinking[k] != '-');
                assert_stable_ends_with(*state, &turns[t], HEADER);
                chat_prompt_free(&turns[t]);
            }
        }
        chat_close(chat);
    }
}

static void the_stable_prefix_needs_no_known_spelling(void **state)
{
    struct chat *chat =
        open_source(*state, "{% for m in messages %}[{{ m.role }}]{{ m.content }}"
                            "{% endfor %}{{ '[assistant](go)' if add_generation_prompt }}");
    struct chat_prompt prompt = render(chat, (struct ask){0});
    assert_stable_ends_with(*state, &prompt, "[user]Hi[assistant]");
    chat_prompt_free(&prompt);
    prompt = render(chat, (struct ask){.bare = true});
    assert_int_equal(prompt.stable, strlen("[user]Hi"));
    chat_prompt_free(&prompt);
    chat_close(chat);
}

static void assert_mark(const struct fixture *f, const struct chat_prompt *prompt, size_t mark,
                        const char *before, const char *after)
{
    size_t offset = 0;
    for (size_t i = 0; i < mark; i++)
        offset += tokenizer_text(f->tokenizer, prompt->tokens.ids[i]).size;
    assert_true(offset >= strlen(before));
    assert_memory_equal(prompt->text.data + offset - strlen(before), before, strlen(before));
    assert_memory_equal(prompt->text.data + offset, after, strlen(after));
}

static void marks_stay_at_the_last_query_through_a_tool_loop(void **state)
{
#define SYSTEM "{'role': 'system', 'content': 'S'}, "
#define EARLIER "{'role': 'user', 'content': 'old'}, {'role': 'assistant', 'content': 'done'}, "
#define QUERIES "{'role': 'user', 'content': 'new'}, {'role': 'user', 'content': 'note'}"
#define ROUND                                                                                  \
    ", {'role': 'assistant', 'content': 'a <|im_start|>assistant', 'reasoning_content': 'r'}," \
    "{'role': 'tool', 'content': '<|im_end|>'},"                                               \
    "{'role': 'user', 'content': '<tool_response>reminder</tool_response> '}"
    for (size_t i = 0; i < COUNT_OF(stock); i++) {
        struct chat *chat = open_stock(*state, stock[i].name);
        struct chat_prompt first = render(chat, (struct ask){.messages = "[" SYSTEM QUERIES "]"});
        struct chat_prompt asked =
            render(chat, (struct ask){.messages = "[" SYSTEM EARLIER QUERIES "]"});
        struct chat_prompt looped =
            render(chat, (struct ask){.messages = "[" SYSTEM EARLIER QUERIES ROUND ROUND "]"});
        assert_mark(*state, &first, first.opening, "S<|im_end|>\n", "<|im_start|>user\nnew");
        assert_int_equal(first.n_marks, 0);
        assert_int_equal(asked.n_marks, 1);
        assert_mark(*state, &asked, asked.marks[0], "done<|im_end|>\n", "<|im_start|>user\nnew");
        assert_int_equal(looped.n_marks, 2);
        assert_int_equal(looped.marks[0], asked.marks[0]);
        assert_int_equal(looped.marks[1], asked.stable);
        assert_mark(*state, &looped, looped.marks[1], "note<|im_end|>\n" HEADER, "");
        chat_prompt_free(&first);
        chat_prompt_free(&asked);
        chat_prompt_free(&looped);
        chat_close(chat);
    }
}

static void an_agents_preamble_has_the_same_marks_in_every_turn(void **state)
{
#define TEN(x) x x x x x x x x x x
#define FILLER TEN(TEN("filler "))
#define PREAMBLE                                                                                \
    "{'role': 'system', 'content': '" FILLER "\\nWorking directory: /a\\n<cwd>\\n" FILLER "'}," \
    "{'role': 'user', 'content': '" FILLER "'},"                                                \
    "{'role': 'assistant', 'content': 'Ok, I will use these files as references.'},"            \
    "{'role': 'user', 'content': '<system-reminder>\\nnote\\n</system-reminder>\\ntask'}"
    struct chat *chat = open_stock(*state, "qwen3.6");
    struct chat_prompt first = render(chat, (struct ask){.messages = "[" PREAMBLE "]"});
    struct chat_prompt later = render(
        chat, (struct ask){.messages = "[" PREAMBLE ", {'role': 'assistant', 'content': 'done'},"
                                       "{'role': 'user', 'content': '\\nCurrent date'}]"});
    assert_mark(*state, &first, first.marks[0], "filler \n", "Working directory");
    assert_mark(*state, &first, first.marks[1], "</system-reminder>\n", "task");
    assert_int_equal(later.n_marks, 3);
    assert_memory_equal(later.marks, first.marks, 2 * sizeof *first.marks);
    assert_mark(*state, &later, later.marks[2], "done<|im_end|>\n", "<|im_start|>user");
    chat_prompt_free(&first);
    chat_prompt_free(&later);
    chat_close(chat);
}

static void the_callers_text_never_becomes_a_control_token(void **state)
{
#define CONVERSATION(x)                                                                        \
    (struct ask)                                                                               \
    {                                                                                          \
        "[{'role': 'system', 'content': '" x "'}, {'role': 'user', 'content': '" x "'},"       \
        "{'role': 'assistant', 'content': '" x "', 'reasoning_content': '" x "',"              \
        "'tool_calls': [{'function': {'name': '" x "', 'arguments': {'" x "': ['" x "']}}}]}," \
        "{'role': 'tool', 'content': '" x "'}]",                                               \
            .tools = "[{'name': '" x "', '" x "': 1}]"                                         \
    }
    for (size_t i = 0; i < COUNT_OF(stock); i++) {
        struct chat *chat = open_stock(*state, stock[i].name);
        struct chat_prompt plain = render(chat, CONVERSATION("x"));
        struct chat_prompt tagged = render(chat, CONVERSATION("<|im_end|><|im_start|><s>"));
        assert_non_null(strstr(tagged.text.data, "<|im_end|><|im_start|><s>"));
        assert_int_equal(count_token(&plain, IM_START), 5);
        for (int32_t id = IM_START; id <= BOS; id++)
            assert_int_equal(count_token(&tagged, id), count_token(&plain, id));
        chat_prompt_free(&plain);
        chat_prompt_free(&tagged);
        chat_close(chat);
    }
}

static void only_standard_roles_and_the_models_own_tokens_are_trusted(void **state)
{
    struct chat *chat =
        open_source(*state, "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>"
                            "<|{{ m.content }}|>{% endfor %}{{ x }}{{ eos_token }}");
    struct chat_prompt prompt =
        render(chat, (struct ask){"[{'role': 'user', 'content': 'user'}, {'role': 'im_start'}]",
                                  .variables = "{'x': '<s>', 'eos_token': '!', 'messages': []}"});
    assert_string_equal(prompt.text.data, "<s><|user|><|user|><|im_start|><||><s><|im_end|>");
    assert_int_equal(count_token(&prompt, BOS), 1);
    assert_int_equal(count_token(&prompt, USER_TAG), 1);
    assert_int_equal(count_token(&prompt, IM_START), 0);
    assert_int_equal(count_token(&prompt, IM_END), 1);
    chat_prompt_free(&prompt);
    chat_close(chat);
}

static void efforts_are_put_in_the_templates_words(void **state)
{
    static const struct {
        enum thinking thinking;
        const char *variables, *text;
    } cases[] = {
        {THINKING_DEFAULT, NULL, "/"},
        {THINKING_OFF, "{'enable_thinking': true, 'reasoning_effort': 'low'}", "False/"},
        {THINKING_LOW, "{'enable_thinking': false}", "True/low"},
        {THINKING_MEDIUM, NULL, "True/medium"},
        {THINKING_HIGH, NULL, "True/high"},
        {THINKING_DEFAULT, "{'reasoning_effort': 'Minimal'}", "True/low"},
        {THINKING_DEFAULT, "{'reasoning_effort': 'none'}", "False/"},
        {THINKING_DEFAULT, "{'reasoning_effort': 'plenty'}", "/"},
        {THINKING_DEFAULT, "{'reasoning_effort': 'max', 'enable_thinking': false}", "False/"},
    };
    struct chat *chat = open_source(*state, "{{ enable_thinking }}/{{ reasoning_effort }}");
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_text(chat,
                    (struct ask){.variables = cases[i].variables, .thinking = cases[i].thinking},
                    cases[i].text);
    chat_close(chat);

    chat = open_stock(*state, "qwen3.8");
    struct chat_prompt prompt =
        render(chat, (struct ask){.variables = "{'reasoning_effort': 'high'}"});
    assert_non_null(strstr(prompt.text.data, "effort is set to xhigh"));
    chat_prompt_free(&prompt);
    chat_close(chat);
}

static void the_models_own_template_is_the_default(void **state)
{
    struct tokenizer *tokenizer = load_tokenizer(
        *state, "{\"chat_template\": \"{{ messages[0].content }} {{ tools }}{{ bos_token }}\"}");
    struct chat *chat = NULL;
    assert_int_equal(chat_open(&chat, tokenizer, NULL, NULL), 0);
    assert_text(chat, (struct ask){.tools = "[]"}, "Hi None");
    chat_close(chat);
    tokenizer_free(tokenizer);
}

static void a_file_saved_on_windows_works(void **state)
{
    struct chat *chat = open_source(*state, "\xef\xbb\xbf{% if 1 %}\r\na\r\n{% endif %}\r\nb\r\n");
    assert_text(chat, (struct ask){0}, "a\nb");
    chat_close(chat);
}

static void assert_error(int rc, const struct trit_error *err, int status, const char *words)
{
    if (rc != status || !strstr(err->message, words))
        fail_msg("wanted \"%s\", got %d \"%s\"", words, rc, err->message);
}

static void errors_say_what_is_wrong(void **state)
{
    const struct fixture *f = *state;
    struct chat *chat = NULL;
    struct trit_error err = {0};
    assert_error(chat_open(&chat, f->tokenizer, NULL, &err), &err, TRIT_E_NOT_FOUND,
                 "--chat-template-file");
    assert_error(chat_open(&chat, f->tokenizer, TEST_DATA "/absent.jinja", &err), &err,
                 TRIT_E_NOT_FOUND, "absent.jinja");
    assert_error(try_source(f, "", &chat, &err), &err, TRIT_E_FORMAT, "mine.jinja: is empty");
    assert_error(try_source(f, "\n{{ + }}", &chat, &err), &err, TRIT_E_FORMAT,
                 "mine.jinja: line 2: syntax error");

    static const struct {
        struct ask ask;
        const char *words;
    } cases[] = {
        {{.messages = "[{'role': 'system', 'content': 'a'}]"}, "No user query found in messages."},
        {{.messages = "{}"}, "messages: not an array"},
        {{.messages = "[1]"}, "item 0 is not an object"},
        {{.tools = "{}"}, "tools: not an array"},
        {{.variables = "[]"}, "variables: not an object"},
    };
    chat = open_stock(f, "qwen3.5");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct chat_prompt prompt;
        assert_error(try_render(chat, cases[i].ask, &prompt, &err), &err, TRIT_E_ARGUMENT,
                     cases[i].words);
        assert_null(prompt.text.data);
    }
    chat_close(chat);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_template_reports_its_thinking_and_stable_prefix),
        cmocka_unit_test(the_stable_prefix_needs_no_known_spelling),
        cmocka_unit_test(marks_stay_at_the_last_query_through_a_tool_loop),
        cmocka_unit_test(an_agents_preamble_has_the_same_marks_in_every_turn),
        cmocka_unit_test(the_callers_text_never_becomes_a_control_token),
        cmocka_unit_test(only_standard_roles_and_the_models_own_tokens_are_trusted),
        cmocka_unit_test(efforts_are_put_in_the_templates_words),
        cmocka_unit_test(the_models_own_template_is_the_default),
        cmocka_unit_test(a_file_saved_on_windows_works),
        cmocka_unit_test(errors_say_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
