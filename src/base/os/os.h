/* The operating system. No other folder includes a system header or makes a system call.
 *
 * posix/ implements what Linux and macOS share, linux/ and darwin/ the rest of those, and windows/
 * all of Windows. Paths, arguments and variables are UTF-8. Every system takes '/' between the
 * parts of a path, and the paths that come from here have no other separator. Files and pipes are
 * binary. They are named by descriptors, which are not those of the C library, and which children
 * do not inherit. A call that a signal interrupts is made again.
 *
 * A function that returns `int` and takes no `err` returns a cause: 0, or a number of <errno.h>.
 * The caller may compare it with ENOENT and its like, and os_fail() turns it into an error. */
#ifndef TRIT_BASE_OS_OS_H
#define TRIT_BASE_OS_OS_H

#include <errno.h>
#include <stdio.h>
#include <time.h>

#include "base/bytes.h"
#include "base/error.h"

/* Errors */

static inline enum trit_status os_status(int cause)
{
    return cause == ENOENT ? TRIT_E_NOT_FOUND : cause == ENOMEM ? TRIT_E_NOMEM : TRIT_E_IO;
}

/* Works as fail() does. The message is "SUBJECT: the cause in words", from the subject's format. */
#define os_fail(err, cause, ...) (os_error_set((err), (cause), __VA_ARGS__), os_status(cause))

void os_error_set(struct trit_error *err, int cause, const char *format, ...) PRINTF_LIKE(3, 4);
const char *os_cause_text(int cause);
/* Tells whether the cause is a full disk, a quota or a limit on the size of files. */
bool os_out_of_room(int cause);

/* Open files */

enum { OS_NO_FILE = -1, OS_STDIN, OS_STDOUT, OS_STDERR };

enum os_flag {
    OS_READ = 1 << 0,
    OS_WRITE = 1 << 1,
    OS_APPEND = 1 << 2,     /* Every write goes to the end. This implies OS_WRITE. */
    OS_CREATE = 1 << 3,     /* A missing file is made. */
    OS_NEW = 1 << 4,        /* The file is made, and EEXIST says that the name is taken. */
    OS_PRIVATE = 1 << 5,    /* Only this user may open what is made. */
    OS_NO_WAIT = 1 << 6,    /* Neither a named pipe nor another holder of a lock is waited for. */
    OS_DURABLE = 1 << 7,    /* A draft reaches the disk before it gets its name. */
    OS_SAME_MODE = 1 << 8,  /* A draft takes the permissions of the file that it replaces. */
    OS_SWEEP = 1 << 9,      /* A draft begins with os_sweep_drafts() on its folder. */
    OS_LOCK_FILE = 1 << 10, /* The file is only a lock, which programs in Python also take. */
};

/* Sets *fd to OS_NO_FILE on failure. */
int os_open(int *fd, const char *path, unsigned flags);
/* Opens an empty file that vanishes when it is closed. No folder need be writable, where the system
 * can keep it in memory. */
int os_open_scratch(int *fd);
/* Opens a stream for writing on a copy of `fd`. The caller closes it with fclose(). */
int os_open_stream(FILE **out, int fd);
int os_pipe(int *reader, int *writer);
/* OS_NO_FILE is ignored. */
void os_close(int fd);

/* Both read up to `size` bytes, and set *got to 0 at the end. Threads may share os_read_at(),
 * after which the place where os_read() would go on is unknown. On a Windows console os_read()
 * gives a line that the user has edited, or EINTR after Ctrl-C. */
int os_read(int fd, void *out, size_t size, size_t *got);
int os_read_at(int fd, uint64_t offset, void *out, size_t size, size_t *got);
/* Waits up to `seconds` until a read from a pipe or a terminal would not block. */
bool os_readable(int fd, double seconds);
/* Writes all the bytes. After a failure, some of them may have been written. */
int os_write(int fd, const void *data, size_t size);
int os_truncate(int fd, uint64_t size);
int os_sync(int fd);
/* Locks the file against other descriptors until `fd` is closed. With OS_NO_WAIT, EWOULDBLOCK says
 * that another has the lock. Others can still read the file, unless OS_LOCK_FILE is given. */
int os_lock(int fd, unsigned flags);

/* What is known of a file */

enum os_kind { OS_MISSING, OS_FILE, OS_FOLDER, OS_LINK, OS_OTHER };

struct os_info {
    enum os_kind kind;
    uint64_t size;
    uint64_t device, node;             /* Together they identify the file, whatever its name. */
    struct timespec modified, changed; /* The second also follows renaming, and cannot be set. */
    bool mine;                         /* This user owns it. */
    bool deleted;                      /* It is open, but no longer has a name. */
};

