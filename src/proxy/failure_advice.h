/* What a person can do about each failure. */
#ifndef SANDGATE_PROXY_FAILURE_ADVICE_H
#define SANDGATE_PROXY_FAILURE_ADVICE_H

#include "proxy/failure.h"

struct advice {
    /* Paragraphs, in which {id}, {port} and {gateway} stand for the target, and for our first
     * domain with the port that the client dialled. */
    const char *html;
    bool waiting_helps;
};

struct advice failure_advice(const struct failure_report *report);

#endif
