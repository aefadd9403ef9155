#include "scarcity.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/statvfs.h>
#include <unistd.h>

#pragma GCC visibility push(default)

static struct scarcity own;
struct scarcity *scarcity = &own;
static _Thread_local bool exempt __attribute__((tls_model("initial-exec")));

__attribute__((constructor)) static void share(void)
{
    const char *path = getenv("TRIT_SCARCITY");
    if (!path)
        return;
    int fd = open(path, O_RDWR | O_CLOEXEC);
    void *shared = mmap(NULL, sizeof own, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
    scarcity = shared;
}

static bool fails(void)
{
    if (exempt)
        return false;
    int64_t left = scarcity->countdown;
    while (left && !atomic_compare_exchange_weak(&scarcity->countdown, &left, left - 1))
        continue;
    if (left != 1 && !(scarcity->lasting && scarcity->failures))
        return false;
    scarcity->failures++;
    errno = ENOMEM;
    return true;
}

/* Calls the definition that this one hides: the C library's, or a sanitizer's. */
#define NEXT(name, ...)                 \
    static void *_Atomic next;          \
    if (!next)                          \
        next = dlsym(RTLD_NEXT, #name); \
    return ((__typeof__(&(name)))(void *)next)(__VA_ARGS__)

void *malloc(size_t size)
{
    if (fails())
        return NULL;
    NEXT(malloc, size);
}

void *calloc(size_t nmemb, size_t size)
{
    if (fails())
        return NULL;
    NEXT(calloc, nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    if (size && fails())
        return NULL;
    NEXT(realloc, ptr, size);
}

int posix_memalign(void **memptr, size_t alignment, size_t size)
{
    if (fails())
        return ENOMEM;
    NEXT(posix_memalign, memptr, alignment, size);
}

/* A sanitizer's strdup does not go through malloc. */
char *strdup(const char *s)
{
    size_t size = strlen(s) + 1;
    char *copy = malloc(size);
    return copy ? memcpy(copy, s, size) : NULL;
}

void *mmap64(void *addr, size_t len, int prot, int flags, int fd, off64_t offset)
{
    if (fails())
        return MAP_FAILED;
    NEXT(mmap64, addr, len, prot, flags, fd, offset);
}

int pthread_create(pthread_t *newthread, const pthread_attr_t *attr, void *(*start_routine)(void *),
                   void *arg)
{
    if (fails())
        return EAGAIN;
    NEXT(pthread_create, newthread, attr, start_routine, arg);
}

static int real_getattr(pthread_t th, pthread_attr_t *attr)
{
    NEXT(pthread_getattr_np, th, attr);
}

/* AddressSanitizer calls this on every new thread, and dies if it fails. */
int pthread_getattr_np(pthread_t th, pthread_attr_t *attr)
{
    exempt = true;
    int rc = real_getattr(th, attr);
    exempt = false;
    return rc;
}

/* What the system says that it has */

static int open_meminfo(int64_t bytes)
{
    const int fd = memfd_create("meminfo", MFD_CLOEXEC);
    dprintf(fd, "MemAvailable: %lld kB\n", (long long)bytes / 1024);
    lseek(fd, 0, SEEK_SET);
    return fd;
}

int open64(const char *file, int oflag, ...)
{
    va_list args;
    va_start(args, oflag);
    const bool creates = oflag & O_CREAT || (oflag & O_TMPFILE) == O_TMPFILE;
    const mode_t mode = creates ? va_arg(args, mode_t) : 0;
    va_end(args);
    if (scarcity->free_memory && !strcmp(file, "/proc/meminfo"))
        return open_meminfo(scarcity->free_memory);
    NEXT(open64, file, oflag, mode);
}

int statvfs64(const char *file, struct statvfs64 *buf)
{
    if (!scarcity->free_disk) {
        NEXT(statvfs64, file, buf);
    }
    *buf = (struct statvfs64){
        .f_frsize = 1024, .f_blocks = 100 << 20, .f_bavail = (uint64_t)scarcity->free_disk / 1024};
    return 0;
}
