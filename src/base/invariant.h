/* Checks on our own logic, kept in release builds. A peer's bytes get an error, never this. */
#ifndef SANDGATE_BASE_INVARIANT_H
#define SANDGATE_BASE_INVARIANT_H

_Noreturn void invariant_broken(const char *condition, const char *file, int line);

#define INVARIANT(condition)                                                                       \
    (__builtin_expect(!!(condition), 1) ? (void)0                                                  \
                                        : invariant_broken(#condition, __FILE__, __LINE__))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

#endif
