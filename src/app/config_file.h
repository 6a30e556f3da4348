/* Reads a file of `name = value` lines, and names the line of a mistake. Knows no setting. */
#ifndef SANDGATE_APP_CONFIG_FILE_H
#define SANDGATE_APP_CONFIG_FILE_H

#include "base/error.h"
#include "base/slice.h"

/* The place is "PATH:LINE". Everything is valid only during the call. False stops the reading. */
typedef bool config_line_fn(void *owner, struct slice name, struct slice value, const char *place,
                            struct error *error);

bool config_file_read(const char *path, config_line_fn *take, void *owner, struct error *error);

#endif
