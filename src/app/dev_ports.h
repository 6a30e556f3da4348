/* Looks at all the ports that `sandgate dev` wants, so that one hint can mend them all. */
#ifndef SANDGATE_APP_DEV_PORTS_H
#define SANDGATE_APP_DEV_PORTS_H

#include "app/settings.h"

/* After a failed start. If a taken port was the cause, the error comes to name free ones. */
void dev_ports_explain(const struct settings *settings, struct error *error);

#endif
