#include "profiles/kruise/object.h"

#include <time.h>

#include "base/json_text.h"

#define DIGITS "0123456789"

static bool member_is(const json_t *object, const char *name, const char *value)
{
    return slice_equals(json_text_at(object, name), slice_of(value));
}

struct slice resource_version(const json_t *json)
{
    struct slice version = json_text_at(json_object_get(json, "metadata"), "resourceVersion");

    return version.size > 0 && version.data[0] != '0' &&
                   strspn(version.data, DIGITS) == version.size
               ? version
               : SLICE("");
}

/* RFC 3339, to the second. The API server has checked its form. */
static uint64_t read_time(const char *text)
{
    struct tm parts = { 0 };
    const char *rest = text == NULL ? NULL : strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);

    if (rest == NULL || strptime(rest + strspn(rest, "." DIGITS), "%z", &parts) == NULL)
        return UINT64_MAX;
    long offset = parts.tm_gmtoff;
    time_t seconds = timegm(&parts) - offset;

    return seconds < 0 ? 0 : (uint64_t)seconds * 1000;
}

static bool is_ready(const json_t *status)
{
    const json_t *conditions = json_object_get(status, "conditions");

    for (size_t i = 0; i < json_array_size(conditions); i++) {
        if (member_is(json_array_get(conditions, i), "type", "Ready"))
            return member_is(json_array_get(conditions, i), "status", "True");
    }
    return false;
}

static bool is_in_pool(const json_t *metadata)
{
    const json_t *owners = json_object_get(metadata, "ownerReferences");

    for (size_t i = 0; i < json_array_size(owners); i++) {
        const json_t *owner = json_array_get(owners, i);

        if (json_is_true(json_object_get(owner, "controller")))
            return member_is(owner, "kind", "SandboxSet") &&
                   member_is(owner, "apiVersion", SANDBOX_GROUP_VERSION);
    }
    return false;
}

/* OpenKruise serves the same objects. It calls all without an address "creating", and the unready
 * "dead"; we tell those that will run from those that will not. */
static enum sandbox_state find_state(const json_t *json, const struct sandbox_object *object)
{
    const json_t *status = json_object_get(json, "status");

    if (object->is_being_deleted || member_is(status, "phase", "Succeeded") ||
        member_is(status, "phase", "Failed") || member_is(status, "phase", "Terminating"))
        return SANDBOX_ENDED;
    if (is_in_pool(json_object_get(json, "metadata")))
        return SANDBOX_UNCLAIMED;
    if (json_is_true(json_object_get(json_object_get(json, "spec"), "paused")))
        return SANDBOX_PAUSED;
    if (json_text_at(status, "phase").size == 0 || member_is(status, "phase", "Pending"))
        return SANDBOX_STARTING;
    if (!member_is(status, "phase", "Running"))
        return SANDBOX_PAUSED;
    if (object->address.size == 0)
        return SANDBOX_STARTING;
    return is_ready(status) ? SANDBOX_RUNNING : SANDBOX_UNREADY;
}

bool sandbox_object_read(const json_t *json, struct sandbox_object *object)
{
    const json_t *metadata = json_object_get(json, "metadata");
    const json_t *annotations = json_object_get(metadata, "annotations");

    *object = (struct sandbox_object){
        .namespace = json_text_at(metadata, "namespace"),
        .name = json_text_at(metadata, "name"),
        .uid = json_text_at(metadata, "uid"),
        .version = resource_version(json),
        .id_label = json_text_at(json_object_get(metadata, "labels"), SANDBOX_ID_LABEL),
        .address =
            json_text_at(json_object_get(json_object_get(json, "status"), "podInfo"), "podIP"),
        .access_token = json_text_at(annotations, "agents.kruise.io/runtime-access-token"),
        .needs_jwt = member_is(annotations, "security.agents.kruise.io/enable-jwt-auth", "true"),
        .is_being_deleted = field_get(metadata, "deletionTimestamp") != NULL,
        .ends_at = read_time(json_text_at(json_object_get(json, "spec"), "shutdownTime").data),
    };
    if (object->access_token.size == 0)
        object->access_token = json_text_at(annotations, "e2b.agents.kruise.io/envd-access-token");
    object->state = find_state(json, object);
    return object->namespace.size > 0 && object->name.size > 0;
}
