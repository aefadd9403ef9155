/* What os.h needs beyond POSIX, on Linux and Android. Android's C library declares some calls only
 * for its later versions, so those go to the kernel directly. */
#include <fcntl.h>
#include <malloc.h>
#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/os/linux/sysfs.h"
#include "base/os/posix/posix.h"

int os_random(void *out, size_t size, struct trit_error *err)
{
    if (syscall(SYS_getrandom, out, size, 0) != (long)size)
        return fail(err, TRIT_E_IO, "no random bytes: %s", strerror(errno));
    return 0;
}

/* The real path gives a child the program's name. It is gone if the program has been replaced. */
char *os_program(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    return path ? path : strdup("/proc/self/exe");
}

const char *os_root_certificates(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt", /* Debian, Arch and Alpine */
        "/etc/pki/tls/certs/ca-bundle.crt",   /* Fedora and Red Hat */
        "/etc/ssl/ca-bundle.pem",             /* openSUSE */
    };
    for (size_t i = 0; i < COUNT_OF(bundles); i++)
        if (!access(bundles[i], R_OK))
            return bundles[i];
    return NULL;
}

bool os_may_have_gpu(void)
{
    /* Without a display, NVIDIA's nodes are made only when a program first starts CUDA. */
    static const char *const nodes[] = {"/dev/dri", "/dev/nvidiactl", "/proc/driver/nvidia",
                                        "/dev/dxg", "/dev/kgsl-3d0",  "/dev/mali0"};
    for (size_t i = 0; i < COUNT_OF(nodes); i++)
        if (!access(nodes[i], F_OK))
            return true;
    /* A driver that the user has named may reach its device in another way. */
    return os_getenv("VK_DRIVER_FILES") || os_getenv("VK_ICD_FILENAMES");
}

size_t os_allowed_cpus(void)
{
    cpu_set_t mask;
    return sched_getaffinity(0, sizeof mask, &mask) ? 0 : (size_t)CPU_COUNT(&mask);
}

size_t os_fast_cores(void)
{
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask))
        return 0;
    struct cpu_list usable = {0};
    for (size_t cpu = 0; cpu < min_size(MAX_CPUS, CPU_SETSIZE); cpu++)
        usable.has[cpu] = CPU_ISSET(cpu, &mask);
    return count_fast_cores("", &usable);
}

struct os_quota os_quota(void)
{
    return cgroup_limits("");
}

double os_free_memory(void)
{
    const struct attribute memory = attribute_read("/proc/meminfo");
    return 1024 * attribute_entry(&memory, "MemAvailable:", INFINITY);
}

/* getrusage() counts the memory of the parent at the fork, so /proc comes first. */
uint64_t os_peak_memory(void)
{
    struct rusage usage;
    const double fallback = getrusage(RUSAGE_SELF, &usage) ? 0 : (double)usage.ru_maxrss;
    const struct attribute status = attribute_read("/proc/self/status");
    return 1024 * (uint64_t)attribute_entry(&status, "VmHWM:", fallback);
}

void os_trim_memory(void)
{
#ifdef __GLIBC__ /* the other C libraries do so unasked */
    malloc_trim(0);
#endif
}

/* Left alone, glibc raises both thresholds as large blocks are freed, until each thread's arena
 * keeps up to 64 MiB that not even malloc_trim() gives back. A row of logits stays below them. */
void os_keep_heap_small(void)
{
#ifdef __GLIBC__
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    mallopt(M_TRIM_THRESHOLD, 2 << 20);
#endif
}

/* Android keeps /proc/stat from apps. */
double os_work_seconds(void)
{
    enum { IDLE = 3, IO_WAIT = 4, COLUMNS = 8 };
    struct attribute work = attribute_read("/proc/stat");
    double ticks = 0;
    const bool known = !strncmp(work.text, "cpu ", 4);
    char *at = known ? work.text + 4 : NULL;
    for (int column = 0; known && column < COLUMNS; column++) {
        double value = strtod(at, &at);
        ticks += column == IDLE || column == IO_WAIT ? 0 : value;
    }
    return known ? ticks / (double)sysconf(_SC_CLK_TCK) : -1;
}

double os_load(void)
{
    struct sysinfo info;
    return sysinfo(&info) ? 0 : ldexp((double)info.loads[0], -SI_LOAD_SHIFT);
}

int memory_file_create(void)
{
    enum { CLOSE_ON_EXEC = 1 }; /* MFD_CLOEXEC */
    return (int)syscall(SYS_memfd_create, "trit", CLOSE_ON_EXEC);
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

int nameless_create(const char *folder, mode_t mode)
{
#ifdef __ANDROID__ /* an app may not make links, so the file could never get its name */
    (void)folder, (void)mode;
    return -1;
#else
    const int fd = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (fd < 0 || !access(path_of(fd).text, F_OK))
        return fd;
    close(fd);
    return -1;
#endif
}

int nameless_link(int fd, const char *path)
{
    return cause_of(linkat(AT_FDCWD, path_of(fd).text, AT_FDCWD, path, AT_SYMLINK_FOLLOW));
}
