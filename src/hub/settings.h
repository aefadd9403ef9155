/* The environment variables that Hugging Face's tools share, and where other programs keep their
 * models. An empty variable counts as unset. */
#ifndef TRIT_HUB_SETTINGS_H
#define TRIT_HUB_SETTINGS_H

#include "base/bytes.h"
#include "base/error.h"

/* The folder of the model cache, which need not exist. */
int settings_cache_root(struct bytes *out, struct trit_error *err);
/* Sets `out` to each folder that may be Ollama's store in turn, and then returns false. */
bool settings_ollama_root(struct bytes *out, size_t index);
/* Appends LM Studio's folder of models, or nothing if the user has no home. */
int settings_lm_studio_root(struct bytes *out, struct trit_error *err);
/* The hub's URL, without a final slash. */
int settings_endpoint(struct bytes *out, struct trit_error *err);
/* The access token, fit for a header; `out` stays empty if there is none. */
int settings_token(struct bytes *out, struct trit_error *err);

bool settings_may_send_token(void);
/* False means that snapshots hold the files themselves, and not links to blobs. */
bool settings_may_link(void);
/* Returns the name of the variable that forbids the network, or NULL if none does. */
const char *settings_offline(void);
/* Returns the seconds of silence after which a connection counts as lost. `metadata` is for the
 * requests that only ask about a file. */
long settings_timeout(bool metadata);
/* Trusted certificates; NULL for libcurl's own. */
const char *settings_ca_file(void);
const char *settings_ca_folder(void);

#endif
