#include "base/os/linux/sysfs.h"

#include <stdarg.h>
#include <stdlib.h>

struct attribute attribute_read(const char *path_format, ...)
{
    struct attribute a;
    va_list args;
    va_start(args, path_format);
    vsnprintf(a.text, sizeof a.text, path_format, args);
    va_end(args);
    int fd;
    size_t size = 0, got;
    if (!os_open(&fd, a.text, OS_READ))
        while (!os_read(fd, a.text + size, sizeof a.text - 1 - size, &got) && got)
            size += got;
    os_close(fd);
    a.text[size] = '\0';
    return a;
}

double attribute_entry(const struct attribute *a, const char *key, double missing)
{
    for (const char *line = a->text; *line; line += strspn(line, "\n")) {
        if (!strncmp(line, key, strlen(key)))
            return strtod(line + strlen(key), NULL);
        line += strcspn(line, "\n");
    }
    return missing;
}
