/* CPU quotas, read from made-up cgroup trees in a temporary directory. */
#include "unit.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/machine.h"

static int enter_directory(void **state)
{
    char *path = *state = strdup("/tmp/sandgate-cgroup-XXXXXX");

    return path == NULL || mkdtemp(path) == NULL ? -1 : chdir(path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    return remove(path);
}

static int remove_directory(void **state)
{
    int result = nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

    free(*state);
    return result;
}

static void put(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static void the_tightest_ancestor_counts_and_is_rounded_up(void **state)
{
    put("membership", "0::/pod/container\n");
    mkdir("pod", 0700);
    mkdir("pod/container", 0700);
    put("pod/container/cpu.max", "max 100000\n");
    assert_int_equal(machine_cpu_quota("membership", "."), SIZE_MAX);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(machine_cpu_quota("membership", "."), 3);
    put("pod/container/cpu.max", "10000 100000\n");
    assert_int_equal(machine_cpu_quota("membership", "."), 1);
}

static void version_1_is_read_where_a_container_sees_it(void **state)
{
    put("membership", "4:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n");
    mkdir("cpu", 0700);
    put("cpu/cpu.cfs_period_us", "50000\n");
    put("cpu/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(machine_cpu_quota("membership", "."), SIZE_MAX);
    put("cpu/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(machine_cpu_quota("membership", "."), 4);
    assert_int_equal(machine_cpu_quota("absent", "."), SIZE_MAX);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_tightest_ancestor_counts_and_is_rounded_up,
                                        enter_directory, remove_directory),
        cmocka_unit_test_setup_teardown(version_1_is_read_where_a_container_sees_it,
                                        enter_directory, remove_directory),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
