/* Replacing the process without closing its listening sockets. The old one starts the program
 * again, hands it the sockets and its TLS ticket secrets, and serves until the new one says that it
 * does. If the new one fails, nothing has changed. */
#ifndef SANDGATE_APP_UPGRADE_H
#define SANDGATE_APP_UPGRADE_H

#include <sys/types.h>

#include "app/settings.h"

struct successor;

/* pid is the new process, or 0 if it failed; then error says why. The successor is gone by now. */
typedef void successor_done_fn(void *owner, pid_t pid, const struct error *error);

/* done is called once, from the loop. NULL on failure. */
struct successor *successor_start(const struct invocation *invocation, const struct link *ports,
                                  successor_done_fn *done, void *owner, struct error *error);
/* Kills the new process. Accepts NULL. */
void successor_cancel(struct successor *successor);

/* In the new process: takes what was handed over, and sets *predecessor, which is -1 if nothing
 * was. */
bool predecessor_inherit(int *predecessor, struct link *ports, struct error *error);
/* Tells the old process to stop accepting. */
void predecessor_relieve(int predecessor);

#endif
