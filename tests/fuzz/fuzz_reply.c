/* Fields: what a model wrote; its tools, as JSON; letters that set options; stop strings.
 *
 * The parts are the same whether the text comes whole, byte by byte or cut at random. They are
 * UTF-8 and in their order, and the arguments of a call that ends are a JSON object. */
#include "fuzz.h"

#include "text/reply/reply.h"

enum { MAX_STOPS = 3 };

/* The parts so far, with neighbours of one kind joined. */
struct transcript {
    struct bytes text, arguments;
    enum part_kind last;
    size_t calls;
    bool in_call;
};

static void check_arguments(struct span text)
{
    json_error_t why;
    json_t *value = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &why);
    /* JSON allows these, and Jansson does not. */
    CHECK(json_is_object(value) || json_error_code(&why) == json_error_numeric_overflow ||
          json_error_code(&why) == json_error_null_byte_in_key);
    json_decref(value);
}

static void record(struct transcript *t, struct reply_part part)
{
    CHECK(is_utf8(part.text) && (part.kind == PART_CALL_END) == !part.text.size);
    CHECK(part.kind != PART_REASONING || t->last == PART_REASONING);
    if (part.kind == PART_CALL_START) {
        CHECK(!t->in_call && part.call == t->calls);
        bytes_truncate(&t->arguments, 0);
        t->calls++;
    }
    if (part.kind == PART_CALL_ARGUMENTS || part.kind == PART_CALL_END)
        CHECK(t->in_call && part.call + 1 == t->calls);
    if (part.kind == PART_CALL_ARGUMENTS)
        bytes_append(&t->arguments, part.text.data, part.text.size);
    if (part.kind == PART_CALL_END)
        check_arguments(bytes_span(&t->arguments));
    t->in_call = part.kind == PART_CALL_START || part.kind == PART_CALL_ARGUMENTS;
    if (part.kind != t->last)
        bytes_printf(&t->text, "\xff%d", part.kind);
    bytes_append(&t->text, part.text.data, part.text.size);
    t->last = part.kind;
}

static void record_all(struct transcript *t, struct reply_delta delta)
{
    for (size_t i = 0; i < delta.count; i++)
        record(t, delta.parts[i]);
}

/* In pieces of up to `most` bytes; 0 for all at once. */
static struct bytes transcribe(struct span text, const struct reply_options *options, bool cut_off,
                               size_t most)
{
    uint64_t dice = dice_from(text);
    struct transcript t = {0};
    struct reply *reply;
    struct reply_delta delta;
    CHECK(!reply_new(&reply, options, NULL));
    for (size_t at = 0, size; at < text.size; at += size) {
        size = most ? min_size(1 + dice_roll(&dice, most), text.size - at) : text.size;
        struct span piece = {text.data + at, size};
        size_t ends_at = reply_thought_ends_at(reply, piece);
        CHECK(ends_at <= size && !reply_feed(reply, piece, &delta, NULL));
        record_all(&t, delta);
    }
    CHECK(!reply_finish(reply, cut_off, &delta, NULL));
    record_all(&t, delta);
    CHECK(reply_left_call_open(reply) == t.in_call);
    const char *stop = reply_stopped_by(reply);
    bytes_printf(&t.text, "\xff%d%s", reply_made_its_call(reply), stop ? stop : "");
    reply_free(reply);
    bytes_free(&t.arguments);
    return t.text;
}

static void compare_cuts(struct span text, const struct reply_options *options, bool cut_off)
{
    struct bytes whole = transcribe(text, options, cut_off, 0);
    for (size_t most = 1; most <= 16; most *= 16) {
        struct bytes cut = transcribe(text, options, cut_off, most);
        CHECK(spans_equal(bytes_span(&whole), bytes_span(&cut)));
        bytes_free(&cut);
    }
    bytes_free(&whole);
}

/* The server passes on only tools that have a name. */
static bool all_are_named(const json_t *tools)
{
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const json_t *function = json_object_get(json_array_get(tools, i), "function");
        if (!json_string_length(json_object_get(function, "name")))
            return false;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, text = split_field(&input);
    json_t *tools = take_json(&input, 0);
    struct span letters = split_field(&input);
    char *stops[MAX_STOPS];
    struct reply_options options = {
        .mode = has_letter(letters, 'r')   ? REPLY_RAW
                : has_letter(letters, 't') ? REPLY_THINKING
                                           : REPLY_CHAT,
        .stop_strings = (const char *const *)stops,
        .tools = {.declared = all_are_named(tools) ? tools : NULL,
                  .format = has_letter(letters, 'x') ? CALL_FORMAT_XML : CALL_FORMAT_JSON,
                  .single_call = has_letter(letters, '1')},
        .strict_thought = has_letter(letters, 's'),
    };
    while (input.size && options.n_stop_strings < MAX_STOPS) {
        struct span stop = split_field(&input);
        if (stop.size && stop.data[0] && is_utf8(stop))
            stops[options.n_stop_strings++] = strndup(stop.data, stop.size);
    }
    compare_cuts(text, &options, has_letter(letters, 'c'));
    for (size_t i = 0; i < options.n_stop_strings; i++)
        free(stops[i]);
    json_decref(tools);
    return 0;
}