/* Each zeroes *out on failure. Only os_link_info() describes a link, and not what it leads to. */
int os_file_info(int fd, struct os_info *out);
int os_path_info(const char *path, struct os_info *out);
int os_link_info(const char *path, struct os_info *out);

/* Brings the size and the times of os_file_info() up to date, which may cost less than all of it.
 */
int os_file_refresh(int fd, struct os_info *info);

static inline bool os_same_file(const struct os_info *a, const struct os_info *b)
{
    return a->kind != OS_MISSING && a->kind == b->kind && a->device == b->device &&
           a->node == b->node;
}

/* Succeeds if this user may use the path as OS_READ and OS_WRITE say; with neither, if it exists.
 */
int os_access(const char *path, unsigned flags);
/* Returns what this user may still write to the path's disk, or UINT64_MAX if that is not known. */
uint64_t os_free_space(const char *path);
/* Returns the size of that disk, or UINT64_MAX likewise. */
uint64_t os_disk_size(const char *path);

/* Names and folders */

/* These are the characters that may stand between the parts of a path that a user gives. */
#ifdef _WIN32
#define OS_SEPARATORS "/\\"
#else
#define OS_SEPARATORS "/"
#endif

/* Counts the characters by which a path does not start in the current folder: those of "/", or on
 * Windows also of "C:" or "C:/". */
size_t os_root_size(const char *path);
/* Gives the absolute path without links, for the caller to free. */
int os_real_path(char **out, const char *path);
int os_set_modified(const char *path, struct timespec when);
/* Takes away what permissions others have on a file or a folder. */
int os_make_private(const char *path);
/* Replaces `to` in one step. */
int os_rename(const char *from, const char *to);
/* Removes a file or a link. */
int os_remove(const char *path);
/* Makes a symbolic link. ENOTSUP says that the file system has none, or that this user may not
 * make them. */
int os_make_link(const char *path, const char *target);
/* Makes `path` lead to `target`, which is absolute and exists. Without symbolic links, Windows
 * takes a junction for a folder, and for a file a hard link, or a copy if it is on another disk. */
int os_make_alias(const char *path, const char *target);
/* Leaves `out` empty unless the path is a link whose target fits. */
void os_read_link(const char *path, char *out, size_t size);

struct os_names {
    char **items;
    size_t count;
};

/* Lists a folder in the order of strcmp(), without "." and "..". *out is empty on failure. */
int os_list_folder(struct os_names *out, const char *path);
void os_names_free(struct os_names *names);
/* Makes the missing folders of a path, up to its last slash. OS_PRIVATE is the only flag. */
int os_make_parents(const char *path, unsigned flags);
/* Makes a private folder, replacing the XXXXXX at the end of `pattern` to get an unused name. */
int os_make_unique_folder(char *pattern);
/* Removes a folder only if it is empty. */
int os_remove_folder(const char *path);
/* Removes what it can of a folder and all within it, without following links or entering mounts. */
void os_remove_tree(const char *path);

/* Drafts: files that appear whole or not at all */

/* A draft is written beside its target, and then put in the target's place in one step. */
struct os_draft {
    FILE *stream;
    char *target;
    struct bytes temporary;
    bool named; /* The draft is at `temporary`. Otherwise it has no name, and a kill leaves nothing.
                 */
    unsigned flags;
};

/* The flags are OS_NEW and those after it, but for OS_NO_WAIT. A link at `path` is replaced, not
 * followed. On failure there is nothing to discard, though doing so is harmless. */
int os_draft_open(struct os_draft *d, const char *path, unsigned flags);
/* Writes at once. The caller uses either this or the stream, not both. */
int os_draft_write(struct os_draft *d, const void *data, size_t size);
/* Either call ends the draft. A commit that fails leaves the target as it was. */
int os_draft_commit(struct os_draft *d);
void os_draft_discard(struct os_draft *d);
/* Writes `count` parts through a draft. */
int os_write_file(const char *path, const struct span *parts, size_t count, unsigned flags);
/* Removes the drafts that killed processes have left in a folder. */
void os_sweep_drafts(const char *folder);

/* Memory */

size_t os_page_size(void);
/* Returns zeroed pages that take physical memory only as they are touched, on huge pages where they
 * are enough for one; or NULL. `size` is a multiple of the page size. */
