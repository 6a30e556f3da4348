/* Plays a script on the stage. Any bytes will do: a line that makes no sense is skipped.
 * README.md, one directory up, describes the steps. */
#ifndef SANDGATE_FUZZ_SCRIPT_H
#define SANDGATE_FUZZ_SCRIPT_H

#include "base/slice.h"

/* Between stage_open() and stage_close(). False if the script asks for a stop. */
bool script_play(struct slice script);

#endif
