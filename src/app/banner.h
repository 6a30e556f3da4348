/* What `sandgate dev` tells its user, on standard output. */
#ifndef SANDGATE_APP_BANNER_H
#define SANDGATE_APP_BANNER_H

#include "app/dev_authority.h"
#include "app/settings.h"

/* When it has started, alone or with a command. authority is NULL when ours is not in use. */
void banner_print(const struct invocation *invocation, const struct settings *settings,
                  const struct dev_authority *authority);
void banner_print_briefly(const struct invocation *invocation, const struct settings *settings,
                          const struct dev_authority *authority);
/* How to make browsers and the system trust the CA. */
void banner_print_trust(const struct dev_authority *authority);

/* The shell command that sets the variables for these settings. */
void banner_print_eval(const struct invocation *invocation, const struct settings *settings);
/* Quoted for a shell, if it has to be. */
void banner_print_word(struct slice word);

#endif
