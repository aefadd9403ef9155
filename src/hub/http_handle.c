#include "hub/http_handle.h"

#include "hub/settings.h"

CURL *http_new_handle(void)
{
    CURL *curl = curl_easy_init();
    const char *file = settings_ca_file(), *folder = settings_ca_folder();
    if (!curl)
        return NULL;
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "trit/" TRIT_VERSION);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    if (file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
    if (folder)
        curl_easy_setopt(curl, CURLOPT_CAPATH, folder);
    return curl;
}
