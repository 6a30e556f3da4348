/* The two local ends that `sandgate tunnel` can have. Each runs the loop until it is done. */
#ifndef SANDGATE_APP_TUNNEL_ENDS_H
#define SANDGATE_APP_TUNNEL_ENDS_H

#include "app/cli/tunnel.h"
#include "app/value.h"

/* One tunnel, on standard input and output. True if both directions ended in good order. */
bool tunnel_run_on_stdio(const struct tunnel_options *options, struct error *error);
/* A tunnel for each connection, until SIGINT or SIGTERM. Those that fail are logged. */
bool tunnel_run_on_port(const struct tunnel_options *options, const struct endpoint *endpoint,
                        struct error *error);

#endif