void *os_pages_map(size_t size);
void os_pages_unmap(void *pages, size_t size);
/* Returns a block of the heap, or NULL. Only os_aligned_free() can free it. */
void *os_aligned_alloc(size_t alignment, size_t size);
void os_aligned_free(void *block);
/* Returns to the system what malloc() keeps of freed memory. */
void os_trim_memory(void);
/* Has malloc() keep little of what is freed from now on, for a program with a limit on its memory.
 * The library never calls this. */
void os_keep_heap_small(void);

/* These count bytes. Free memory could be taken now without swapping, and is infinite if unknown.
 */
double os_physical_memory(void);
double os_free_memory(void);
uint64_t os_peak_memory(void);

/* What a container allows this process. Each member is infinite if there is no limit. */
struct os_quota {
    double cpus, memory;
    double memory_left; /* Pages of files count as free, since they can be had back. */
};

struct os_quota os_quota(void);

/* Processors */

enum cpu_feature {
    CPU_AVX2 = 1 << 0,     /* with FMA and F16C */
    CPU_AVX_VNNI = 1 << 1, /* the 256-bit form */
    CPU_AVX512 = 1 << 2,   /* F, BW, DQ, VL and VNNI */
    CPU_NEON = 1 << 3,
    CPU_DOTPROD = 1 << 4,
    CPU_I8MM = 1 << 5,
};

/* Returns the vector instructions that both the CPU and the system offer. */
unsigned cpu_features(void);
size_t os_online_cpus(void);
/* These count the CPUs in the affinity mask, and the fast physical cores among them; 0 if unknown.
 */
size_t os_allowed_cpus(void);
size_t os_fast_cores(void);
/* Returns the seconds that all processors have spent on work, or -1 if the system does not tell. */
double os_work_seconds(void);
/* Returns the load average of the last minute. */
double os_load(void);
/* False means that there is certainly no GPU. Asking CUDA or Vulkan loads their slow drivers. */
bool os_may_have_gpu(void);

/* Clocks. The time of day is ISO C's timespec_get(). */

/* Counts from an arbitrary moment, and never goes back. */
double clock_seconds(void);
/* A signal may cut the sleep short. */
void os_sleep(double seconds);
/* Breaks a time down in the user's zone, or in UTC. */
bool clock_calendar(struct tm *out, time_t when, bool utc);

/* Threads */

struct thread {
    uintptr_t id; /* This is 0 for no thread. */
    void *handle; /* Windows joins a thread by this. */
};

/* The thread takes no signals, and its stack is as large on every system. */
int thread_start(struct thread *thread, void *(*run)(void *), void *arg);
void thread_join(struct thread thread);
struct thread thread_self(void);
/* Tells whether the caller is `thread`, for assertions of ownership. */
bool thread_is_self(struct thread thread);
void thread_yield(void);

/* A monitor is a mutex with its condition variable. It must not move once it has been used. */
struct monitor {
    uint64_t storage[16];
};

#define MONITOR_INIT monitor_initial()

struct monitor monitor_initial(void);
void monitor_destroy(struct monitor *m);
void monitor_enter(struct monitor *m);
void monitor_leave(struct monitor *m);
/* Wakes every waiter. */
void monitor_notify(struct monitor *m);
/* `seconds` may be INFINITY. The wait may end early, so the caller checks its condition again. */
void monitor_wait(struct monitor *m, double seconds);

/* Child processes */

struct os_command {
    const char *const *words; /* The program's path and its arguments end with NULL. */
    /* Changes to this process's environment end with NULL: "NAME=value" sets, and "NAME" removes. A
     * later change overrides an earlier one. The list may be NULL. */
    const char *const *environment;
    /* Three descriptors become the child's input, output and errors; OS_NO_FILE is the null device,
     * and a standard one may stand only in its own place. NULL passes on this process's own. */
    const int *streams;
    bool detached; /* The terminal's Ctrl-C does not reach the child. */
};

struct os_process {
    intptr_t id;        /* This is 0 before the start, and once a wait has seen the end. */
    int status;         /* The exit status is as a shell gives it: 128 + N after signal N. */
    const char *signal; /* This describes the signal that ended the process, or is NULL. */
    void *job;          /* On Windows, this holds the process and all that it starts. */
};

/* The child starts without the signals that this process holds or ignores. On Windows it ends with
 * this process unless it is detached, and it may be a batch file. No argument of one can hold a
 * line break or a percent sign, and EILSEQ says so. */
int os_spawn(struct os_process *out, const struct os_command *command);
/* Waits up to `seconds`, which may be 0 or INFINITY, and tells whether the process has ended. */
bool os_wait(struct os_process *p, double seconds);
/* Waits to the end, passing on the requests to stop that the terminal did not also send to the
 * child. The caller has called os_hold_stops(). */
