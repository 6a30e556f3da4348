#include "app/user.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

static const struct passwd *find_user(const char *name, struct error *error)
{
    const struct passwd *user = getpwnam(name);

    if (user == NULL)
        error_set(error, "there is no user \"%s\"", name);
    return user;
}

bool user_exists(const char *name, struct error *error)
{
    return find_user(name, error) != NULL;
}

bool user_become(const char *name, struct error *error)
{
    const struct passwd *user = find_user(name, error);

    if (user == NULL)
        return false;
    uid_t uid = user->pw_uid;
    gid_t gid = user->pw_gid;

    if (getuid() == uid && geteuid() == uid)
        return true;
    return (initgroups(name, gid) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0) ||
           error_set(error, "cannot become the user %s: %s", name, strerror(errno));
}
