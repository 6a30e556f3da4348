/* Kernel pipes, which carry bytes from one socket to another without copying them. Each thread
 * has a few, and lends one out only for as long as it holds bytes. */
#ifndef SANDGATE_NET_PIPE_H
#define SANDGATE_NET_PIPE_H

#include <stddef.h>

struct pipe {
    int read_end, write_end;
    size_t size;
    struct pipe *next_spare;
};

enum {
    PIPE_CAPACITY = 1024 * 1024,
    /* Each takes two descriptors. */
    PIPES_PER_THREAD = 32,
};

/* An empty pipe, or NULL when all are out: the caller copies instead. */
struct pipe *pipe_take(void);
/* Drops whatever is still in it. Accepts NULL. */
void pipe_release(struct pipe *pipe);

/* For the loop. */
void pipes_close(void);

#endif
