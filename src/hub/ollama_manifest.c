#include "hub/ollama_manifest.h"

#include <string.h>

/* A digest becomes the name of a file, so nothing else may pass for one. */
static void take_layer(struct manifest *m, struct blob_name *out, const json_t *layer)
{
    const char *digest = json_string_value(json_object_get(layer, "digest"));
    const char *hex = digest && !strncmp(digest, "sha256:", 7) ? digest + 7 : "";
    if (strlen(hex) != SHA256_DIGITS || !is_digest(hex))
        m->fault = "its manifest is damaged; pull it again with Ollama";
    else if (*out->hex)
        m->fault = "it has several layers of one kind, which trit cannot put together; use a GGUF "
                   "file of this model";
    else
        memcpy(out->hex, hex, sizeof out->hex);
}

static bool is_kind(const json_t *layer, const char *kind)
{
    static const char prefix[] = "application/vnd.ollama.image.";
    const char *type = json_string_value(json_object_get(layer, "mediaType"));
    return type && !strncmp(type, prefix, strlen(prefix)) && !strcmp(type + strlen(prefix), kind);
}

struct manifest manifest_read(const json_t *root)
{
    const json_t *layers = json_object_get(root, "layers");
    struct manifest m = {0};
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const json_int_t size = json_integer_value(json_object_get(layer, "size"));
        if (is_kind(layer, "model")) {
            take_layer(&m, &m.weights, layer);
            m.size = size > 0 ? (uint64_t)size : 0;
        } else if (is_kind(layer, "projector")) {
            take_layer(&m, &m.tower, layer);
        } else if (is_kind(layer, "adapter")) {
            take_layer(&m, &m.layers.adapter, layer);
        } else if (is_kind(layer, "system")) {
            take_layer(&m, &m.layers.system, layer);
        } else if (is_kind(layer, "params")) {
            take_layer(&m, &m.layers.parameters, layer);
        } else if (is_kind(layer, "messages")) {
            m.fault = "it starts each chat with MESSAGE lines, which trit does not add; create it "
                      "without them, and send them as messages";
        }
        m.has_template |= is_kind(layer, "template");
    }
    if (!m.fault && !*m.weights.hex)
        m.fault = "it has no GGUF file, as a cloud or MLX model has none; choose another tag";
    return m;
}
