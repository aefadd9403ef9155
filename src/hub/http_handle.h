/* What every transfer of the program starts from. */
#ifndef TRIT_HUB_HTTP_HANDLE_H
#define TRIT_HUB_HTTP_HANDLE_H

#include <curl/curl.h>

/* It has trit's name and the certificates that the user trusts, and is safe on any thread. The
 * caller sets CURLOPT_XFERINFOFUNCTION. NULL if libcurl did not start. */
CURL *http_new_handle(void);

#endif
