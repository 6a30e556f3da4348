/* The limits that HTTP connections obey. Each thread works from its own copy. */
#ifndef SANDGATE_HTTP_OPTIONS_H
#define SANDGATE_HTTP_OPTIONS_H

#include <stdint.h>

struct http_options {
    uint64_t max_head_size;
    uint64_t max_head_fields;
    uint64_t head_timeout_ms;
    uint64_t idle_timeout_ms;
    uint64_t h2_max_streams;
    uint64_t h2_connection_memory;
    uint64_t h2_reset_burst;
    uint64_t h2_reset_rate;
};

/* Assign to it before the thread speaks HTTP, and again at any time between events. */
extern _Thread_local struct http_options http_options;

#endif
