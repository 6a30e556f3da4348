/* A request whose sandbox the table lacks, while a dialect asks its platform about it. The exchange
 * owns the miss. Everything here happens on that exchange's thread. */
#ifndef SANDGATE_PROXY_MISS_H
#define SANDGATE_PROXY_MISS_H

#include "base/list.h"
#include "proxy/failure.h"
#include "routes/route.h"

struct miss {
    /* For the dialect's list of those who wait. It is taken off when it is answered, and when its
     * client leaves: so hold it by this alone. */
    struct link link;
    const struct route *fallback; /* the exchange's own */
    bool was_asked;
};

/* With FAILURE_NONE the table is read again. If that still finds nothing, the request takes the
 * fallback, which is retained; without one the sandbox was not found. The detail is read at once.
 */
void miss_answer(struct miss *miss, enum failure failure, const char *detail,
                 const struct route *fallback);

#endif
