/* What POSIX does not offer, and each system does in its own way. platform_linux.c has it for Linux
 * and Android, and platform_darwin.c for macOS. */
#ifndef TRIT_BASE_PLATFORM_H
#define TRIT_BASE_PLATFORM_H

#include <stdio.h>

#include "base/error.h"

/* Up to 256 bytes that cannot be guessed. */
int platform_random(void *out, size_t size, struct trit_error *err);

/* A path by which the running program can be read, for the caller to free; NULL if memory ran out.
 */
char *platform_program(void);

/* False if there is certainly no GPU. Asking CUDA or Vulkan loads their drivers, which is slow. */
bool platform_may_have_gpu(void);

/* The CPUs in the affinity mask, and the fast physical cores among them; 0 if not known. */
size_t platform_allowed_cpus(void);
size_t platform_fast_cores(void);

/* Memory and load */

/* What could be taken now without swapping, in bytes; infinite if that is not known. */
double platform_free_memory(void);
/* The most that this process has held, in bytes. */
uint64_t platform_peak_memory(void);
/* Returns to the system what malloc() keeps of freed memory. */
void platform_trim_memory(void);

/* The seconds that all processors have spent on work, or -1 if the system does not tell. */
double platform_work_seconds(void);
/* The load average of the last minute. */
double platform_load(void);

/* Files without a name, which vanish with the process */

/* One for reading and writing, in memory where that can be, so that no folder need be writable.
 * NULL on failure, with errno set. */
FILE *platform_scratch_file(void);
/* A descriptor for writing to one in `folder`; -1 if the system or the file system has none. */
int platform_create_nameless(const char *folder);
/* Gives that file a name which is not taken. Returns as link() does. */
int platform_name_file(int fd, const char *path);

#endif
