/* Looks at all the ports that `sandgate dev` wants, so that one hint can mend them all. */
#ifndef SANDGATE_APP_DEV_PORTS_H
#define SANDGATE_APP_DEV_PORTS_H

#include "app/settings.h"

/* After a failed start. If ports are taken, replaces the error with one that names free ones. */
void dev_ports_explain(const struct settings *settings, struct error *error);

#endif
