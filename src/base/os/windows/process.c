/* Starting and ending child processes. Each is in a job, so that what it starts can end with it. */
#include <math.h>

#include "base/os/windows/win32.h"

/* An ending that would be a signal on POSIX gets the status that a shell gives there. */
enum { INTERRUPTED = 128 + 2, ABORTED = 128 + 6, KILLED = 128 + 9, CRASHED = 128 + 11 };

/* Starting */

/* A child inherits these three handles and no others, whatever other threads are starting. */
struct inheritance {
    HANDLE streams[3];
    LPPROC_THREAD_ATTRIBUTE_LIST attributes;
};

static int copy_stream(HANDLE *out, int fd)
{
    HANDLE self = GetCurrentProcess(), given = handle_of(fd);
    if (given && given != INVALID_HANDLE_VALUE)
        return cause_of(DuplicateHandle(self, given, self, out, 0, TRUE, DUPLICATE_SAME_ACCESS));
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE null_device;
    const int cause = open_handle(
        &null_device, "NUL",
        (struct opening){.access = GENERIC_READ | GENERIC_WRITE, .security = &inherited});
    *out = cause ? NULL : null_device;
    return cause;
}

static int inheritance_open(struct inheritance *h, const int *streams)
{
    int cause = 0;
    for (int fd = OS_STDIN; !cause && fd <= OS_STDERR; fd++)
        cause = copy_stream(&h->streams[fd], streams ? streams[fd] : fd);
    if (cause)
        return cause;
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    void *list = malloc(size);
    if (!list || !InitializeProcThreadAttributeList(list, 1, 0, &size)) {
        free(list);
        return ENOMEM;
    }
    h->attributes = list;
    return cause_of(UpdateProcThreadAttribute(list, 0, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
                                              h->streams, sizeof h->streams, NULL, NULL));
}

static void inheritance_close(struct inheritance *h)
{
    if (h->attributes)
        DeleteProcThreadAttributeList(h->attributes);
    free(h->attributes);
    for (size_t i = 0; i < COUNT_OF(h->streams); i++)
        if (h->streams[i])
            CloseHandle(h->streams[i]);
}

