/* The embedded store's file. */
#include "store_fixture.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

static char directory[PATH_SIZE], path[2 * PATH_SIZE];
static struct embedded *embedded;
static struct store *store;
static struct error error;
static const char filler[100000];

static bool open_file(void)
{
    embedded = embedded_open(path, &error);
    if (embedded == NULL)
        return false;
    assert_true(loop_open());
    store = store_open(&(struct store_options){ NULL, embedded, .max_value_size = sizeof filler },
                       NULL, &error);
    return store != NULL;
}

static void close_file(void)
{
    store_close(store);
    loop_close();
    embedded_close(embedded);
}

static void reopen(void)
{
    close_file();
    assert_true(open_file());
}

static size_t file_size(void)
{
    struct stat status;

    assert_int_equal(stat(path, &status), 0);
    return (size_t)status.st_size;
}

static void replace_file(const char *bytes, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);

    assert_int_equal(write(fd, bytes, size), size);
    close(fd);
}

static int set_up(void **state)
{
    make_directory(directory);
    snprintf(path, sizeof path, "%s/store", directory);
    return 0;
}

static int tear_down(void **state)
{
    remove_directory(directory);
    return 0;
}

/* Sets two keys to the number, in one write. */
static void write_pair(uint64_t number, size_t ballast)
{
    char space[DECIMAL_SIZE];
    struct slice value = slice_from_number(space, number);
    struct store_change changes[] = { { STORE_SET, SLICE("{p}a"), .value = value },
                                      { STORE_SET, SLICE("{p}x"), .value = { filler, ballast } },
                                      { STORE_SET, SLICE("{p}b"), .value = value } };

    assert_int_equal(CALL(store_write, store, &(struct store_write){ NULL, 0, changes, 3 }),
                     STORE_OK);
}

static uint64_t read_pair(void)
{
    CALL(store_get, store, SLICE("{p}a"));
    struct outcome first = last;

    CALL(store_get, store, SLICE("{p}b"));
    assert_string_equal(first.text, last.text);
    return strtoull(last.text, NULL, 10);
}

static void strings_hashes_and_lifetimes_are_kept(void **state)
{
    struct store_change changes[] = { { STORE_SET_FIELD, SLICE("h"), SLICE("x"), SLICE("1") },
                                      { STORE_SET_FIELD, SLICE("h"), SLICE("y"), SLICE("2") },
                                      { STORE_SET_FIELD, SLICE("h"), SLICE("z"), SLICE("3") },
                                      { STORE_DELETE_FIELD, SLICE("h"), SLICE("y") },
                                      { STORE_EXPIRE, SLICE("h"), .ttl_ms = 600000 } };

    assert_true(open_file());
    CALL(store_write, store, &(struct store_write){ NULL, 0, changes, 5 });
    CALL(store_set, store, SLICE("kept"), SLICE("v"), 0);
    CALL(store_set, store, SLICE("brief"), SLICE("v"), 10);
    CALL(store_set, store, SLICE("deleted"), SLICE("v"), 0);
    CALL(store_delete, store, SLICE("deleted"));
    run_for(15);
    /* First from the log of writes, then from the rewritten file. */
    for (int round = 0; round < 2; round++) {
        reopen();
        CALL(store_get_hash, store, SLICE("h"));
        assert_string_equal(last.text, "x=1 z=3 ");
        assert_in_range(last.ttl_ms, 500000, 600000 - 15);
        assert_int_equal(CALL(store_get, store, SLICE("kept")), STORE_OK);
        assert_int_equal(last.ttl_ms, 0);
        assert_int_equal(CALL(store_get, store, SLICE("brief")), STORE_ABSENT);
        assert_int_equal(CALL(store_get, store, SLICE("deleted")), STORE_ABSENT);
    }
    close_file();
}

/* Fills bytes with a file of two writes, and returns its size. */
static size_t sample(char bytes[512], size_t *after_first)
{
    assert_true(open_file());
    write_pair(1, 0);
    *after_first = file_size();
    write_pair(2, 0);
    close_file();
    int fd = open(path, O_RDONLY);
    size_t size = (size_t)read(fd, bytes, 512);

    close(fd);
    assert_int_equal(size, file_size());
    return size;
}

