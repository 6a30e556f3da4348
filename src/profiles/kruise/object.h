/* What routing needs of a Sandbox object, and the rules that give its state. No I/O. */
#ifndef SANDGATE_PROFILES_KRUISE_OBJECT_H
#define SANDGATE_PROFILES_KRUISE_OBJECT_H

#include <jansson.h>

#include "base/slice.h"

#define SANDBOX_GROUP_VERSION "agents.kruise.io/v1alpha1"
#define SANDBOX_ID_LABEL "agents.kruise.io/sandbox-id"
/* Between the namespace and the name, in the ID of an object without that label. */
#define SANDBOX_ID_JOINT "--"

enum sandbox_state {
    SANDBOX_UNKNOWN,
    SANDBOX_ENDED,
    SANDBOX_UNCLAIMED, /* in a warm pool */
    SANDBOX_PAUSED,
    SANDBOX_STARTING,
    SANDBOX_UNREADY, /* it runs, but its pod is not ready */
    SANDBOX_RUNNING,
};

/* The slices point into the JSON. */
struct sandbox_object {
    struct slice namespace, name, uid, version;
    struct slice id_label, address, access_token;
    bool needs_jwt, is_being_deleted;
    enum sandbox_state state; /* until ends_at */
    uint64_t ends_at;         /* Unix time in milliseconds; UINT64_MAX for never */
};

/* False without a namespace or a name. The version is empty unless it is valid. */
bool sandbox_object_read(const json_t *json, struct sandbox_object *object);

/* The resourceVersion of an object or a list: a positive number of any length, or else empty. */
struct slice resource_version(const json_t *json);
/* As strcmp() does. */
static inline int resource_version_compare(struct slice a, struct slice b)
{
    return slice_compare(a, b);
}

#endif
