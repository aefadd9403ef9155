/* Starts the system's Python inside bubblewrap. */
#include "base/os/common.h"

#if HAS_SANDBOX

#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#ifdef __x86_64__
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif

enum { FILTER_FD = 3, X32_CALLS = 0x40000000 };

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 0, 1)
#define UNLESS(test, value) BPF_JUMP(BPF_JMP | (test) | BPF_K, value, 1, 0)
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE(number) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (number))
#define FORBID(call) IF(BPF_JEQ, call), REFUSE(EPERM)

/* The limit on memory is one process's, so there may be no other, and no memory outside it. Threads
 * are allowed. RLIMIT_NPROC would not do, since it does not bind root. */
static const struct sock_filter filter[] = {
    LOAD(arch),
    UNLESS(BPF_JEQ, NATIVE_ARCH),
    REFUSE(ENOSYS),
    LOAD(nr),
    IF(BPF_JGE, X32_CALLS),
    REFUSE(ENOSYS),
    IF(BPF_JEQ, SYS_clone3), /* its flags are out of reach; the C library falls back on clone */
    REFUSE(ENOSYS),
#ifdef SYS_fork
    FORBID(SYS_fork),
    FORBID(SYS_vfork),
#endif
    FORBID(SYS_unshare),
    FORBID(SYS_memfd_create),
    FORBID(SYS_shmget),
    FORBID(SYS_msgget),
    FORBID(SYS_socket), /* not every kind of socket stays within its namespace */
    FORBID(SYS_io_uring_setup),
    FORBID(SYS_keyctl), /* the user's key rings belong to no namespace */
    FORBID(SYS_add_key),
    FORBID(SYS_request_key),
    UNLESS(BPF_JEQ, SYS_clone),
    ALLOW,
    LOAD(args[0]),
    IF(BPF_JSET, CLONE_THREAD),
    ALLOW,
    REFUSE(EPERM),
};

/* A descriptor above those that the child sets up, from which `data` can be read; or -1. */
static int readable(const void *data, size_t size)
{
    int fd = memfd_create("trit-eval", MFD_CLOEXEC);
    bool written = fd >= 0 && pwrite(fd, data, size, 0) == (ssize_t)size;
    int high = written ? fcntl(fd, F_DUPFD_CLOEXEC, FILTER_FD + 1) : -1;
    if (fd >= 0)
        close(fd);
    return high;
}

/* An open connection would be a way out. */
static void close_from(int first)
{
#ifdef SYS_close_range
    if (!syscall(SYS_close_range, first, ~0U, 0))
        return;
#endif
    for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
        close((int)fd);
}

/* A session of its own keeps Ctrl-C from looking like a failure of the code. */
_Noreturn static void become_sandbox_process(const char *script, int input, int output, int rules)
{
    /* clang-format off */
    const char *const words[] = {
        "bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
        "--seccomp", "3",
        "--ro-bind", "/usr", "/usr",
        "--ro-bind-try", "/lib", "/lib",
        "--ro-bind-try", "/lib64", "/lib64",
        "--ro-bind-try", "/etc/alternatives", "/etc/alternatives",
        "--ro-bind-try", "/etc/ld.so.cache", "/etc/ld.so.cache",
        "--dev", "/dev",
        "--size", "67108864", "--tmpfs", "/tmp",
        "--remount-ro", "/dev", "--remount-ro", "/",
        "--chdir", "/tmp",
        "--clearenv",
        "--setenv", "PATH", "/usr/bin:/usr/local/bin",
        "--setenv", "HOME", "/tmp",
        "--setenv", "PYTHONHASHSEED", "0",
        "--setenv", "OPENBLAS_NUM_THREADS", "1",
        "python3", "-X", "utf8", "-c", script, NULL,
    };
    /* clang-format on */
    if (setsid() >= 0 && dup2(output, STDOUT_FILENO) >= 0 && dup2(output, STDERR_FILENO) >= 0 &&
        dup2(input, STDIN_FILENO) >= 0 && dup2(rules, FILTER_FD) >= 0) {
        close_from(FILTER_FD + 1);
        execvp(words[0], (char *const *)words);
    }
    static const char complaint[] = "bwrap is not installed; install bubblewrap\n";
    _exit(write(STDERR_FILENO, complaint, sizeof complaint - 1) < 0 ? 126 : 127);
}

int os_spawn_sandbox(struct os_process *out, int *output, const char *script, struct span input,
                     struct trit_error *err)
{
    int ends[2] = {-1, -1};
    int job = readable(input.data, input.size), rules = readable(filter, sizeof filter);
    pid_t pid = job < 0 || rules < 0 || pipe2(ends, O_CLOEXEC) ? -1 : fork();
    if (pid == 0)
        become_sandbox_process(script, job, ends[1], rules);
    int rc = pid < 0 ? fail(err, TRIT_E_IO, "cannot start a process: %s", strerror(errno)) : 0;
    const int unused[] = {job, rules, ends[1], rc ? ends[0] : -1};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        if (unused[i] >= 0)
            close(unused[i]);
    *out = (struct os_process){.id = rc ? 0 : pid};
    *output = rc ? OS_NO_FILE : ends[0];
    return rc;
}

#endif
