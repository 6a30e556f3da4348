#include "app/user_files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NULL unless it holds an absolute path. */
static const char *directory_variable(const char *name)
{
    const char *value = getenv(name);

    return value != NULL && value[0] == '/' ? value : NULL;
}

bool user_files_path(unsigned place, const char *name, char path[PATH_MAX])
{
    const char *state = directory_variable("XDG_STATE_HOME"), *home = directory_variable("HOME");
    const char *runtime = directory_variable("XDG_RUNTIME_DIR");
    const char *temporary = directory_variable("TMPDIR");
    int size = PATH_MAX;

    if (place == 0 && state != NULL)
        size = snprintf(path, PATH_MAX, "%s/sandgate/%s", state, name);
    else if (place == 0 && home != NULL)
        size = snprintf(path, PATH_MAX, "%s/.local/state/sandgate/%s", home, name);
    else if (place == 1 && runtime != NULL)
        size = snprintf(path, PATH_MAX, "%s/sandgate/%s", runtime, name);
    else if (place == 2)
        size = snprintf(path, PATH_MAX, "%s/sandgate-%u/%s", temporary == NULL ? "/tmp" : temporary,
                        (unsigned)geteuid(), name);
    return size < PATH_MAX;
}

bool user_files_is_ours(const char *path, mode_t type, mode_t forbidden)
{
    struct stat status;

    return lstat(path, &status) == 0 && status.st_uid == geteuid() &&
           (status.st_mode & S_IFMT) == type && (status.st_mode & forbidden) == 0;
}

bool user_files_directory_is_ours(const char *path)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    return user_files_is_ours(dirname(copy), S_IFDIR, S_IWGRP | S_IWOTH);
}

bool user_files_make_directory(const char *path)
{
    char copy[PATH_MAX];

    snprintf(copy, sizeof copy, "%s", path);
    for (char *slash = copy; (slash = strchr(slash + 1, '/')) != NULL;) {
        *slash = '\0';
        mkdir(copy, S_IRWXU);
        *slash = '/';
    }
    return user_files_directory_is_ours(path);
}

bool user_files_replace(const char *path, struct slice content, mode_t mode, struct error *error)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];

    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return error_set(error, "cannot write %s: %s", path, strerror(errno));
    errno = ENOSPC; /* a short write sets none */
    bool ok = (write(fd, content.data, content.size) == (ssize_t)content.size &&
               fchmod(fd, mode) == 0 && fsync(fd) == 0 && rename(draft, path) == 0) ||
              error_set(error, "cannot write %s: %s", path, strerror(errno));

    if (!ok)
        unlink(draft);
    close(fd);
    return ok;
}
