/* Beneath cli_call(): the connection, and calls that do not wait. */
#ifndef SANDGATE_APP_CLI_SESSION_H
#define SANDGATE_APP_CLI_SESSION_H

#include "app/cli/cli.h"
#include "http/client.h"

/* Chooses the server and the token. Disconnect even after a failure. */
bool cli_connect(struct cli *cli, const struct settings *settings);
void cli_disconnect(struct cli *cli);

/* After true, done is called once, from the loop. */
bool cli_send(struct cli *cli, const struct cli_request *request, http_done_fn *done, void *owner);
/* Is its status 2xx? If not, the error has words for the user. */
bool cli_check_reply(const struct cli *cli, const struct http_reply *reply, struct error *error);

#endif
