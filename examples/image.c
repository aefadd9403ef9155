/* Describes the picture on standard input, as JSON of a fixed shape.
 *
 *     image MODEL [MMPROJ] < photo.jpg
 */
#include <stdio.h>
#include <trit.h>

static const char SCHEMA[] = "{\"type\": \"object\", \"required\": [\"caption\", \"has_text\"],"
                             " \"properties\": {"
                             "  \"caption\": {\"type\": \"string\", \"maxLength\": 80},"
                             "  \"has_text\": {\"type\": \"boolean\"}},"
                             " \"additionalProperties\": false}";

static int describe(struct trit_chat *chat, const struct trit_image *image, struct trit_error *err)
{
    struct trit_message message = {
        .role = "user",
        .text = "In JSON: give this picture a caption, and say whether it has text.",
        .images = image,
        .n_images = 1,
    };
    struct trit_request request = {
        .messages = &message, .n_messages = 1, .schema = SCHEMA, .thinking = TRIT_THINK_OFF};
    struct trit_reply *reply = NULL;
    int rc = trit_chat_reply(chat, &request, &reply, err);
    if (!rc)
        puts(reply->message.text);
    trit_reply_free(reply);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc != 2 && argc != 3) {
        fputs("usage: image MODEL [MMPROJ] < PICTURE\n", stderr);
        return 2;
    }
    static char file[32 << 20];
    size_t size = fread(file, 1, sizeof file, stdin);

    struct trit_model *model = NULL;
    struct trit_chat *chat = NULL;
    struct trit_image image = {0};
    struct trit_error err;
    int rc =
        trit_model_open(&model, argv[1], &(struct trit_model_options){.mmproj = argv[2]}, &err);
    if (!rc)
        rc = trit_image_load(&image, model, file, size, 256, &err);
    if (!rc)
        rc = trit_chat_new(&chat, model, NULL, &err);
    if (!rc)
        rc = describe(chat, &image, &err);
    if (rc)
        fprintf(stderr, "image: %s\n", err.message);
    trit_image_free(&image);
    trit_chat_free(chat);
    trit_model_close(model);
    return rc ? 1 : 0;
}
