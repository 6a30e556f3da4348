#include "app/platform.h"

const struct platform kruise_platform = { .name = "kruise" };
