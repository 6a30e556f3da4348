#include "app/platform.h"

const struct platform cube_platform = { .name = "cube" };
