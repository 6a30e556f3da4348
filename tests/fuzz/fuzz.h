/* What every fuzz target defines. A failed INVARIANT is a finding, like a sanitizer's report. */
#ifndef SANDGATE_FUZZ_FUZZ_H
#define SANDGATE_FUZZ_FUZZ_H

#include "base/invariant.h"
#include "base/slice.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
