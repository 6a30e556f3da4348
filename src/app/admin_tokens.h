/* Where admin tokens come from: the settings, a file of tokens, or else a token that is generated
 * once for each user. The gateway and the commands look in the same places. */
#ifndef SANDGATE_APP_ADMIN_TOKENS_H
#define SANDGATE_APP_ADMIN_TOKENS_H

#include <limits.h>

#include "admin/callers.h"
#include "app/settings.h"

/* Those that the settings give, which may be none. NULL on failure. */
struct callers *admin_tokens_load(const struct settings *settings, struct error *error);
/* The first token of such a file. The caller frees it. NULL on failure. */
char *admin_tokens_first(const char *path, struct error *error);

static inline bool admin_tokens_are_given(const struct settings *settings)
{
    return settings->admin_token != NULL || settings->admin_token_file != NULL;
}

/* Finds the file of this user's generated token. */
bool admin_tokens_find_generated(char path[PATH_MAX]);
/* Adds that token, after generating it if there is none. */
bool admin_tokens_add_generated(struct callers *callers, char path[PATH_MAX], struct error *error);

#endif