/* The job's last handle closes when this process ends, even if it is killed. */
static BOOL end_with_this_process(HANDLE job, bool wanted)
{
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {
        .BasicLimitInformation.LimitFlags =
            JOB_OBJECT_LIMIT_BREAKAWAY_OK | (wanted ? JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE : 0)};
    return SetInformationJobObject(job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
}

/* The child was created suspended, so that it starts nothing before it is in the job. */
static int run_in_job(struct os_process *out, const PROCESS_INFORMATION *child, bool detached)
{
    HANDLE job = CreateJobObjectW(NULL, NULL);
    const int cause = cause_of(job && end_with_this_process(job, !detached) &&
                               AssignProcessToJobObject(job, child->hProcess) &&
                               ResumeThread(child->hThread) != (DWORD)-1);
    CloseHandle(child->hThread);
    if (!cause) {
        *out = (struct os_process){.id = descriptor_of(child->hProcess), .job = job};
        return 0;
    }
    TerminateProcess(child->hProcess, KILLED);
    CloseHandle(child->hProcess);
    if (job)
        CloseHandle(job);
    return cause;
}

int os_spawn(struct os_process *out, const struct os_command *command)
{
    *out = (struct os_process){0};
    wchar_t *program = NULL, *line = NULL, *environment = NULL;
    struct inheritance h = {0};
    int cause = os_access(command->words[0], 0);
    if (!cause)
        cause = command_line_make(&program, &line, command->words);
    if (!cause)
        cause = environment_make(&environment, command->environment);
    if (!cause)
        cause = inheritance_open(&h, command->streams);
    STARTUPINFOEXW start = {
        {.cb = sizeof start,
         .dwFlags = STARTF_USESTDHANDLES,
         .hStdInput = h.streams[OS_STDIN],
         .hStdOutput = h.streams[OS_STDOUT],
         .hStdError = h.streams[OS_STDERR]},
        h.attributes,
    };
    const DWORD flags = CREATE_SUSPENDED | CREATE_UNICODE_ENVIRONMENT |
                        EXTENDED_STARTUPINFO_PRESENT |
                        (command->detached ? CREATE_NEW_PROCESS_GROUP : 0);
    PROCESS_INFORMATION child;
    if (!cause)
        cause = cause_of(CreateProcessW(program, line, NULL, NULL, TRUE, flags, environment, NULL,
                                        &start.StartupInfo, &child));
    if (!cause)
        cause = run_in_job(out, &child, command->detached);
    inheritance_close(&h);
    free(environment);
    free(line);
    free(program);
    return cause;
}

/* Ending */

/* A process that the system ends has the code of the exception for its own. */
static struct os_process ending_of(DWORD code)
{
    if (code == STATUS_CONTROL_C_EXIT)
        return (struct os_process){.status = INTERRUPTED, .signal = "Interrupt"};
    if (code == STATUS_STACK_BUFFER_OVERRUN) /* This is how abort() ends a process. */
        return (struct os_process){.status = ABORTED, .signal = "Aborted"};
    if (code >> 28 == 0xc)
        return (struct os_process){.status = CRASHED, .signal = "Crashed"};
    return (struct os_process){.status = (int)code};
}

/* What a child leaves running when it ends by itself, such as a browser, is the user's to end. */
bool os_wait(struct os_process *p, double seconds)
{
    if (!p->id)
        return true;
    HANDLE process = handle_of((int)p->id);
    if (WaitForSingleObject(process, milliseconds_of(seconds)) == WAIT_TIMEOUT)
        return false;
    DWORD code = EXIT_FAILURE;
    GetExitCodeProcess(process, &code);
    end_with_this_process(p->job, false);
    CloseHandle(p->job);
    CloseHandle(process);
    *p = ending_of(code);
    return true;
}

void os_stop(struct os_process *p, double seconds)
{
    if (os_wait(p, seconds))
        return;
    TerminateJobObject(p->job, KILLED);
    if (!os_wait(p, DYING_SECONDS)) {
        CloseHandle(p->job);
        os_close((int)p->id);
    }
    *p = (struct os_process){.status = KILLED, .signal = "Killed"};
}

bool os_ran_out_of_time(const struct os_process *p)
{
    (void)p;
    return false;
}

/* Finding a program */

/* PATHEXT also lists scripts, which only the shell can open. */
static bool can_be_started(struct span extension)
{
    static const char *const kinds[] = {".com", ".exe", ".bat", ".cmd"};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (extension.size == strlen(kinds[i]) &&
            !_strnicmp(extension.data, kinds[i], extension.size))
            return true;
    return false;
}

/* Takes the next item of a list with semicolons, which an item in quotes may hold. */
static bool next_item(const char **list, struct span *item)
{
    const char *start = *list + strspn(*list, ";");
    const bool quoted = *start == '"';
    *item = (struct span){start + quoted, strcspn(start + quoted, quoted ? "\"" : ";")};
    *list = item->data + item->size + strcspn(item->data + item->size, ";");
    return *start;
}

/* The bare name is never tried: npm puts a script for Unix shells there. */
static bool find_in_folder(struct bytes *path, struct span folder, const char *name)
{
    const char *extensions = os_getenv("PATHEXT");
    extensions = extensions && *extensions ? extensions : ".COM;.EXE;.BAT;.CMD";
    for (struct span extension; next_item(&extensions, &extension);) {
        struct os_info info;
        bytes_set(path, folder);
        bytes_printf(path, "/%s%.*s", name, (int)extension.size, extension.data);
        if (can_be_started(extension) && !path->failed && !os_path_info(path->data, &info) &&
            info.kind == OS_FILE)
            return true;
    }
    return false;
}

/* Unlike the shell, this does not search the current folder unasked. */
int os_find_program(char **out, const char *name)
{
    const char *folders = os_getenv("PATH");
    struct bytes path = {0};
    for (struct span folder; folders && !path.failed && next_item(&folders, &folder);) {
        if (!folder.size || !find_in_folder(&path, folder, name))
            continue;
        for (char *backslash = path.data; (backslash = strchr(backslash, '\\'));)
            *backslash = '/';
        *out = path.data;
        return 0;
    }
    const int cause = path.failed ? ENOMEM : ENOENT;
    bytes_free(&path);
    *out = NULL;
    return cause;
}
