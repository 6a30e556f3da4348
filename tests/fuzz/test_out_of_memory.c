/* Whole exchanges in every pairing of protocols, with each allocation failing in turn. The stage
 * itself checks for leaks, wrong bytes, and cut messages that look complete. */
#include "../unit/unit.h"

#include <stdio.h>

#include "base/invariant.h"
#include "exchange/memory.h"
#include "exchange/script.h"
#include "exchange/stage.h"

struct scene {
    const char *script; /* @ stands for the sandbox's host */
    unsigned status;    /* that call 0 gets when memory is plentiful */
    enum fate fate;
    size_t size;
    bool sandbox_breaks; /* so a 502 can be the truth */
};

static void play(const char *script, size_t first_failure, size_t last_failure)
{
    stage_open();
    memory.first_failure = first_failure;
    memory.last_failure = last_failure;
    script_play(slice_of(script));
    /* Memory comes back. A client must then learn its fate well before any idle timeout. */
    memory.last_failure = 0;
    script_play(SLICE("= wait 300\n= wait 300"));
}

static void finish(void)
{
    stage_wait_out();
    stage_close();
}

static void check_failures(const char *script, const struct scene *scene, size_t first, size_t last)
{
    const struct message *reply = &calls[0].from[SANDBOX];

    play(script, first, last);

    struct message seen = *reply;
    const struct peer *client = peer_newest(CLIENT);
    bool is_waiting = seen.fate == FATE_UNDECIDED && !client->input_ended;

    finish();
    if (is_waiting)
        print_error("%s\nleaves the client waiting when allocations %zu to %zu fail\n", script,
                    first, last);
    /* SDKs take a 502 for a dead sandbox. */
    else if (seen.is_gateways && seen.status != 503 && seen.status != scene->status &&
             !(scene->sandbox_breaks && seen.status == 502))
        print_error("%s\ngets %u when allocations %zu to %zu fail\n", script, seen.status, first,
                    last);
    else
        return;
    fail();
}

static void check_pairing(const struct scene *scene, const char *client, const char *sandbox)
{
    const struct message *reply = &calls[0].from[SANDBOX];
    char script[2000], *end = script + sprintf(script, "> connect %s\n", client);

    for (const char *at = scene->script; *at != '\0'; at++)
        end += *at == '@' ? sprintf(end, "80-%s.sbx.test", sandbox) : sprintf(end, "%c", *at);
    play(script, 0, 0);

    size_t allocations = memory.allocations;
    struct message seen = *reply;

    finish();
    /* HTTP/2 opens a tunnel with a 200. */
    assert_int_equal(seen.status,
                     scene->status == 101 && strcmp(client, "h2") == 0 ? 200 : scene->status);
    assert_int_equal(seen.fate, scene->fate);
    assert_true(seen.is_gateways || seen.received == scene->size);
    assert_true(allocations > 5);
    for (size_t first = 1; first <= allocations; first++) {
        check_failures(script, scene, first, first);
        check_failures(script, scene, first, first + 1);
        check_failures(script, scene, first, SIZE_MAX);
    }
}

static void check(const struct scene *scene)
{
    static const char *const versions[] = { "h1", "h2" };

    for (size_t client = 0; client < COUNT_OF(versions); client++) {
        for (size_t sandbox = 0; sandbox < COUNT_OF(versions); sandbox++)
            check_pairing(scene, versions[client], versions[sandbox]);
    }
}

static void small_messages(void **state)
{
    check(&(struct scene){ "+> sized 0 10 POST @\n+> data 0 10\n> end 0\n"
                           "+< sized 0 20 200\n+< data 0 20\n< end 0",
                           200, FATE_WHOLE, 20 });
}

static void streams_with_interim_heads_and_trailers(void **state)
{
    check(&(struct scene){ "> stream 0 POST @\n< bare 0 103\n> data 0 600\n< stream 0 200\n"
                           "< data 0 600\n> data 0 900\n> trailers 0\n< data 0 900\n< trailers 0",
                           200, FATE_WHOLE, 1500 });
}

static void large_bodies_to_a_slow_reader(void **state)
{
    check(&(struct scene){ "= socket-buffer 8000\n> sized 0 90000 PUT @\n> data 0 90000\n> end 0\n"
                           "> stall 0\n< stream 0 200\n< data 0 60000\n> resume 0\n< data 0 60000\n"
                           "< end 0",
                           200, FATE_WHOLE, 120000 });
}

static void a_reply_that_only_the_close_ends(void **state)
{
    const struct scene scene = { "> bare 0 GET @\n< unframed 0 200\n< data 0 50\n< data 0 700\n"
                                 "< end 0",
                                 200, FATE_WHOLE, 750 };

    check_pairing(&scene, "h1.0", "h1");
    check_pairing(&scene, "h1.0", "h2");
    check_pairing(&scene, "h2", "h1");
}

static void a_tunnel(void **state)
{
    const struct scene scene = { "> tunnel 0 GET @\n< tunnel 0\n< data 0 50\n> data 0 50\n"
                                 "> end 0\n< data 0 700\n< end 0",
                                 101, FATE_WHOLE, 750 };

    check_pairing(&scene, "h1", "h1");
    check_pairing(&scene, "h2", "h1");
}

static void a_reply_that_is_cut(void **state)
{
    check(&(struct scene){ "> bare 0 GET @\n< stream 0 200\n< data 0 50\n< reset 0 2", 200,
                           FATE_CUT, 50, .sandbox_breaks = true });
}

static void a_request_that_is_sent_again(void **state)
{
    check_pairing(&(struct scene){ "> bare 1 GET @\n< bare 1 204\n> bare 0 GET @\n< close 0\n"
                                   "< bare 0 204",
                                   204, FATE_WHOLE, .sandbox_breaks = true },
                  "h1", "h1");
}

static void the_gateways_own_errors(void **state)
{
    static const char *const clients[] = { "h1", "h2" };

    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        check_pairing(&(struct scene){ "> bare 0 GET @", 502, FATE_WHOLE }, clients[i], "none");
        check_pairing(&(struct scene){ "> bare 0 GET @|Accept: text/html", 503, FATE_WHOLE },
                      clients[i], "paused");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(small_messages),
        cmocka_unit_test(streams_with_interim_heads_and_trailers),
        cmocka_unit_test(large_bodies_to_a_slow_reader),
        cmocka_unit_test(a_reply_that_only_the_close_ends),
        cmocka_unit_test(a_tunnel),
        cmocka_unit_test(a_reply_that_is_cut),
        cmocka_unit_test(a_request_that_is_sent_again),
        cmocka_unit_test(the_gateways_own_errors),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
