/* envd, the daemon in E2B's sandboxes, has paths that only the control plane may call. */
#ifndef SANDGATE_PROXY_ENVD_H
#define SANDGATE_PROXY_ENVD_H

#include "base/slice.h"

enum {
    ENVD_PORT = 49983
};

/* Could any server read this request target as one of them? */
bool envd_path_is_reserved(struct slice target);

#endif
