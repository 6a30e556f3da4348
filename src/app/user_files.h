/* The files that sandgate keeps for its user, and the places where they may be. */
#ifndef SANDGATE_APP_USER_FILES_H
#define SANDGATE_APP_USER_FILES_H

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"
#include "base/slice.h"

enum {
    USER_PLACE_COUNT = 3
};

/* A path in our directory at that place; the first is the most lasting. False if the place is not
 * defined. */
bool user_files_path(unsigned place, const char *name, char path[PATH_MAX]);
/* Is it the user's, of this type, and without any of those permissions? */
bool user_files_is_ours(const char *path, mode_t type, mode_t forbidden);

/* Both are about the directory that the path is in, and the second makes it first. In a shared
 * place, another user could have put one there. */
bool user_files_directory_is_ours(const char *path);
bool user_files_make_directory(const char *path);

/* The file is seen whole or not at all. */
bool user_files_replace(const char *path, struct slice content, mode_t mode, struct error *error);

#endif
