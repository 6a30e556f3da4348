/* Reads the `set $name value;` directives of a fragment of nginx configuration. */
#ifndef SANDGATE_APP_NGINX_VARIABLES_H
#define SANDGATE_APP_NGINX_VARIABLES_H

#include "base/buffer.h"
#include "base/error.h"

/* Appends each name and value to variables, which the caller clears. Other directives are passed
 * over. The error never repeats a value. */
bool nginx_variables_read(const char *path, struct buffer *variables, struct error *error);
/* The last value that was set, without quotes; NULL if there was none. name has no dollar sign. */
const char *nginx_variable(const struct buffer *variables, const char *name);

#endif
