#include "tools/console/console.h"

size_t counts_largest(const struct counts *list)
{
    size_t most = 0;
    for (size_t i = 0; i < list->count; i++)
        most = max_size(most, list->items[i]);
    return most;
}

const struct trit_progress *console_begin(const struct console *c, const char *label,
                                          enum progress_unit unit)
{
    c->show(c->progress.user, label, unit);
    return &c->progress;
}

void console_end(const struct console *c)
{
    c->show(c->progress.user, NULL, PROGRESS_BYTES);
}
