/* The page that a person sees when a browser's navigation fails: what happened, and what to do.
 * Where waiting helps, it asks again by script, and reloads once the app answers. */
#ifndef SANDGATE_PROXY_FAILURE_PAGE_H
#define SANDGATE_PROXY_FAILURE_PAGE_H

#include "proxy/failure.h"

/* Writes the wording's body, and adds the fields that describe it. */
void failure_page_write(struct head *reply, struct failure_wording *wording,
                        const struct head *request, const struct failure_report *report);

/* Most sandboxes wake sooner than this, and then no page flashes by. */
enum {
    BLANK_WAIT_MS = 1500
};

/* Would its sender rather see a page than wait longer than that for a sandbox to wake? */
bool failure_page_beats_waiting(const struct head *request);
/* Is this such a page, asking again? */
bool failure_page_is_asking(const struct head *request);

#endif
