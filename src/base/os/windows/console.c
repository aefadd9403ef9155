/* The console. Its settings outlive the process, so a global keeps what they were. */
#include <io.h>

#include "base/os/windows/win32.h"

enum { LINE_UNITS = 16 << 10, BYTES_PER_UNIT = 3, CTRL_D = 0x04, CTRL_Z = 0x1a };

static struct {
    UINT code_page; /* This is 0 if there is no console. */
    HANDLE streams[3];
    DWORD modes[3];
} before;

bool is_console(HANDLE handle)
{
    DWORD mode;
    return GetFileType(handle) == FILE_TYPE_CHAR && GetConsoleMode(handle, &mode);
}

/* Output and errors may be one screen, so every mode is read before any is changed. */
void console_prepare(void)
{
    for (int fd = OS_STDIN; fd <= OS_STDERR; fd++)
        if (GetConsoleMode(handle_of(fd), &before.modes[fd]))
            before.streams[fd] = handle_of(fd);
    if (!before.streams[OS_STDOUT] && !before.streams[OS_STDERR])
        return;
    before.code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    for (int fd = OS_STDOUT; fd <= OS_STDERR; fd++)
        if (before.streams[fd])
            SetConsoleMode(before.streams[fd], (before.modes[fd] & ~DISABLE_NEWLINE_AUTO_RETURN) |
                                                   ENABLE_PROCESSED_OUTPUT |
                                                   ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void console_restore(void)
{
    if (!before.code_page)
        return;
    SetConsoleOutputCP(before.code_page);
    for (int fd = OS_STDIN; fd <= OS_STDERR; fd++)
        if (before.streams[fd])
            SetConsoleMode(before.streams[fd], before.modes[fd]);
}

/* Reading */

/* The console edits the line and keeps a history, whatever mode another program has left it in. */
static int read_units(HANDLE console, wchar_t *line, DWORD room, DWORD *count)
{
    DWORD mode = 0;
    GetConsoleMode(console, &mode);
    SetConsoleMode(console, (mode & ~ENABLE_VIRTUAL_TERMINAL_INPUT) | ENABLE_LINE_INPUT |
                                ENABLE_ECHO_INPUT | ENABLE_PROCESSED_INPUT);
    SetLastError(ERROR_SUCCESS);
    CONSOLE_READCONSOLE_CONTROL control = {.nLength = sizeof control,
                                           .dwCtrlWakeupMask = 1 << CTRL_D};
    const BOOL done = ReadConsoleW(console, line, room, count, &control);
    const int cause = GetLastError() == ERROR_OPERATION_ABORTED ? EINTR : cause_of(done);
    SetConsoleMode(console, mode);
    return cause;
}

/* Ctrl-D hands over what has been typed, as on POSIX, so on an empty line it ends the input. So
 * does a line that starts with Ctrl-Z. */
int console_read(HANDLE console, char *out, size_t size, size_t *got)
{
    wchar_t line[LINE_UNITS];
    DWORD count = 0;
    *got = 0;
    if (size < BYTES_PER_UNIT)
        return EINVAL;
    const int cause =
        read_units(console, line, (DWORD)min_size(size / BYTES_PER_UNIT, LINE_UNITS), &count);
    count -= count && line[count - 1] == CTRL_D;
    if (cause || !count || line[0] == CTRL_Z)
        return cause;
    if (count >= 2 && line[count - 2] == L'\r' && line[count - 1] == L'\n')
        line[--count - 1] = L'\n';
    *got = (size_t)WideCharToMultiByte(CP_UTF8, 0, line, (int)count, out,
                                       (int)min_size(size, INT_MAX), NULL, NULL);
    return 0;
}

/* The queue also has events for the mouse, the focus and keys that come up. */
bool console_has_keys(HANDLE console)
{
    INPUT_RECORD events[64];
    DWORD count = 0;
    PeekConsoleInputW(console, events, COUNT_OF(events), &count);
    for (DWORD i = 0; i < count; i++) {
        const KEY_EVENT_RECORD *key = &events[i].Event.KeyEvent;
        if (events[i].EventType == KEY_EVENT && key->bKeyDown && key->uChar.UnicodeChar)
            return true;
    }
    return false;
}

/* Streams */

static HANDLE handle_of_stream(FILE *stream)
{
    const int fd = _fileno(stream);
    return fd < 0 ? NULL : LongToHandle((long)_get_osfhandle(fd));
}

/* isatty() would also say so of the null device. */
bool os_is_terminal(FILE *stream)
{
    return is_console(handle_of_stream(stream));
}

size_t os_terminal_columns(FILE *stream)
{
    CONSOLE_SCREEN_BUFFER_INFO screen;
    if (!GetConsoleScreenBufferInfo(handle_of_stream(stream), &screen))
        return 0;
    return (size_t)screen.srWindow.Right + 1 - (size_t)screen.srWindow.Left;
}

void os_stream_lock(FILE *stream)
{
    _lock_file(stream);
}

/* The C library may buffer standard error when that is not a console. */
void os_stream_unlock(FILE *stream)
{
    if (stream == stderr)
        fflush(stream);
    _unlock_file(stream);
}
