/* Why something failed, in words for the operator. The caller supplies the space. */
#ifndef SANDGATE_BASE_ERROR_H
#define SANDGATE_BASE_ERROR_H

#include <stdbool.h>

struct error {
    char text[400];
};

/* Returns false, so that a failing function can end with `return error_set(...)`. */
__attribute__((format(printf, 2, 3))) bool error_set(struct error *error, const char *format, ...);

#endif
