#include "server/protocols/content_parts.h"

#include <float.h>
#include <string.h>

#include "base/base64.h"
#include "base/utf8.h"

#define UNREADABLE_NOTE "[Something other than text was attached here, but you cannot read it.]"
#define IMAGE_TYPES "image image_url input_image computer_screenshot"
#define FILE_TYPES "document file input_file"

bool span_ends_with(struct span text, const char *suffix)
{
    size_t size = strlen(suffix);
    return text.size >= size && !memcmp(text.data + text.size - size, suffix, size);
}

/* OpenAI's ciphertext has a fixed start. That of others is known only as a long run of base64. */
bool is_ciphertext(struct span text)
{
    static const char digits[] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=";
    enum { LONGEST_WORD = 100 };
    return span_starts_with(text, "gAAAAA") ||
           (text.size > LONGEST_WORD && strspn(text.data, digits) == text.size);
}

/* Appends the line "label: value", if there is a value. */
static int append_labelled(struct content *out, const char *label, const json_t *value,
                           struct trit_error *err)
{
    if (!value || json_is_null(value) || (json_is_string(value) && !json_string_length(value)))
        return 0;
    struct bytes line = {0};
    bytes_printf(&line, "%s: ", label);
    if (json_is_string(value))
        bytes_append(&line, json_string_value(value), json_string_length(value));
    else
        json_print(&line, value, JSON_REAL_PRECISION(DBL_DIG));
    int rc = line.failed ? fail_nomem(err) : content_add_text(out, bytes_span(&line), err);
    bytes_free(&line);
    return rc;
}

static int append_unreadable(struct exchange *x, struct content *out, const json_t *part,
                             struct trit_error *err)
{
    struct api_request *r = &x->request;
    r->unreadable_part = json_span(field_get(part, "type")).data;
    r->unreadable_turn = r->chat.conversation.count - 1;
    int rc = content_add_text(out, span_of(UNREADABLE_NOTE), err);
    return rc ? rc
              : exchange_not_honoured(x, err, "the model cannot read a part of type '%.64s'",
                                      r->unreadable_part);
}

static json_t *first_string(const json_t *part, const char *const *paths, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (json_is_string(field_get(part, paths[i])))
            return field_get(part, paths[i]);
    return NULL;
}

static int append_image(struct content *out, const json_t *part, struct trit_error *err)
{
    static const char *const paths[] = {"image_url", "image_url.url", "source.data", "source.url",
                                        "url"};
    return content_add_image(out, first_string(part, paths, COUNT_OF(paths)), err);
}

/* Files */

static bool is_text(struct span file)
{
    return file.size && !span_starts_with(file, "%PDF-") && !memchr(file.data, 0, file.size) &&
           utf8_valid_prefix(file) == file.size;
}

/* `data` is base64, bare or in a data: URL. */
static int append_encoded(struct exchange *x, struct content *out, const json_t *part, json_t *data,
                          struct trit_error *err)
{
    static const char bom[] = "\xef\xbb\xbf";
    struct span text = json_span(data);
    if (span_starts_with(text, "data:image/") && !span_starts_with(text, "data:image/svg"))
        return content_add_image(out, data, err);
    const char *comma = span_starts_with(text, "data:") ? memchr(text.data, ',', text.size) : NULL;
    if (comma)
        text = (struct span){comma + 1, text.size - (size_t)(comma + 1 - text.data)};
    struct bytes file = {0};
    bool readable = base64_decode(&file, text) && is_text(bytes_span(&file));
    size_t skipped = span_starts_with(bytes_span(&file), bom) ? strlen(bom) : 0;
    int rc =
        file.failed ? fail_nomem(err)
        : readable
            ? content_add_text(out, (struct span){file.data + skipped, file.size - skipped}, err)
            : append_unreadable(x, out, part, err);
    bytes_free(&file);
    return rc;
}

static int append_file(struct exchange *x, struct content *out, const json_t *part,
                       struct trit_error *err)
{
    static const char *const titles[] = {"title", "filename", "file.filename"};
    static const char *const places[] = {"file_data", "file.file_data", "source.data"};
    int rc = append_labelled(out, "title", first_string(part, titles, COUNT_OF(titles)), err);
    if (!rc)
        rc = append_labelled(out, "context", field_get(part, "context"), err);
    if (rc)
        return rc;
    if (field_is(part, "source.type", "text"))
        return content_append(x, out, part, "source.data", err);
    if (field_is(part, "source.type", "content"))
        return content_append(x, out, part, "source.content", err);
    return append_encoded(x, out, part, first_string(part, places, COUNT_OF(places)), err);
}

