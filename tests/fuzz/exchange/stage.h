/* The real HTTP server and proxy on this thread, among fake surroundings and scripted peers. */
#ifndef SANDGATE_FUZZ_STAGE_H
#define SANDGATE_FUZZ_STAGE_H

#include "peer.h"
#include "proxy/options.h"

extern struct proxy_options stage_options;

void stage_open(void);
void stage_connect(enum protocol protocol, bool expects_proxy);
/* Turns the loop until no more bytes move. */
void stage_settle(void);
void stage_drain(void);
/* Checks that the gateway's timeouts alone end every connection. */
void stage_wait_out(void);
/* Stops the gateway, and checks that it has given back all that it took. calls[] stays. */
void stage_close(void);

#endif
