/* What the POSIX files share, and what they need from the file of each system. */
#ifndef TRIT_BASE_OS_POSIX_POSIX_H
#define TRIT_BASE_OS_POSIX_POSIX_H

#include <sys/types.h>

#include "base/os/common.h"

/* Turns the result of a call that gives -1 and sets errno into a cause. */
static inline int cause_of(long result)
{
    return result >= 0 ? 0 : errno ? errno : EIO;
}

/* Returns a descriptor for writing to a file without a name in `folder`, or -1 if the system or the
 * file system has no such files. */
int nameless_create(const char *folder, mode_t mode);
/* Gives that file a name which is not taken, and returns a cause. */
int nameless_link(int fd, const char *path);
/* Returns a descriptor of a file in memory, or -1 if the system has no such files. */
int memory_file_create(void);

#endif
