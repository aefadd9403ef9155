#include "tools/launch/server_log.h"

#include <stdlib.h>

#include "base/file.h"

enum { MOST_SHOWN = 1 << 20 };

void server_log_show(const char *path, void (*show)(struct span text))
{
    struct file log = {0};
    if (file_open(&log, path, NULL))
        return;
    const size_t size = log.size < MOST_SHOWN ? (size_t)log.size : MOST_SHOWN;
    char *text = malloc(size + 1);
    if (text && !file_read_at(&log, log.size - size, text, size, NULL))
        show((struct span){text, size});
    free(text);
    file_close(&log);
}

void server_log_keep(const char *path, const char *kept, const struct trit_log *notes)
{
    struct os_info log;
    if (!os_path_info(path, &log) && log.size && !os_rename(path, kept))
        log_printf(notes, "the server's log is kept in %s", kept);
}
