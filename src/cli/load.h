/* Finds and opens MODEL, and keeps the user informed. */
#ifndef TRIT_CLI_LOAD_H
#define TRIT_CLI_LOAD_H

#include "cli/cli.h"
#include "hub/sidecars.h"
#include "tools/launch/local_server.h"

/* Downloads what is missing. The caller frees out->path. */
int load_resolve(struct hub_model *out, const char *model, struct trit_error *err);
/* Does the same for the MODEL of a command that generates text, and so needs out->layers. */
int load_resolve_with_layers(struct hub_model *out, const struct options *o,
                             struct trit_error *err);
/* Names the model that resolved to `path`. A name stays as it was given, and a path gives its last
 * part. */
struct span load_short_name(const char *model, const char *path);
/* Returns the model's options, as the command line and TRIT_ISA give them. */
struct trit_model_options load_options(const struct options *o);
/* Finds the sidecars that the options name, by path or by a name of the hub, and else those beside
 * the model. A published tower is downloaded now only if the options hold an image. The caller
 * frees *out, even after a failure. */
int load_sidecars(struct sidecars *out, const char *path, const struct options *o,
                  struct trit_error *err);
/* Downloads the tower for an image that comes later, if that is still to do. */
int load_tower(struct sidecars *sidecars, struct trit_error *err);
/* Opens the model with the options and the sidecars. */
int load_model_with(struct trit_model **out, const char *path, const struct sidecars *sidecars,
                    const struct options *o, struct trit_error *err);
/* Calls load_sidecars() and then load_model_with(). */
int load_model(struct trit_model **out, const char *path, const struct options *o,
               struct trit_error *err);
/* Says which kernels, threads and drafters were chosen, and why if they are not the fastest. Call
 * it once the input has been accepted, so that a refusal is the only line. */
void load_announce(const struct trit_model *model);
/* Describes a local server for `model` that has every option of the command that `serve` knows. */
struct local_server_options load_server_options(const char *model, const struct options *o);

#endif
