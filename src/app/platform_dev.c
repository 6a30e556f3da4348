#include "app/platform.h"

const struct platform dev_platform = { .name = "dev", .owns_table = true };
