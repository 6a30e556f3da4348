/* Whole exchanges, driven from both sides by a script. */
#include "exchange/script.h"
#include "exchange/stage.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    stage_open();
    if (script_play((struct slice){ (const char *)data, size }))
        stage_wait_out();
    stage_close();
    return 0;
}
