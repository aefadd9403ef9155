/* A file without a name, which is in memory where the system allows that. */
#include <fcntl.h>

#include "base/os/posix/posix.h"

int os_open_scratch(int *fd)
{
    *fd = memory_file_create();
    FILE *file = *fd < 0 ? tmpfile() : NULL;
    if (file)
        *fd = fcntl(fileno(file), F_DUPFD_CLOEXEC, 0);
    const int cause = cause_of(*fd);
    if (file)
        fclose(file);
    return cause;
}
