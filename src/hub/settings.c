#include "hub/settings.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { TOKEN_LIMIT = 16 << 10, POINTER_LIMIT = 4096, DEFAULT_TIMEOUT = 30, LONGEST_TIMEOUT = 3600 };

static const char *variable(const char *name)
{
    const char *value = os_getenv(name);
    return value && *value ? value : NULL;
}

static bool is_on(const char *value)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    for (size_t i = 0; value && i < COUNT_OF(yes); i++)
        if (!strcasecmp(value, yes[i]))
            return true;
    return false;
}

/* Appends the value of the $NAME or ${NAME} that starts the text, and returns its length there. As
 * in Python's expandvars(), one that is not set stays as it is, and this returns 0. */
static size_t append_reference(struct bytes *out, const char *text)
{
    const bool braced = text[1] == '{';
    const char *start = text + 1 + braced;
    size_t size = 0;
    while (isalnum((unsigned char)start[size]) || start[size] == '_')
        size++;
    char name[256];
    snprintf(name, sizeof name, "%.*s", (int)size, start);
    const char *value = size && (!braced || start[size] == '}') ? os_getenv(name) : NULL;
    if (!value)
        return 0;
    bytes_puts(out, value);
    return 1 + size + 2 * (size_t)braced;
}

static void drop_last_slashes(struct bytes *out)
{
    while (out->size && path_is_separator(out->data[out->size - 1]))
        bytes_truncate(out, out->size - 1);
}

/* Appends the variable's value, with "~" and other variables expanded, or returns false. */
static bool append_path(struct bytes *out, const char *name)
{
    const char *value = variable(name);
    if (!value)
        return false;
    value += value[0] == '~' && (!value[1] || path_is_separator(value[1])) &&
             os_user_folder(out, OS_HOME);
    while (*value) {
        const size_t taken = *value == '$' ? append_reference(out, value) : 0;
        bytes_append(out, value, !taken);
        value += max_size(taken, 1);
    }
    drop_last_slashes(out);
    return true;
}

/* Appends Hugging Face's home folder and then `tail`, or returns false. */
static bool append_in_home(struct bytes *out, const char *tail)
{
    if (append_path(out, "HF_HOME")) {
        bytes_puts(out, tail);
    } else if (append_path(out, "XDG_CACHE_HOME")) {
        bytes_printf(out, "/huggingface%s", tail);
    } else if (os_user_folder(out, OS_HOME)) {
        drop_last_slashes(out);
        bytes_printf(out, "/.cache/huggingface%s", tail);
    } else {
        return false;
    }
    return true;
}

int settings_cache_root(struct bytes *out, struct trit_error *err)
{
    if (!append_path(out, "HF_HUB_CACHE") && !append_path(out, "HUGGINGFACE_HUB_CACHE") &&
        !append_in_home(out, "/hub"))
        return fail(err, TRIT_E_IO, "no folder for the model cache; set HOME or HF_HUB_CACHE");
    return out->failed ? fail_nomem(err) : 0;
}

bool settings_ollama_root(struct bytes *out, size_t index)
{
    bytes_truncate(out, 0);
    if (append_path(out, "OLLAMA_MODELS"))
        return index == 0;
    if (index || !os_user_folder(out, OS_HOME))
        bytes_puts(out, "/usr/share/ollama"); /* This is the home of the Linux service. */
    drop_last_slashes(out);
    bytes_puts(out, "/.ollama/models");
    return index < 2;
}

/* A file in the user's home may point to LM Studio's. Before it did, that was under .cache. */
static int append_lm_studio_home(struct bytes *out, const char *home, struct trit_error *err)
{
    struct bytes path = {0}, text = {0};
    bytes_printf(&path, "%s/.lmstudio-home-pointer", home);
    const int rc =
        path.failed ? fail_nomem(err) : file_read_text(path.data, POINTER_LIMIT, &text, err);
    const struct span pointed = span_trim(bytes_span(&text));
    if (!rc && pointed.size) {
        bytes_append(out, pointed.data, pointed.size);
    } else {
        bytes_printf(out, "%s/.cache/lm-studio", home);
        if (!out->failed && !path_is_folder(out->data)) {
            bytes_truncate(out, strlen(home));
            bytes_puts(out, "/.lmstudio");
        }
    }
    bytes_free(&path);
    bytes_free(&text);
    return rc == TRIT_E_NOMEM || out->failed ? fail_nomem(err) : 0;
}

