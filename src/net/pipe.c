#include "net/pipe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static _Thread_local struct pipe *spares;
static _Thread_local unsigned open_count;

static struct pipe *pipe_open(void)
{
    struct pipe *pipe = calloc(1, sizeof *pipe);
    int ends[2];

    if (pipe == NULL || pipe2(ends, O_NONBLOCK | O_CLOEXEC) != 0) {
        free(pipe);
        return NULL;
    }
    pipe->read_end = ends[0];
    pipe->write_end = ends[1];
    /* Past the user's quota this fails, and the pipe works at its default size. */
    fcntl(pipe->write_end, F_SETPIPE_SZ, PIPE_CAPACITY);
    open_count++;
    return pipe;
}

static void pipe_close(struct pipe *pipe)
{
    close(pipe->read_end);
    close(pipe->write_end);
    free(pipe);
    open_count--;
}

struct pipe *pipe_take(void)
{
    struct pipe *pipe = spares;

    if (pipe == NULL)
        return open_count < PIPES_PER_THREAD ? pipe_open() : NULL;
    spares = pipe->next_spare;
    return pipe;
}

void pipe_release(struct pipe *pipe)
{
    if (pipe == NULL)
        return;
    if (pipe->size > 0) {
        pipe_close(pipe);
        return;
    }
    pipe->next_spare = spares;
    spares = pipe;
}

void pipes_close(void)
{
    while (spares != NULL)
        pipe_close(pipe_take());
}
