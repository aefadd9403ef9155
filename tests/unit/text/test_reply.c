#include "unit.h"

#include <string.h>

#include "base/utf8.h"
#include "text/reply/reply.h"
#include "text/reply/stop.h"

#define BAD "\xef\xbf\xbd"

static const struct example {
    enum reply_mode mode;
    const char *stream, *reasoning, *answer;
    const char *stops[3]; /* the first is the one that must match, unless it is empty */
} EXAMPLES[] = {
    {REPLY_CHAT, "<think>\nhm\n\nso\n</think>\n\nYes.\n", "hm\n\nso", "Yes.\n", {0}},
    {REPLY_CHAT, " \n<think></think>é", "", "é", {0}},
    {REPLY_CHAT, "<think>\n\n</think>\n\n  code", "", "  code", {0}},
    {REPLY_CHAT, "\n <thin air", "", "\n <thin air", {0}},
    {REPLY_CHAT, "\n<thi", "", "\n<thi", {0}},
    {REPLY_CHAT, "<<think>a", "", "<<think>a", {0}},
    {REPLY_CHAT, "use <think>a</think>", "", "use <think>a</think>", {0}},
    {REPLY_THINKING, "a\n<</\n</think>b</think>", "a\n<</", "b</think>", {0}},
    {REPLY_THINKING, "a</th</think><think>", "a</th", "<think>", {0}},
    {REPLY_THINKING, "\n漢\n</thin", "漢\n</thin", "", {0}},
    {REPLY_RAW, "\n<think>a</think>\n", "", "\n<think>a</think>\n", {0}},

    {REPLY_RAW, "😀\xf0\x9f\x98!\x80\xe6\xbc", "", "😀" BAD "!" BAD BAD, {0}},
    {REPLY_THINKING, "\xe6\xbc</think>\xa2", BAD, BAD, {0}},

    {REPLY_THINKING, "END?</think>\n\nok END more", "END?", "ok ", {"END"}},
    {REPLY_THINKING, "a\n</think>\n\nb\n\nc", "a", "b", {"\n\n"}},
    {REPLY_CHAT, "\n\n<think>a</think>b", "a", "b", {"", "\n"}},
    {REPLY_CHAT, "<t", "", "", {"<"}},
    {REPLY_RAW, "aaabaaaab!", "", "aaaba", {"aaab!"}},
    {REPLY_RAW, "abcd", "", "a", {"bc", "abcd"}},
    {REPLY_RAW, "xabcd", "", "x", {"abc", "bc"}},
    {REPLY_RAW, "漢漢字漢", "", "漢", {"漢字"}},
    {REPLY_RAW, "漢漣 EN", "", "漢漣 EN", {"", "漢漢", "END"}},
};

static void collect(struct bytes *all, struct span text)
{
    assert_int_equal(utf8_valid_prefix(text), text.size);
    bytes_append(all, text.data, text.size);
}

/* Feeds the stream in pieces that end at `ends`, the last of which is its size. */
static void check(const struct example *e, const size_t *ends, size_t count)
{
    struct reply_options options = {e->mode, .stop_strings = e->stops};
    while (options.n_stop_strings < COUNT_OF(e->stops) && e->stops[options.n_stop_strings])
        options.n_stop_strings++;
    struct reply *r;
    struct bytes reasoning = {0}, answer = {0};
    bytes_puts(&reasoning, "");
    bytes_puts(&answer, "");
    assert_int_equal(reply_new(&r, &options, NULL), 0);
    for (size_t i = 0; i <= count; i++) {
        struct reply_delta delta;
        size_t start = i ? ends[i - 1] : 0;
        int rc = i < count ? reply_feed(r, (struct span){e->stream + start, ends[i] - start},
                                        &delta, NULL)
                           : reply_finish(r, false, &delta, NULL);
        assert_int_equal(rc, 0);
        for (const struct reply_part *p = delta.parts; delta.count--; p++)
            collect(p->kind == PART_REASONING ? &reasoning : &answer, p->text);
    }
    assert_string_equal(reasoning.data, e->reasoning);
    assert_string_equal(answer.data, e->answer);
    assert_ptr_equal(reply_stopped_by(r), e->stops[0] && *e->stops[0] ? e->stops[0] : NULL);
    bytes_free(&reasoning);
    bytes_free(&answer);
    reply_free(r);
}

static void every_cut_gives_the_same_reply(void **state)
{
    (void)state;
    for (const struct example *e = EXAMPLES; e < EXAMPLES + COUNT_OF(EXAMPLES); e++) {
        size_t size = strlen(e->stream), every_byte[64];
        for (size_t a = 0; a <= size; a++) {
            every_byte[a] = a;
            for (size_t b = a; b <= size; b++)
                check(e, (size_t[]){a, b, size}, 3);
        }
        check(e, every_byte, size + 1);
    }
}

static void spell(char *out, unsigned bits, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = bits >> i & 1 ? 'b' : 'a';
    out[size] = '\0';
}

/* How much of text[0, size) precedes a match, or an ending that could grow into one. */
static size_t releasable(const char *text, size_t size, const char *string)
{
    size_t at = 0;
    while (strncmp(text + at, string, min_size(size - at, strlen(string))) != 0)
        at++;
    return at;
}

static void stop_holds_back_only_what_could_still_match(void **state)
{
    (void)state;
    char string[6], text[10];
    for (unsigned bits = 0; bits < 1U << 14; bits++) {
        spell(string, bits, 5);
        spell(text, bits >> 5, 9);
        struct stop s = {0};
        struct bytes out = {0};
        assert_int_equal(stop_init(&s, (const char *[]){string}, 1, NULL), 0);
        for (size_t i = 0; text[i]; i++) {
            stop_feed(&s, (struct span){text + i, 1}, &out);
            assert_int_equal(out.size, releasable(text, i + 1, string));
            assert_memory_equal(out.data, text, out.size);
        }
        assert_int_equal(s.matched != NULL, strstr(text, string) != NULL);
        bytes_free(&out);
        stop_free(&s);
    }
}

static void an_invalid_stop_string_is_refused(void **state)
{
    (void)state;
    struct reply *r;
    struct trit_error err;
    struct reply_options options = {.stop_strings = (const char *[]){"ok", "\xe6\xbc"},
                                    .n_stop_strings = 2};
    assert_int_equal(reply_new(&r, &options, &err), TRIT_E_ARGUMENT);
    assert_non_null(strstr(err.message, "stop string: invalid UTF-8"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_cut_gives_the_same_reply),
        cmocka_unit_test(stop_holds_back_only_what_could_still_match),
        cmocka_unit_test(an_invalid_stop_string_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
