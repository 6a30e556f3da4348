/* The page that a person sees when a browser's navigation fails. */
#ifndef SANDGATE_PROXY_FAILURE_PAGE_H
#define SANDGATE_PROXY_FAILURE_PAGE_H

#include "base/buffer.h"
#include "proxy/failure.h"

void failure_page_write(struct buffer *page, const struct failure_report *report,
                        const char *message);

#endif
