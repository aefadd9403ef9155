/* Fields: config.json; the header of model.safetensors; if the model has one, an index, which may
 * name "shard"; preprocessor_config.json; if it has one, the header of the MTP head in mtp/. If the
 * input mentions peft_type, the first two are those of an adapter for a fixture.
 *
 * A change to one shape would only upset the offsets, so an entry may also be [dtype,
 * dimension...], and is then given its own. The folder is read as far as the plans of its model and
 * its tower. */
#include <stdio.h>
#include <sys/stat.h>

#include "weights.h"

enum { MAX_DATA = 1 << 26, MAX_SIGNS = 4096 };

/* The data is zeros, but that tensors of signs all lie on a run of ones at its start. */
static json_t *full_entry(const char *name, json_t *brief, uint64_t *end)
{
    json_t *shape = json_copy(brief), *dtype = json_array_get(brief, 0);
    json_array_remove(shape, 0);
    uint64_t size = strstr(json_span(dtype).data, "16") ? 2 : 4;
    for (size_t i = 0; i < json_array_size(shape); i++)
        size *= (uint64_t)json_integer_value(json_array_get(shape, i));
    size %= MAX_DATA;
    uint64_t start = strstr(name, ".signs") ? 0 : *end;
    *end += size;
    return json_pack("{sO? so s[II]}", "dtype", dtype, "shape", shape, "data_offsets",
                     (json_int_t)start, (json_int_t)start + (json_int_t)size);
}

static void write_tensors(const char *file_name, json_t *header)
{
    static float signs[MAX_SIGNS];
    for (size_t i = 0; !signs[MAX_SIGNS - 1]; i++)
        signs[i] = 1;
    uint64_t end = sizeof signs;
    const char *name;
    json_t *entry;
    json_object_foreach (header, name, entry)
        if (json_is_array(entry))
            json_object_set_new(header, name, full_entry(name, entry, &end));

    char *text = json_dumps(header, JSON_COMPACT);
    CHECK(text);
    struct bytes start = {0};
    bytes_append(&start, &(uint64_t){strlen(text)}, sizeof(uint64_t));
    bytes_puts(&start, text);
    bytes_append(&start, signs, sizeof signs);
    scratch_write_padded(file_name, bytes_span(&start), end - sizeof signs);
    bytes_free(&start);
    free(text);
}

static void write_header(const char *name, struct span tensors)
{
    json_t *header = json_loadb(tensors.data, tensors.size, 0, NULL);
    if (header)
        write_tensors(name, header);
    else
        scratch_write(name, tensors);
    json_decref(header);
}

static void write_head(struct span tensors)
{
    char *folder = path_join(scratch_folder(), "mtp");
    CHECK(folder && !mkdir(folder, 0700));
    write_header("mtp/model.safetensors", tensors);
    free(folder);
}

static void write_folder(struct span input)
{
    scratch_empty();
    scratch_write("config.json", split_field(&input));
    struct span tensors = split_field(&input), index = split_field(&input);
    const struct span preprocessor = split_field(&input);
    write_header(index.size ? "shard" : "model.safetensors", tensors);
    if (index.size)
        scratch_write("model.safetensors.index.json", index);
    if (preprocessor.size)
        scratch_write("preprocessor_config.json", preprocessor);
    if (input.size)
        write_head(input);
}

static void try_adapter(struct span input)
{
    static struct checkpoint *target;
    if (!target)
        CHECK(!checkpoint_open(&target, fixture_path("mtp-F16.gguf"), true, NULL));
    scratch_empty();
    scratch_write("adapter_config.json", split_field(&input));
    write_header("adapter_model.safetensors", split_field(&input));
    read_adapter(target, scratch_folder());
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct checkpoint *c;
    struct trit_error err;
    bool quantize = size % 2;
    const struct span input = {(const char *)data, size};
    if (memmem(data, size, "peft_type", strlen("peft_type"))) {
        try_adapter(input);
        return 0;
    }
    write_folder(input);
    if (!accepted(checkpoint_open(&c, scratch_folder(), quantize, &err), &err))
        return 0;
    read_model(c);
    read_tower(c, NULL, quantize);
    checkpoint_close(c);
    return 0;
}
