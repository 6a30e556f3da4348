#include "unit.h"

#include "base/invariant.h"
#include "net/loop.h"
#include "net/timer.h"
#include "support/fake_clock.h"

enum {
    LATE_MAX_MS = 4
};

struct alarm {
    struct timer timer;
    uint64_t due; /* 0 while it should not be running */
    unsigned rings;
};

static struct alarm alarms[64];
static uint64_t seed;

static void ring(struct timer *timer)
{
    struct alarm *alarm = CONTAINER_OF(timer, struct alarm, timer);

    assert_false(timer_is_running(timer));
    assert_in_range(alarm->due, 1, clock_now());
    alarm->due = 0;
    alarm->rings++;
}

static void start(struct alarm *alarm, uint64_t delay_ms, void (*fire)(struct timer *timer))
{
    alarm->timer.fire = fire;
    alarm->due = clock_now() + delay_ms;
    timer_start(&alarm->timer, delay_ms);
}

static void pass(uint64_t ms)
{
    fake_clock_advance(ms);
    timers_run();
    for (size_t i = 0; i < COUNT_OF(alarms); i++) {
        assert_int_equal(timer_is_running(&alarms[i].timer), alarms[i].due != 0);
        assert_true(alarms[i].due == 0 || clock_now() < alarms[i].due + LATE_MAX_MS);
    }
}

/* From none to several revolutions of the wheel, with short ones the most likely. */
static uint64_t some_time(unsigned most_bits)
{
    return random_below(&seed, UINT64_C(1) << random_below(&seed, most_bits));
}

static void meddle(struct timer *timer);

static void change_any_alarm(void)
{
    struct alarm *alarm = &alarms[random_below(&seed, COUNT_OF(alarms))];

    if (random_below(&seed, 4) > 0) {
        start(alarm, some_time(19), random_below(&seed, 2) == 0 ? ring : meddle);
    } else {
        timer_stop(&alarm->timer);
        alarm->due = 0;
    }
}

static void meddle(struct timer *timer)
{
    ring(timer);
    change_any_alarm();
}

static void timers_are_never_early_and_hardly_late(void **state)
{
    seed = 3;
    for (int step = 0; step < 20000; step++) {
        change_any_alarm();
        pass(some_time(step % 100 == 0 ? 18 : 8));
    }
    for (size_t i = 0; i < COUNT_OF(alarms); i++)
        assert_true(alarms[i].rings > 0);
}

static void a_day_long_timer_outlasts_every_revolution(void **state)
{
    const uint64_t day = 24 * 3600 * UINT64_C(1000);

    start(&alarms[0], day, ring);
    for (uint64_t passed = 0; passed < day; passed += 9000)
        pass(9000);
    pass(LATE_MAX_MS);
    assert_int_equal(alarms[0].rings, 1);
}

static void ring_again(struct timer *timer)
{
    ring(timer);
    start(CONTAINER_OF(timer, struct alarm, timer), 0, ring_again);
}

static void a_timer_that_restarts_itself_cannot_hold_the_loop(void **state)
{
    start(&alarms[0], 0, ring_again);
    pass(1000);
    pass(1000);
    assert_int_equal(alarms[0].rings, 2);
}

static int open_loop(void **state)
{
    memset(alarms, 0, sizeof alarms);
    return !loop_open();
}

static int close_loop(void **state)
{
    for (size_t i = 0; i < COUNT_OF(alarms); i++)
        timer_stop(&alarms[i].timer);
    loop_close();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(timers_are_never_early_and_hardly_late, open_loop,
                                        close_loop),
        cmocka_unit_test_setup_teardown(a_day_long_timer_outlasts_every_revolution, open_loop,
                                        close_loop),
        cmocka_unit_test_setup_teardown(a_timer_that_restarts_itself_cannot_hold_the_loop,
                                        open_loop, close_loop),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
