#include "cli/lora_option.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

static bool exists(struct span path)
{
    struct bytes name = {0};
    struct os_info info;
    bytes_printf(&name, "%.*s", (int)path.size, path.data);
    const bool found = !name.failed && !os_path_info(name.data, &info);
    bytes_free(&name);
    return found;
}

/* Cuts the scale off an item. The last colon counts, since a path may have some too. */
static bool take_scale(struct span *item, double *scale)
{
    size_t start = item->size;
    while (start && item->data[start - 1] != ':')
        start--;
    const struct span number = {item->data + start, item->size - start};
    if (!start || !parse_number(number, false, scale) || fabs(*scale) > FLT_MAX)
        return false;
    item->size = start - 1;
    return true;
}

/* An adapter at scale 0 changes nothing, so it is left out. */
static int add_item(struct loras *list, struct span item, bool scaled, struct trit_error *err)
{
    double scale = 1;
    if ((scaled && !take_scale(&item, &scale)) || !item.size)
        return fail(err, TRIT_E_ARGUMENT, "'%.*s' is not %s", (int)min_size(item.size, 200),
                    item.data, scaled ? "a file and a scale, as in style.gguf:0.5" : "a file");
    if ((float)scale == 0)
        return 0;
    struct trit_lora *items = realloc(list->items, (list->count + 1) * sizeof *items);
    if (!items)
        return fail_nomem(err);
    list->items = items;
    struct bytes path = {0};
    bytes_printf(&path, "%.*s", (int)item.size, item.data);
    items[list->count++] = (struct trit_lora){path.data, (float)scale};
    return path.failed ? fail_nomem(err) : 0;
}

int loras_add(struct loras *list, const char *text, bool scaled, struct trit_error *err)
{
    struct span whole = span_of(text);
    if ((!scaled || take_scale(&whole, &(double){0})) && exists(whole))
        return add_item(list, span_of(text), scaled, err);
    int rc;
    do {
        const struct span item = {text, strcspn(text, ",")};
        rc = add_item(list, item, scaled, err);
        text += item.size;
    } while (!rc && *text++);
    return rc;
}

void loras_free(struct loras *list)
{
    for (size_t i = 0; i < list->count; i++)
        free((char *)list->items[i].path);
    free(list->items);
    *list = (struct loras){0};
}
