/* How CubeProxy's requests, replies and errors differ from ours. */
#ifndef SANDGATE_PROFILES_CUBE_DIALECT_H
#define SANDGATE_PROFILES_CUBE_DIALECT_H

#include "profiles/cube/lifecycle.h"
#include "proxy/dialect.h"

/* Replaces the dialect, state included. */
void cube_dialect_fill(struct dialect *dialect, struct cube_lifecycle *lifecycle);

#endif