static void an_unfinished_write_is_dropped_whole(void **state)
{
    char bytes[512], zeroed[512];
    size_t after_first, size = sample(bytes, &after_first);

    for (size_t cut = after_first; cut < size; cut++) {
        memcpy(memset(zeroed, 0, sizeof zeroed), bytes, cut);
        replace_file(zeroed, cut % 2 == 0 ? cut : sizeof zeroed);
        assert_true(open_file());
        assert_int_equal(read_pair(), 1);
        close_file();
    }
}

static void damage_before_the_end_is_refused(void **state)
{
    char bytes[512];
    size_t after_first, size = sample(bytes, &after_first);

    for (size_t at = 0; at < after_first; at++) {
        bytes[at] ^= 0x10;
        replace_file(bytes, size);
        assert_false(open_file());
        assert_int_equal(file_size(), size);
        bytes[at] ^= 0x10;
    }
    assert_non_null(strstr(error.text, "damaged"));
    replace_file("sandgate store 2\n", 17);
    assert_false(open_file());
    assert_non_null(strstr(error.text, "this version"));
}

static void one_process_has_the_file(void **state)
{
    assert_true(open_file());
    assert_null(embedded_open(path, &error));
    assert_non_null(strstr(error.text, "in use"));
    close_file();
}

static void a_link_is_refused_and_not_replaced(void **state)
{
    struct stat status;

    assert_int_equal(symlink("on-a-volume", path), 0);
    assert_null(embedded_open(path, &error));
    assert_non_null(strstr(error.text, "symbolic link"));
    assert_true(lstat(path, &status) == 0 && S_ISLNK(status.st_mode));
}

static void the_file_does_not_grow_with_overwrites(void **state)
{
    assert_true(open_file());
    for (uint64_t i = 1; i <= 60; i++) {
        write_pair(i, sizeof filler);
        assert_in_range(file_size(), 0, 1500000);
    }
    reopen();
    assert_int_equal(read_pair(), 60);
    close_file();
}

static void a_write_that_cannot_be_saved_is_not_made(void **state)
{
    struct rlimit usual;

    assert_true(open_file());
    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ sizeof filler / 2, usual.rlim_max });
    CALL(store_set, store, SLICE("k"), ((struct slice){ filler, sizeof filler }), 0);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_int_equal(last.result, STORE_UNAVAILABLE);
    assert_int_equal(CALL(store_get, store, SLICE("k")), STORE_ABSENT);
    write_pair(1, 0);
    reopen();
    assert_int_equal(read_pair(), 1);
    close_file();
}

/* The ballast makes every tenth write or so rewrite the file. */
static void no_acknowledged_write_is_lost_to_a_kill(void **state)
{
    _Atomic uint64_t *acknowledged =
        mmap(NULL, sizeof *acknowledged, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t seed = 3;

    for (int round = 0; round < 30; round++) {
        uint64_t before = *acknowledged, deadline = now_ms() + PATIENCE_MS;
        pid_t writer = fork();

        if (writer == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            if (!open_file())
                _exit(1);
            for (;; ++*acknowledged)
                write_pair(*acknowledged + 1, sizeof filler);
        }
        while (round % 3 != 0 && *acknowledged == before && now_ms() < deadline)
            usleep(100);
        usleep((useconds_t)random_below(&seed, 30000));
        kill(writer, SIGKILL);
        waitpid(writer, NULL, 0);
        assert_true(open_file());
        assert_in_range(read_pair(), *acknowledged, *acknowledged + 1);
        close_file();
    }
    assert_true(*acknowledged >= 20);
    munmap((void *)acknowledged, sizeof *acknowledged);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(strings_hashes_and_lifetimes_are_kept),
        TEST(an_unfinished_write_is_dropped_whole),
        TEST(damage_before_the_end_is_refused),
        TEST(one_process_has_the_file),
        TEST(a_link_is_refused_and_not_replaced),
        TEST(the_file_does_not_grow_with_overwrites),
        TEST(a_write_that_cannot_be_saved_is_not_made),
        TEST(no_acknowledged_write_is_lost_to_a_kill),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