/* Records */

static int append_value(struct exchange *x, struct content *out, const char *key, json_t *value,
                        struct trit_error *err)
{
    static const char unsaid[] =
        "id call_id tool_use_id caller fingerprint signature cache_control "
        "prompt_cache_breakpoint citations encrypted_index";
    static const char opaque[] = "encrypted_content encrypted_stdout data result";
    if (word_is_among(span_of(key), unsaid))
        return 0;
    if (word_is_among(span_of(key), opaque) && is_ciphertext(json_span(value)))
        return content_add_text(out, span_of(UNREADABLE_NOTE), err);
    if (field_is_among(value, "type", IMAGE_TYPES " " FILE_TYPES))
        return content_append_part(x, out, value, err);
    if (json_is_object(json_approximate(value)))
        return content_append_record(x, out, value, err);
    int rc = json_is_array(value) ? 0 : append_labelled(out, key, value, err);
    for (size_t i = 0; !rc && i < json_array_size(value); i++)
        rc = append_value(x, out, i ? "and" : key, json_array_get(value, i), err);
    return rc;
}

int content_append_record(struct exchange *x, struct content *out, json_t *object,
                          struct trit_error *err)
{
    int rc = 0;
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        rc = rc ? rc : append_value(x, out, key, value, err);
    return rc;
}

/* Parts */

/* The key that holds the text of a part that is nothing but text; NULL for any other. */
static const char *text_key(const json_t *part, struct span type)
{
    if (word_is_among(type, "refusal thinking encrypted_content") && field_get(part, type.data))
        return type.data;
    bool plain = span_ends_with(type, "text") || word_is_among(type, "thinking reasoning");
    return plain || (!type.size && field_get(part, "text")) ? "text" : NULL;
}

static int append_text(struct content *out, const json_t *part, const char *key,
                       struct trit_error *err)
{
    const json_t *text = field_get(part, key);
    if (!json_is_string(text))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a string", key);
    bool hidden = !strcmp(key, "encrypted_content") && is_ciphertext(json_span(text));
    return content_add_text(out, hidden ? span_of(UNREADABLE_NOTE) : json_span(text), err);
}

int content_append_part(struct exchange *x, struct content *out, json_t *part,
                        struct trit_error *err)
{
    const char *type, *key = text_key(part, json_span(field_get(part, "type")));
    if (key)
        return append_text(out, part, key, err);
    int rc = field_name(part, "type", &type, err);
    if (!rc && json_is_true(field_get(part, "citations.enabled")))
        rc = exchange_not_honoured(x, err, "citations: the reply has none");
    if (rc)
        return rc;
    if (word_is_among(span_of(type), IMAGE_TYPES))
        return append_image(out, part, err);
    if (word_is_among(span_of(type), FILE_TYPES))
        return append_file(x, out, part, err);
    if (!strcmp(type, "tool_reference"))
        return append_labelled(out, "Tool found", field_get(part, "tool_name"), err);
    if (!strstr(type, "audio") && !strstr(type, "video") && strcmp(type, "container_upload") != 0)
        return content_append_record(x, out, part, err);
    static const char *const transcripts[] = {"transcript", "text"};
    const json_t *transcript = first_string(part, transcripts, COUNT_OF(transcripts));
    return transcript ? content_add_text(out, json_span(transcript), err)
                      : append_unreadable(x, out, part, err);
}

int content_append(struct exchange *x, struct content *out, const json_t *object, const char *key,
                   struct trit_error *err)
{
    const json_t *content = field_get(object, key);
    if (!content || json_is_string(content))
        return content_add_text(out, json_span(content), err);
    if (!json_is_array(content))
        return fail(err, TRIT_E_ARGUMENT, "%s: must be a string or an array of parts", key);
    for (size_t i = 0; i < json_array_size(content); i++) {
        json_t *part = json_array_get(content, i);
        int rc = json_is_string(part) ? content_add_text(out, json_span(part), err)
                                      : content_append_part(x, out, part, err);
        if (rc)
            return error_within_item(rc, key, i, err);
    }
    return 0;
}
