/* What `--profile` chooses: how a platform's gateway is configured, and which of the parts in
 * profiles/ it needs. Any function may be NULL. All run on the main thread. */
#ifndef SANDGATE_APP_PLATFORM_H
#define SANDGATE_APP_PLATFORM_H

#include "admin/admin.h"
#include "admin/annex.h"
#include "app/setting_table.h"
#include "routes/format.h"

struct presets;
struct settings;

/* What a running gateway lends its platform, until stop(). */
struct platform_parts {
    const struct store_options *store;
    struct lookup_thread *lookups;
    struct admin *admin;
    struct annex annex; /* for start() to fill; it is served at platform-listen */
};

struct platform {
    const char *name;
    bool owns_table;               /* the admin API may write routes, since no platform does */
    struct setting_table settings; /* those that only it has */

    /* Turns the platform's own variables, files and defaults into settings. */
    bool (*preset)(struct presets *presets, struct error *error);

    /* Its state, which outlasts the workers. `sandgate check` makes one too, so it starts nothing.
     * It may borrow the settings. NULL on failure. */
    void *(*create)(const struct settings *started, struct error *error);
    void (*destroy)(void *state);
    /* Otherwise records are native. */
    struct route_format (*route_format)(void *state);
    /* Fills the dialect of each new snapshot, which already has its state. */
    bool (*adapt)(struct dialect *dialect, const struct settings *settings, struct error *error);

    /* Before any connection is accepted. */
    bool (*start)(void *state, struct platform_parts *parts, struct error *error);
    /* /readyz fails while this gives a reason. */
    const char *(*why_unready)(void *state);
    /* The process has been told to drain; not called when it hands over to a successor. */
    void (*drain)(void *state);
    /* A successor has taken over, and this process only finishes its streams. */
    void (*hand_over)(void *state);
    /* Once workers have no exchanges left, if start() was called, and even if that failed. */
    void (*stop)(void *state);
};

extern const struct platform native_platform, dev_platform, e2b_platform, cube_platform,
    kruise_platform;

/* False on failure. Both pass over what the platform lacks, and the second accepts NULL. */
bool platform_create(const struct settings *started, void **state, struct error *error);
void platform_destroy(const struct platform *platform, void *state);

/* NULL past the last. */
const struct platform *platform_at(size_t index);
/* One that `profile` may name, in any letter case. NULL when there is none. */
const struct platform *platform_named(struct slice name);

#endif
