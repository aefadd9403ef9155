#include "hub/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"

enum { TOKEN_LIMIT = 16 << 10, DEFAULT_TIMEOUT = 30, LONGEST_TIMEOUT = 3600 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* Appends the variable's value, with "~" expanded, and then `tail`. False if it is unset. */
static bool append_path(struct bytes *out, const char *name, const char *tail)
{
    const char *value = variable(name), *home = variable("HOME");
    if (!value)
        return false;
    if (home && value[0] == '~' && (!value[1] || value[1] == '/'))
        bytes_printf(out, "%s%s", home, value + 1);
    else
        bytes_puts(out, value);
    while (out->size && out->data[out->size - 1] == '/')
        bytes_truncate(out, out->size - 1);
    bytes_puts(out, tail);
    return true;
}

static bool append_in_home(struct bytes *out, const char *tail)
{
    bool found = append_path(out, "HF_HOME", "") ||
                 append_path(out, "XDG_CACHE_HOME", "/huggingface") ||
                 append_path(out, "HOME", "/.cache/huggingface");
    if (found)
        bytes_puts(out, tail);
    return found;
}

int settings_cache_root(struct bytes *out, struct trit_error *err)
{
    if (!append_path(out, "HF_HUB_CACHE", "") && !append_path(out, "HUGGINGFACE_HUB_CACHE", "") &&
        !append_in_home(out, "/hub"))
        return fail(err, TRIT_E_IO, "no folder for the model cache; set HOME or HF_HUB_CACHE");
    return out->failed ? fail_nomem(err) : 0;
}

int settings_endpoint(struct bytes *out, struct trit_error *err)
{
    if (!append_path(out, "HF_ENDPOINT", ""))
        bytes_puts(out, "https://huggingface.co");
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
    const char *token = variable("HF_TOKEN");
    if (token)
        return clean_token(out, token, "HF_TOKEN", err);

    struct bytes path = {0}, text = {0};
    int rc = TRIT_E_NOT_FOUND;
    if (append_path(&path, "HF_TOKEN_PATH", "") || append_in_home(&path, "/token"))
        rc = path.failed ? fail_nomem(err) : file_read_text(path.data, TOKEN_LIMIT, &text, err);
    if (!rc)
        rc = clean_token(out, text.data, path.data, err);
    bytes_free(&path);
    bytes_free(&text);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

bool settings_offline(void)
{
    static const char *const yes[] = {"1", "on", "yes", "true"};
    const char *value = variable("HF_HUB_OFFLINE");
    for (size_t i = 0; value && i < COUNT_OF(yes); i++)
        if (!strcasecmp(value, yes[i]))
            return true;
    return false;
}

long settings_timeout(void)
{
    const char *value = variable("HF_HUB_DOWNLOAD_TIMEOUT");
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
