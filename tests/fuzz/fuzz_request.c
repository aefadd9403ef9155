/* Fields: a request's body; its protocol; what the model then writes; perhaps "no_vision".
 *
 * A refusal is the client's fault, and has a body. A conversation that is taken renders in a stock
 * template. The reply is valid JSON, whole and as a stream. Images stay the strings that name
 * them: nothing here loads one. */
#include "fuzz.h"

#include "chat/job.h"
#include "server/protocols/adapter.h"
#include "server/protocols/body.h"
#include "text/reply/reply.h"

static struct tokenizer *tokenizer;
static struct chat *chat;

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    CHECK(!tokenizer_from_folder(&tokenizer, fixture_path("dense-1bit-hf"), NULL));
    CHECK(!chat_open(&chat, tokenizer, TEST_DATA "/templates/qwen3.5.jinja", NULL));
    return 0;
}

static const struct adapter *adapter_for(struct span name)
{
    return span_equals(name, "responses")     ? &adapter_responses
           : span_equals(name, "messages")    ? &adapter_messages
           : span_equals(name, "completions") ? &adapter_completions
           : span_equals(name, "llama")       ? &adapter_llama
                                              : &adapter_chat;
}

static int refuse_image(void *user, struct span source, struct trit_image *out,
                        struct trit_error *err)
{
    (void)user, (void)source, (void)out;
    return fail(err, TRIT_E_FORMAT, "is not loaded here");
}

static void check_rendering(const struct chat_request *r, bool no_vision)
{
    struct chat_job job = {
        .request = r,
        .model = {.tokenizer = tokenizer,
                  .template = chat,
                  .why_no_vision = no_vision ? "the model takes no images" : NULL,
                  .vocabulary = tokenizer_size(tokenizer),
                  .context = 1 << 20},
        .loader = {refuse_image, NULL},
    };
    const struct chat_prompt *prompt = &job.prompt;
    struct trit_error err;
    if (accepted(chat_job_render(&job, &err), &err)) {
        CHECK(prompt->opening <= prompt->tokens.count && prompt->stable <= prompt->tokens.count);
        for (size_t i = 0; i < prompt->n_marks; i++)
            CHECK(prompt->marks[i] && prompt->marks[i] < prompt->stable);
    } else {
        CHECK(r->variables || r->prompt || job.images.n_given);
    }
    chat_job_free(&job);
}

/* The reply */

static void check_json(struct span text)
{
    json_t *value;
    struct trit_error err;
    /* Jansson reads neither a real that overflows nor a NUL in a key, which a model may write. */
    if (json_parse(text, JSON_ALLOW_NUL, &value, &err))
        CHECK(strstr(err.message, "overflow") || strstr(err.message, "NUL byte in object key"));
    json_decref(value);
}

static void check_body(json_t *body)
{
    struct bytes text = {0};
    json_write(&text, body);
    CHECK(!text.failed && is_utf8(bytes_span(&text)));
    check_json(bytes_span(&text));
    bytes_free(&text);
}

/* Every event has data, and that is JSON. */
static void check_stream(const struct bytes *out)
{
    CHECK(!out->failed && is_utf8(bytes_span(out)));
    for (const char *at = bytes_span(out).data; *at;) {
        const char *end = strstr(at, "\n\n");
        if (!strncmp(at, "event: ", strlen("event: ")))
            at = strchr(at, '\n') + 1;
        CHECK(end && !strncmp(at, "data: ", strlen("data: ")));
        at += strlen("data: ");
        struct span data = {at, (size_t)(end - at)};
        if (!span_equals(data, "[DONE]"))
            check_json(data);
        at = end + 2;
    }
}

static void emit(struct exchange *x, struct event e)
{
    CHECK(!exchange_add(x, e, NULL));
}

static void emit_parts(struct exchange *x, size_t choice, struct reply_delta delta)
{
    static const enum event_kind KINDS[] = {
        [PART_REASONING] = EVENT_REASONING,   [PART_ANSWER] = EVENT_TEXT,
        [PART_CALL_START] = EVENT_CALL_START, [PART_CALL_ARGUMENTS] = EVENT_CALL_ARGUMENTS,
        [PART_CALL_END] = EVENT_CALL_END,
    };
    for (size_t i = 0; i < delta.count; i++)
        emit(x, (struct event){KINDS[delta.parts[i].kind], choice, .text = delta.parts[i].text});
}

