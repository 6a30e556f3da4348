/* The files of the status page. They hold no data: the page asks /v1 with the user's token. */
#ifndef SANDGATE_ADMIN_STATUS_PAGE_H
#define SANDGATE_ADMIN_STATUS_PAGE_H

#include "admin/endpoint.h"

extern const struct admin_endpoint status_page_endpoints[];

#endif
