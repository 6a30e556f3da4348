/* Reads a text file into memory. */
#ifndef SANDGATE_APP_WHOLE_FILE_H
#define SANDGATE_APP_WHOLE_FILE_H

#include "base/buffer.h"
#include "base/error.h"

/* "-" is standard input. A byte order mark is dropped. Clear the buffer even after a failure. */
bool whole_file_read_text(const char *path, struct buffer *text, struct error *error);

#endif
