/* Fails the first allocation of a whole job, then the second, and so on until none is left. Each
 * time the job must end in TRIT_E_NOMEM or, where it can do without, in the very same reply. */
#include "chat/conversations.h"

#include <dlfcn.h>
#include <inttypes.h>

#include "engine/scratch.h"
#include "image/image.h"
#include "scarcity.h"

#define PICTURES TEST_DATA "/images/good/"

struct job {
    const char *model, *mmproj, *drafter;
    struct trit_model_options options;
    bool on_disk, embeds;
    struct trit_request request;
};

static struct scarcity *control;
static struct bytes picture;

static void describe(char *out, size_t size, const struct trit_reply *r)
{
    snprintf(out, size, "%d %zu %zu %s|%s|%s", r->finish, r->prompt_tokens, r->tokens,
             r->message.reasoning, r->message.text,
             r->message.n_calls ? r->message.calls->arguments : "");
}

static int ask_about(const struct job *job, struct trit_model *model, struct trit_reply **reply,
                     struct trit_error *err)
{
    struct trit_message messages[COUNT_OF(TOOL_ROUND)];
    struct trit_request request = job->request;
    struct trit_image image = {0};
    struct trit_chat *chat = NULL;
    request.messages = memcpy(messages, TOOL_ROUND, sizeof messages);
    int rc =
        trit_chat_new(&chat, model, fixture_path("chat/tiny-mlx/chat_template.jinja").text, err);
    if (!rc && job->mmproj) {
        rc = trit_image_load(&image, model, picture.data, picture.size, 2, err);
        messages[1].images = &image;
        messages[1].n_images = 1;
    }
    if (!rc)
        rc = trit_chat_reply(chat, &request, reply, err);
    trit_image_free(&image);
    trit_chat_free(chat);
    return rc;
}

struct outcome {
    struct trit_error err;
    char reply[1024];
};

static int embed(struct trit_model *model, struct outcome *out)
{
    enum { WIDTH = 256 };
    const char *const texts[] = {"one", "two", "three"};
    const struct trit_embed_request request = {texts, COUNT_OF(texts), .pooling = TRIT_POOL_MEAN};
    float v[COUNT_OF(texts)][WIDTH];
    assert_int_equal(trit_model_info(model)->embedding, WIDTH);
    const int rc = trit_embed(model, &request, *v, &out->err);
    if (!rc)
        snprintf(out->reply, sizeof out->reply, "%a %a %a", v[0][0], v[1][0], v[2][0]);
    return rc;
}

static int attempt(const struct job *job, struct trit_model *model, struct outcome *out)
{
    if (job->embeds)
        return embed(model, out);
    struct trit_reply *reply = NULL;
    int rc = ask_about(job, model, &reply, &out->err);
    if (!rc)
        describe(out->reply, sizeof out->reply, reply);
    trit_reply_free(reply);
    return rc;
}

static void restrict_memory(int64_t n, bool lasting)
{
    control->lasting = lasting;
    control->countdown = n;
}

/* Returns how many allocations have failed. */
static int64_t relent(void)
{
    control->countdown = control->lasting = 0;
    return atomic_exchange(&control->failures, 0);
}

static int open_for(const struct job *job, const char *folder, struct trit_model **out,
                    struct trit_error *err)
{
    const struct fixture_path mmproj = fixture_path(job->mmproj ? job->mmproj : "");
    const struct fixture_path drafter = fixture_path(job->drafter ? job->drafter : "");
    struct trit_model_options options = job->options;
    options.mmproj = job->mmproj ? mmproj.text : NULL;
    options.drafter = job->drafter ? drafter.text : NULL;
    options.cache_dir = job->on_disk ? folder : NULL;
    options.device = "cpu";
    options.context = 512;
    return trit_model_open(out, fixture_path(job->model).text, &options, err);
}

enum ending { UNDISTURBED, MANAGED, REFUSED };

/* Fails allocation `n`, and with `lasting` all that follow. A model that outlives a failed request
 * is asked again, with memory to spare. */
static enum ending run(const struct job *job, int64_t n, bool lasting, struct outcome *out)
{
    struct scratch folder = scratch_new();
    struct trit_model *model = NULL;
    restrict_memory(n, lasting);
    int rc = open_for(job, folder.path, &model, &out->err);
    if (!rc)
        rc = attempt(job, model, out);
    if (rc && (!relent() || rc != TRIT_E_NOMEM))
        fail_msg("allocation %" PRId64 ": status %d: %s", n, rc, out->err.message);
    if (rc && model && attempt(job, model, out))
        fail_msg("after allocation %" PRId64 ": %s", n, out->err.message);
    trit_model_close(model);
    const bool disturbed = relent();
    scratch_free(&folder);
    return rc ? REFUSED : disturbed ? MANAGED : UNDISTURBED;
}

