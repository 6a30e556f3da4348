/* A sandbox's route as the embedded store holds it. It never leaves the process. */
#ifndef SANDGATE_PROFILES_KRUISE_RECORD_H
#define SANDGATE_PROFILES_KRUISE_RECORD_H

#include "profiles/kruise/object.h"
#include "routes/format.h"

/* A route's execution is the object's UID, and that of an unready sandbox is paused. It has a token
 * only if that is what opens it. */
struct route_format kruise_route_format(bool checks_access_tokens);

/* Both are false when memory has run out. An object that can have no route loses its record. */
bool kruise_record_write(struct embedded *store, struct slice id,
                         const struct sandbox_object *object);
bool kruise_record_delete(struct embedded *store, struct slice id);

#endif
