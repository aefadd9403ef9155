/* platform.h on Linux and Android. Android's C library declares some calls only for its later
 * versions, so those go to the kernel directly. */
#include "base/platform.h"

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/cores.h"
#include "base/file.h"

int platform_random(void *out, size_t size, struct trit_error *err)
{
    if (syscall(SYS_getrandom, out, size, 0) != (long)size)
        return fail(err, TRIT_E_IO, "no random bytes: %s", strerror(errno));
    return 0;
}

char *platform_program(void)
{
    return strdup("/proc/self/exe");
}

bool platform_may_have_gpu(void)
{
    static const char *const nodes[] = {"/dev/dri", "/dev/nvidiactl", "/dev/dxg", "/dev/kgsl-3d0",
                                        "/dev/mali0"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (!access(nodes[i], F_OK))
            return true;
    return false;
}

size_t platform_allowed_cpus(void)
{
    cpu_set_t mask;
    return sched_getaffinity(0, sizeof mask, &mask) ? 0 : (size_t)CPU_COUNT(&mask);
}

size_t platform_fast_cores(void)
{
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask))
        return 0;
    struct cpu_list usable = {0};
    for (size_t cpu = 0; cpu < min_size(MAX_CPUS, CPU_SETSIZE); cpu++)
        usable.has[cpu] = CPU_ISSET(cpu, &mask);
    return count_fast_cores("", &usable);
}

double platform_free_memory(void)
{
    return 1024 * file_read_entry("/proc", "meminfo", "MemAvailable:", INFINITY);
}

/* getrusage() counts the memory of the parent at the fork, so /proc comes first. */
uint64_t platform_peak_memory(void)
{
    struct rusage usage;
    const double fallback = getrusage(RUSAGE_SELF, &usage) ? 0 : (double)usage.ru_maxrss;
    return 1024 * (uint64_t)file_read_entry("/proc/self", "status", "VmHWM:", fallback);
}

void platform_trim_memory(void)
{
#ifdef __GLIBC__ /* the other C libraries do so unasked */
    malloc_trim(0);
#endif
}

/* Android keeps /proc/stat from apps. */
double platform_work_seconds(void)
{
    enum { IDLE = 3, IO_WAIT = 4, COLUMNS = 8 };
    struct bytes text = {0};
    double ticks = 0;
    bool known =
        !file_read_text("/proc/stat", 1 << 24, &text, NULL) && !strncmp(text.data, "cpu ", 4);
    char *at = known ? text.data + 4 : NULL;
    for (int column = 0; known && column < COLUMNS; column++) {
        double value = strtod(at, &at);
        ticks += column == IDLE || column == IO_WAIT ? 0 : value;
    }
    bytes_free(&text);
    return known ? ticks / (double)sysconf(_SC_CLK_TCK) : -1;
}

double platform_load(void)
{
    struct sysinfo info;
    return sysinfo(&info) ? 0 : ldexp((double)info.loads[0], -SI_LOAD_SHIFT);
}

FILE *platform_scratch_file(void)
{
    enum { CLOSE_ON_EXEC = 1 }; /* MFD_CLOEXEC */
    const int fd = (int)syscall(SYS_memfd_create, "trit", CLOSE_ON_EXEC);
    if (fd < 0)
        return tmpfile();
    FILE *file = fdopen(fd, "w+b");
    if (!file)
        close(fd);
    return file;
}

struct descriptor_path {
    char text[32];
};

static struct descriptor_path path_of(int fd)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

int platform_create_nameless(const char *folder)
{
#ifdef __ANDROID__ /* an app may not make links, so the file could never get its name */
    (void)folder;
    return -1;
#else
    const int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (fd < 0 || !access(path_of(fd).text, F_OK))
        return fd;
    close(fd);
    return -1;
#endif
}

int platform_name_file(int fd, const char *path)
{
    return linkat(AT_FDCWD, path_of(fd).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

#endif