static int lowest_free_descriptor(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

/* Only one allocation in so many is failed, as a run is ten times as slow under a sanitizer. */
static int64_t choose_stride(void)
{
    const char *given = getenv("TRIT_TEST_STRIDE");
    if (given)
        return strtol(given, NULL, 10);
#ifdef __SANITIZE_ADDRESS__
    return getenv("TRIT_TEST_FULL") ? 13 : 97;
#else
    return getenv("TRIT_TEST_FULL") ? 1 : 31;
#endif
}

static void starve(const struct job *job)
{
    const int64_t stride = choose_stride();
    struct outcome good = {0};
    run(job, 0, false, &good); /* libraries set themselves up once, and keep that */
    const int descriptor = lowest_free_descriptor();
    for (int lasting = 0; lasting < 2; lasting++) {
        size_t counts[REFUSED + 1] = {0};
        for (int64_t n = 1 + lasting * stride / 2; !counts[UNDISTURBED]; n += stride) {
            struct outcome out = good;
            counts[run(job, n, lasting, &out)]++;
            if (strcmp(out.reply, good.reply) != 0 || lowest_free_descriptor() != descriptor)
                fail_msg("allocation %" PRId64 ": another reply, or a file left open", n);
        }
        print_message("%zu refused, %zu managed\n", counts[REFUSED], counts[MANAGED]);
        assert_true(counts[REFUSED] > 0);
    }
}

static void a_gguf_and_a_tool_round(void **state)
{
    (void)state;
    starve(&(struct job){
        .model = "chat/tiny.gguf",
        .request = {.n_messages = 4,
                    .tools = &(struct trit_tool){.name = "weather"},
                    .n_tools = 1,
                    .schema = "{\"enum\": [\"sun\", \"rain\", 0.1]}",
                    .stop = (const char *const[]){"never"},
                    .n_stop = 1},
    });
}

static void a_folder_with_a_disk_cache(void **state)
{
    (void)state;
    starve(&(struct job){
        .model = "chat/tiny-mlx",
        .options = {.threads = 1, .key_type = TRIT_KV_Q8_0, .value_type = TRIT_KV_Q4_0},
        .on_disk = true,
        .request = {.n_messages = 2, .max_tokens = 4},
    });
}

static void an_image(void **state)
{
    (void)state;
    starve(&(struct job){
        .model = "chat/tiny.gguf",
        .mmproj = "vision/mmproj-Q8_0.gguf",
        .options = {.threads = 1},
        .request = {.n_messages = 2, .max_tokens = 2},
    });
}

static void a_drafter(void **state)
{
    (void)state;
    starve(&(struct job){
        .model = "hybrid-1bit-Q1_0.gguf",
        .drafter = "hybrid-1bit-dspark.gguf",
        .options = {.threads = 1, .drafts_min = 2, .drafts_max = 2},
        .request = {.n_messages = 1, .max_tokens = 3},
    });
}

static void adapters_and_a_packs_mtp_head(void **state)
{
    (void)state;
    const struct fixture_path peft = fixture_path("lora/mtp-peft"),
                              gguf = fixture_path("lora/mtp.gguf");
    const struct trit_lora loras[] = {{peft.text, 1}, {gguf.text, 0.5f}};
    starve(&(struct job){
        .model = "mtp-mlx",
        .options = {.threads = 1, .loras = loras, .n_loras = COUNT_OF(loras)},
        .request = {.n_messages = 1, .max_tokens = 2},
    });
}

static void embeddings(void **state)
{
    (void)state;
    starve(&(struct job){.model = "hybrid-1bit-Q1_0.gguf", .options.threads = 1, .embeds = true});
}

/* The first three are stored on their sides, which a decoder must not overlook. There is no
 * lossless WebP, on which libwebp 1.2.4 itself crashes when an allocation fails. */
static void each_kind_of_picture(void **state)
{
    (void)state;
    static const char *const paths[] = {PICTURES "turned-6.jpg", PICTURES "turned.png",
                                        PICTURES "turned-late.png", PICTURES "lossy.webp",
                                        PICTURES "plain.gif"};
    for (size_t i = 0; i < 2 * COUNT_OF(paths); i++) {
        struct bytes file = {0};
        struct trit_image good, image;
        struct trit_error err;
        check(file_read_text(paths[i / 2], 1 << 20, &file, &err), &err);
        check(image_decode(&good, bytes_span(&file), &err), &err);
        for (int64_t n = 1, failures = 1; failures; n++) {
            restrict_memory(n, i % 2);
            int rc = image_decode(&image, bytes_span(&file), &err);
            failures = relent();
            assert_int_equal(rc, rc && failures ? TRIT_E_NOMEM : 0);
            assert_true(failures || n > 1);
            if (rc)
                continue;
            assert_int_equal(image.width, good.width);
            assert_memory_equal(image.rgb, good.rgb, 3 * good.width * good.height);
            image_free(&image);
        }
        image_free(&good);
        bytes_free(&file);
    }
}

int main(void)
{
    struct scarcity **shared = dlsym(RTLD_DEFAULT, "scarcity");
    if (!shared)
        return fputs("preload libscarcity.so, as ctest does\n", stderr), 1;
    control = *shared;
    picture = read_fixture("chat/small.png");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gguf_and_a_tool_round),
        cmocka_unit_test(a_folder_with_a_disk_cache),
        cmocka_unit_test(an_image),
        cmocka_unit_test(a_drafter),
        cmocka_unit_test(adapters_and_a_packs_mtp_head),
        cmocka_unit_test(embeddings),
        cmocka_unit_test(each_kind_of_picture),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    bytes_free(&picture);
    return failed;
}
