/* Reading a file that a person wrote: configuration, passwords, certificates. */
#ifndef BASE_FILE_H
#define BASE_FILE_H

#include "base/arena.h"
#include "weir/port.h"

/* Reads all of it into the arena, followed by a NUL, and drops any UTF-8 byte-order mark. That of
 * UTF-16 is refused. The fault names the file. */
weir_status file_read_all(weir_files *, const char *path, struct arena *, span *content,
                          weir_fault *);

#endif
