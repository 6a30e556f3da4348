/* Keeps a mirror true: lists the Sandbox objects of all namespaces, watches from there, and lists
 * again when the API server has forgotten that point. It belongs to one thread. */
#ifndef SANDGATE_PROFILES_KRUISE_WATCH_H
#define SANDGATE_PROFILES_KRUISE_WATCH_H

#include "profiles/kruise/kube.h"
#include "profiles/kruise/mirror.h"

#define SANDBOXES_PATH "/apis/" SANDBOX_GROUP_VERSION "/sandboxes"

struct watch;

enum watch_health {
    WATCH_STARTING, /* the first list is not complete */
    WATCH_CURRENT,
    WATCH_LOST,  /* the mirror may be behind */
    WATCH_STALE, /* and has been for too long: its addresses may be other pods' by now */
};

/* It keeps *health current, for any thread to read. All three must outlive it. NULL when memory has
 * run out. */
struct watch *watch_start(const struct kube_options *options, struct mirror *mirror,
                          _Atomic enum watch_health *health, uint64_t stale_after_ms);
/* Accepts NULL. */
void watch_stop(struct watch *watch);

#endif
