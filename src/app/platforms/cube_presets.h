/* Turns CubeProxy's global.conf, variables, certificate paths and ports into our settings. */
#ifndef SANDGATE_APP_CUBE_PRESETS_H
#define SANDGATE_APP_CUBE_PRESETS_H

#include "app/presets.h"

bool cube_preset(struct presets *presets, struct error *error);

#endif
