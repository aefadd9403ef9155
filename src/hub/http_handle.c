#include "hub/http_handle.h"

#include "base/os/os.h"
#include "hub/settings.h"

/* A libcurl that was built for many distributions names no file, or one that this one lacks. */
static const char *trusted_file(void)
{
    const char *named = settings_ca_file(), *own = curl_version_info(CURLVERSION_NOW)->cainfo;
    return named || (own && !os_access(own, OS_READ)) ? named : os_root_certificates();
}

CURL *http_new_handle(void)
{
    CURL *curl = curl_easy_init();
    const char *file = trusted_file(), *folder = settings_ca_folder();
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "trit/" TRIT_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    /* Only Windows asks whether a certificate is revoked, and a company's proxy rarely says. */
    curl_easy_setopt(curl, CURLOPT_SSL_OPTIONS, (long)CURLSSLOPT_REVOKE_BEST_EFFORT);
    if (file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    if (folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    return curl;
}
