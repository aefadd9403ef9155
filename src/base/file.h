/* Reading files. Errors name the path. */
#ifndef TRIT_BASE_FILE_H
#define TRIT_BASE_FILE_H

#include <jansson.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/os/os.h"

/* A regular file, open for reading. A zeroed one is closed. */
struct file {
    char *path;
    int fd;
    uint64_t size;
    struct os_info opened; /* This describes the file as it was when it was opened. */
    bool watched;
    uint64_t sample; /* If it is watched, this is a hash of a few parts of it as they were then. */
};

int file_open(struct file *file, const char *path, struct trit_error *err);
void file_close(struct file *file);
/* Prepares file_check_unchanged() for a rewrite that keeps the size and puts the date back, as
 * `cp -p` may. Only the time of the last change shows such a rewrite, but renaming and chmod move
 * that time too, so a sample of the bytes decides. */
int file_watch(struct file *file, struct trit_error *err);
/* Fails if the file has been written to since it was opened. A caller that has read from it asks
 * afterwards. Renaming or deleting the file does no harm. */
int file_check_unchanged(const struct file *file, struct trit_error *err);
/* Fails unless the two are one file, and it has not been written to between their openings. */
int file_check_same(const struct file *first, const struct file *again, struct trit_error *err);
/* Reads exactly `size` bytes. Threads may share a file. */
int file_read_at(const struct file *file, uint64_t offset, void *out, size_t size,
                 struct trit_error *err);

/* Appends the rest of a descriptor, which may be a pipe, to `out`; more than `limit` bytes are
 * refused. `name` is for errors. */
int file_read_stream(int fd, const char *name, size_t limit, struct bytes *out,
                     struct trit_error *err);
/* Does the same for text. A byte order mark is dropped, and one of UTF-16 has the text converted.
 */
int file_read_text_stream(int fd, const char *name, size_t limit, struct bytes *out,
                          struct trit_error *err);
/* Does the same for a file of bytes, which may be a pipe. TRIT_E_NOT_FOUND if there is none. */
int file_read(const char *path, size_t limit, struct bytes *out, struct trit_error *err);
/* Does the same for a text file. TRIT_E_NOT_FOUND if there is none. */
int file_read_text(const char *path, size_t limit, struct bytes *out, struct trit_error *err);
/* Parses a file that must hold a JSON object. TRIT_E_NOT_FOUND if there is none. */
int file_read_json(const char *path, json_t **out, struct trit_error *err);

/* "folder/name", for the caller to free; NULL if memory ran out. */
char *path_join(const char *folder, const char *name);
/* Returns what follows the last separator, or else the drive. */
const char *path_base_name(const char *path);
/* Returns `name` if it is absolute, and otherwise works as path_join() does. */
char *path_resolve(const char *folder, const char *name);
bool path_is_absolute(const char *path);
bool path_is_separator(char c);
bool path_is_folder(const char *path);
/* Whether both exist and, through any links, are one file. */
bool path_same_file(const char *a, const char *b);

#endif