int settings_lm_studio_root(struct bytes *out, struct trit_error *err)
{
    struct bytes home = {0};
    json_t *settings = NULL;
    char *path = NULL;
    if (!os_user_folder(&home, OS_HOME))
        return 0;
    int rc = home.failed ? fail_nomem(err) : append_lm_studio_home(out, home.data, err);
    if (!rc && (!(path = path_join(out->data, "settings.json")) ||
                file_read_json(path, &settings, NULL) == TRIT_E_NOMEM))
        rc = fail_nomem(err);
    const char *chosen = json_string_value(json_object_get(settings, "downloadsFolder"));
    if (chosen && *chosen)
        bytes_set(out, span_of(chosen));
    else
        bytes_puts(out, "/models");
    drop_last_slashes(out);
    json_decref(settings);
    free(path);
    bytes_free(&home);
    return rc || !out->failed ? rc : fail_nomem(err);
}

int settings_endpoint(struct bytes *out, struct trit_error *err)
{
    const char *mirror = variable("HF_ENDPOINT");
    bytes_puts(out, mirror ? mirror : "https://huggingface.co");
    drop_last_slashes(out);
    return out->failed ? fail_nomem(err) : 0;
}

static int clean_token(struct bytes *out, const char *text, const char *source,
                       struct trit_error *err)
{
    static const char blank[] = " \t\r\n";
    text += strspn(text, blank);
    size_t size = 0;
    while (text[size] > ' ' && text[size] < 0x7f)
        size++;
    if (text[size + strspn(text + size, blank)])
        return fail(err, TRIT_E_FORMAT, "%s: not an access token, which is one word", source);
    bytes_append(out, text, size);
    return out->failed ? fail_nomem(err) : 0;
}

int settings_token(struct bytes *out, struct trit_error *err)
{
    if (!settings_may_send_token())
        return 0;
    const char *name = variable("HF_TOKEN") ? "HF_TOKEN" : "HUGGING_FACE_HUB_TOKEN";
    if (variable(name))
        return clean_token(out, variable(name), name, err);

    struct bytes path = {0}, text = {0};
    int rc = TRIT_E_NOT_FOUND;
    if (append_path(&path, "HF_TOKEN_PATH") || append_in_home(&path, "/token"))
        rc = path.failed ? fail_nomem(err) : file_read_text(path.data, TOKEN_LIMIT, &text, err);
    if (!rc)
        rc = clean_token(out, text.data, path.data, err);
    bytes_free(&path);
    bytes_free(&text);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

bool settings_may_send_token(void)
{
    return !is_on(variable("HF_HUB_DISABLE_IMPLICIT_TOKEN"));
}

bool settings_may_link(void)
{
    return !is_on(variable("HF_HUB_DISABLE_SYMLINKS"));
}

const char *settings_offline(void)
{
    const char *name = variable("HF_HUB_OFFLINE") ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    return is_on(variable(name)) ? name : NULL;
}

long settings_timeout(bool metadata)
{
    const char *value = metadata ? variable("HF_HUB_ETAG_TIMEOUT") : NULL;
    if (!value)
        value = variable("HF_HUB_DOWNLOAD_TIMEOUT");
    long seconds = value ? strtol(value, NULL, 10) : 0;
    if (seconds <= 0)
        return DEFAULT_TIMEOUT;
    return seconds < LONGEST_TIMEOUT ? seconds : LONGEST_TIMEOUT;
}

const char *settings_ca_file(void)
{
    const char *file = variable("CURL_CA_BUNDLE");
    return file ? file : variable("SSL_CERT_FILE");
}

const char *settings_ca_folder(void)
{
    return variable("SSL_CERT_DIR");
}
