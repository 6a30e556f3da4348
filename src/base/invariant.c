#include "base/invariant.h"

#include <stdlib.h>

#include "base/log.h"

void invariant_broken(const char *condition, const char *file, int line)
{
    log_use_sink(NULL);
    log_error("bug: %s is false at %s:%d", condition, file, line);
    abort();
}