/* A choice writes the text as two tokens. */
struct choice {
    struct reply *reply;
    struct span pieces[2];
    bool cut_off;
};

static struct choice begin_choice(const struct chat_request *r, struct span text, uint64_t dice)
{
    struct reply_options options = {
        r->prompt ? REPLY_RAW : REPLY_CHAT, r->stop, r->n_stop, {.declared = r->tools}, false};
    size_t cut = dice_roll(&dice, text.size + 1);
    struct choice c = {.pieces = {{text.data, cut}, {text.data + cut, text.size - cut}},
                       .cut_off = !dice_roll(&dice, 3)};
    CHECK(!reply_new(&c.reply, &options, NULL));
    return c;
}

static void emit_token(struct exchange *x, size_t index, struct choice *c, size_t piece)
{
    struct logprob chosen = {c->pieces[piece], (int32_t)piece, -1};
    struct scored_token token = {chosen, &chosen, x->request.chat.top_logprobs > 0};
    struct reply_delta delta;
    CHECK(!exchange_record_token(x, index, &token, NULL));
    CHECK(!reply_feed(c->reply, chosen.text, &delta, NULL));
    emit_parts(x, index, delta);
}

static void finish_choice(struct exchange *x, size_t index, struct choice *c)
{
    struct reply_delta delta;
    CHECK(!reply_finish(c->reply, c->cut_off, &delta, NULL));
    emit_parts(x, index, delta);
    struct reply_choice *o = &x->choices[index];
    o->stop_string = reply_stopped_by(c->reply);
    o->ending = o->stop_string ? CHAT_ENDED_BY_STOP_STRING
                : c->cut_off   ? CHAT_ENDED_BY_LOOP
                : o->n_calls   ? CHAT_ENDED_WITH_CALLS
                               : CHAT_ENDED_BY_MODEL;
    emit(x, (struct event){.kind = EVENT_FINISH, .choice = index});
    reply_free(c->reply);
}

/* The choices take turns, and the last finishes first. */
static void check_reply(struct exchange *x, struct span text)
{
    struct choice choices[MAX_CHOICES];
    const size_t n = x->request.chat.n;
    emit(x, (struct event){.kind = EVENT_START});
    if (x->request.return_progress)
        emit(x, (struct event){.kind = EVENT_PROGRESS});
    for (size_t i = 0; i < n; i++) {
        choices[i] = begin_choice(&x->request.chat, text, dice_from(text) + i);
        emit_token(x, i, &choices[i], 0);
    }
    for (size_t i = n; i--;) {
        emit(x, (struct event){.kind = EVENT_HEARTBEAT});
        emit_token(x, i, &choices[i], 1);
        finish_choice(x, i, &choices[i]);
    }
    emit(x, (struct event){.kind = EVENT_END});
    check_stream(&x->out);
    if (!x->request.stream)
        check_body(x->adapter->whole(x));
}

static struct item_store *store_of_one_item(void)
{
    struct item_store *store = item_store_new(MAX_STORED_BYTES);
    json_t *item = json_pack("{ss ss ss}", "id", "kept", "role", "assistant", "content", "So");
    CHECK(store && !item_store_put(store, 0, &(struct tenant){0}, item, NULL));
    json_decref(item);
    return store;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct span input = {(const char *)data, size}, body = copy_field(split_field(&input));
    struct exchange x = {.adapter = adapter_for(split_field(&input)), .model = "model"};
    struct span written = split_field(&input);
    struct trit_error err;
    x.items = store_of_one_item();
    x.state = calloc(1, x.adapter->state_size);
    int rc = body_parse(body, &x.body, &err);
    free_field(body);
    if (!rc)
        rc = request_parse_common(&x.request, x.body, &err);
    if (!rc)
        rc = x.adapter->parse(&x, &err);
    if (accepted(rc, &err)) {
        CHECK(!x.request.chat.prompt || !x.request.chat.conversation.count);
        check_rendering(&x.request.chat, span_equals(input, "no_vision"));
        if (x.adapter->count)
            check_body(x.adapter->count(size));
        check_reply(&x, written);
    } else {
        CHECK(rc == TRIT_E_ARGUMENT || rc == TRIT_E_UNSUPPORTED);
        check_body(x.adapter->error(&(struct failure){.status = 400, .message = err.message}));
    }
    item_store_free(x.items);
    exchange_free(&x);
    return 0;
}
