#include "app/machine.h"

#include <limits.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/slice.h"

enum {
    CPUS_MAX = 8192
};

/* The file's word at this index as a number; 0 for "max", -1 or no such file. */
static uint64_t read_number(const char *directory, const char *name, int index)
{
    char path[2 * PATH_MAX], line[64];
    uint64_t number = 0;

    snprintf(path, sizeof path, "%s/%s", directory, name);
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return 0;
    if (fgets(line, sizeof line, file) != NULL) {
        struct slice rest = { line, strcspn(line, "\n") }, first = slice_split(&rest, ' ');

        slice_to_number(index == 0 ? first : rest, UINT64_MAX / 2, &number);
    }
    fclose(file);
    return number;
}

static size_t quota_of(const char *group, bool unified)
{
    uint64_t quota = read_number(group, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period = read_number(group, unified ? "cpu.max" : "cpu.cfs_period_us", unified);

    return quota == 0 || period == 0 ? SIZE_MAX : (quota + period - 1) / period;
}

/* A container may see its own group at the mount point, which the walk upward reaches too. */
static size_t tightest_quota(const char *mount, struct slice path, bool unified)
{
    size_t tightest = SIZE_MAX;

    for (size_t size = 0; size <= path.size; size++) {
        char group[PATH_MAX];

        if (size < path.size && path.data[size] != '/')
            continue;
        snprintf(group, sizeof group, "%s%s%.*s", mount, unified ? "" : "/cpu", (int)size,
                 path.data);
        tightest = size_min(tightest, quota_of(group, unified));
    }
    return tightest;
}

static bool controls_cpu(struct slice controllers)
{
    while (controllers.size > 0) {
        if (slice_equals(slice_split(&controllers, ','), SLICE("cpu")))
            return true;
    }
    return false;
}

size_t machine_cpu_quota(const char *membership_file, const char *cgroup_mount)
{
    FILE *file = fopen(membership_file, "re");
    size_t tightest = SIZE_MAX;
    char line[PATH_MAX];

    if (file == NULL)
        return tightest;
    /* Each line is "ID:controllers:path". Version 2 names no controller. */
    while (fgets(line, sizeof line, file) != NULL) {
        struct slice path = { line, strcspn(line, "\n") };

        slice_split(&path, ':');
        struct slice controllers = slice_split(&path, ':');

        if (controllers.size == 0 || controls_cpu(controllers))
            tightest =
                size_min(tightest, tightest_quota(cgroup_mount, path, controllers.size == 0));
    }
    fclose(file);
    return tightest;
}

size_t machine_usable_cpus(void)
{
    cpu_set_t allowed[CPUS_MAX / CPU_SETSIZE];
    int count = sched_getaffinity(0, sizeof allowed, allowed) == 0
                    ? CPU_COUNT_S(sizeof allowed, allowed)
                    : 1;

    return size_min((size_t)count, machine_cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup"));
}

size_t machine_raise_descriptor_limit(void)
{
    struct rlimit limit = { 0 };

    getrlimit(RLIMIT_NOFILE, &limit);
    struct rlimit raised = { limit.rlim_max, limit.rlim_max };

    return setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised.rlim_cur : limit.rlim_cur;
}

bool machine_has_ipv6(void)
{
    struct sockaddr_in6 loopback = { .sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT };
    int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (fd < 0)
        return false;
    bool bound = bind(fd, (struct sockaddr *)&loopback, sizeof loopback) == 0;

    close(fd);
    return bound;
}

bool machine_shows_colour(void)
{
    return isatty(STDOUT_FILENO) && slice_of(getenv("NO_COLOR")).size == 0 &&
           !slice_equals(slice_of(getenv("TERM")), SLICE("dumb"));
}
