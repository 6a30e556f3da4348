/* Errors in the words and forms of E2B's client-proxy. */
#ifndef SANDGATE_PROFILES_E2B_ERRORS_H
#define SANDGATE_PROFILES_E2B_ERRORS_H

#include "proxy/failure.h"

/* A dialect's word_failure. */
void e2b_word_failure(struct failure_wording *wording, const struct failure_report *report,
                      const struct head *request);

#endif