void os_wait_in_foreground(struct os_process *p);
/* Gives the process `seconds` to end by itself, then kills it, and waits a few seconds for it. */
void os_stop(struct os_process *p, double seconds);
/* Searches PATH, with PATHEXT on Windows, and gives the program's path for the caller to free. */
int os_find_program(char **out, const char *name);
/* Returns a path to read or start the running program by, for the caller to free; or NULL. */
char *os_program(void);

/* Runs `script` in the system's Python inside bubblewrap, which only Linux has, with `input` as its
 * standard input. *output is a pipe from its standard output and error. Killing the process kills
 * everything inside. */
int os_spawn_sandbox(struct os_process *out, int *output, const char *script, struct span input,
                     struct trit_error *err);
/* Tells whether the code in a sandbox was ended for using up its processor time. */
bool os_ran_out_of_time(const struct os_process *p);

/* The whole process. These are for programs: the library never calls them. */

/* main() calls this first. It fills closed standard streams, readies sockets, and makes a write to
 * a closed pipe or past a limit fail as any other does. It takes main()'s arguments and returns
 * them in UTF-8, or NULL if memory ran out. */
char **os_start_program(char **arguments);
/* From now on Ctrl-C only sets a flag, which the other two read and clear. */
void os_catch_interrupts(void);
bool os_interrupted(void);
void os_clear_interrupt(void);
/* While they are held, requests to stop (Ctrl-C, a hang-up, a termination) stay pending. */
void os_hold_stops(void);
bool os_stop_pending(void);
void os_release_stops(void);
enum { OS_MAX_STOP_SIGNALS = 3 };

/* Lists the signals by which a server is asked to stop, for an event loop, and returns their
 * number. A hang-up is not among them if it is ignored, as under nohup. */
size_t os_stop_signals(int out[OS_MAX_STOP_SIGNALS]);
/* Asks this process to stop, as a service manager would. Any thread may call it. */
void os_request_stop(void);
/* Names the one file to remove if a request to stop ends the program, or none with NULL. */
void os_remove_on_stop(const char *path);

/* The terminal */

bool os_is_terminal(FILE *stream);
/* Returns 0 if the width is not known. */
size_t os_terminal_columns(FILE *stream);
/* These keep other threads' output out of a message that takes several writes. */
void os_stream_lock(FILE *stream);
void os_stream_unlock(FILE *stream);

/* The environment */

/* Returns NULL if the variable is not set. */
const char *os_getenv(const char *name);

enum os_folder { OS_HOME, OS_STATE, OS_CACHE, OS_CONFIG, OS_TEMPORARY };

/* Appends the user's folder of that kind, or returns false if there is none. */
bool os_user_folder(struct bytes *out, enum os_folder kind);

/* Shared libraries */

/* Both return NULL if there is no such thing. Windows looks only in System32, where drivers put
 * their libraries, and where a download cannot. */
void *os_library_open(const char *name);
void *os_library_find(void *library, const char *symbol);
/* NULL is ignored. */
void os_library_close(void *library);

/* Hashes, random bytes and certificates */

enum os_hash_kind { OS_SHA256, OS_SHA1 };

/* Returns NULL on failure. */
struct os_hash *os_hash_start(enum os_hash_kind kind);
bool os_hash_add(struct os_hash *hash, const void *data, size_t size);
/* Writes 32 or 20 bytes, unless `out` is NULL, and frees the hash. It fails for a NULL hash. */
bool os_hash_finish(struct os_hash *hash, uint8_t *out);

/* Gives up to 256 bytes that cannot be guessed. */
int os_random(void *out, size_t size, struct trit_error *err);
/* Returns the file of the system's root certificates, or NULL if it keeps none in a file. */
const char *os_root_certificates(void);

/* Sockets, for what libevent leaves out. A socket is not a descriptor on every system. */

/* Returns the cause of this thread's last failure on a socket, such as one inside libevent. */
int os_socket_cause(void);
int os_socket_duplicate(intptr_t *out, intptr_t socket);
void os_socket_close(intptr_t socket);
/* Has small writes sent at once. */
void os_socket_no_delay(intptr_t socket);
/* Both move what they can without waiting. A receive sets *moved to 0 at the end of the stream. */
int os_socket_send(intptr_t socket, const void *data, size_t size, size_t *moved);
int os_socket_receive(intptr_t socket, void *out, size_t size, size_t *moved);

struct os_address {
    char host[64]; /* The host is numeric, and has no brackets. */
    unsigned port;
};

/* Gives the address that the socket is bound to. */
int os_socket_address(struct os_address *out, intptr_t socket);

#endif
