/* The two protocols of a service manager. Without one, both do nothing. */
#ifndef SANDGATE_APP_SYSTEMD_H
#define SANDGATE_APP_SYSTEMD_H

#include "base/error.h"
#include "base/list.h"

/* Takes the sockets of socket activation. */
bool systemd_inherit_ports(struct link *ports, struct error *error);
/* Sends lines such as "READY=1". */
__attribute__((format(printf, 1, 2))) void systemd_notify(const char *format, ...);

#endif
