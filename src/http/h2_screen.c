/* Looks at the start of each frame before nghttp2 does, which passes over some in silence: it keeps
 * neither closed streams nor priorities for us. Here a client's faults with those are answered, and
 * every frame counts toward a flood. */
#include "http/h2.h"

enum {
    PRIORITY_SIZE = 5
};

static uint32_t read_number(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;

    for (size_t i = 0; i < size; i++)
        number = number << 8 | bytes[i];
    return number;
}

static int32_t read_id(const uint8_t *bytes)
{
    return (int32_t)(read_number(bytes, 4) & INT32_MAX);
}

static size_t start_size(const struct h2_screen *screen)
{
    bool is_priority = screen->seen >= H2_FRAME_HEADER_SIZE &&
                       screen->start[3] == NGHTTP2_PRIORITY &&
                       read_number(screen->start, 3) == PRIORITY_SIZE;

    return is_priority ? sizeof screen->start : H2_FRAME_HEADER_SIZE;
}

static bool was_closed_by_peer(const struct h2_session *session, int32_t id)
{
    return id % 2 == 1 && id > session->screen.highest_reset_id &&
           id <= nghttp2_session_get_last_proc_stream_id(session->engine) &&
           nghttp2_session_get_stream_remote_close(session->engine, id) < 0;
}

static bool frame_is_fatal(struct h2_session *session)
{
    const struct h2_screen *screen = &session->screen;
    int32_t id = read_id(screen->start + 5);

    switch (screen->start[3]) {
    case NGHTTP2_PRIORITY:
        return id == 0 || (screen->seen == sizeof screen->start &&
                           id == read_id(screen->start + H2_FRAME_HEADER_SIZE));
    case NGHTTP2_HEADERS:
        return was_closed_by_peer(session, id);
    case NGHTTP2_DATA:
        /* A client's last DATA may race with its own reset, which is no reason to end the rest. */
        if (was_closed_by_peer(session, id)) {
            h2_screen_note_reset(session, id);
            nghttp2_submit_rst_stream(session->engine, NGHTTP2_FLAG_NONE, id,
                                      NGHTTP2_STREAM_CLOSED);
        }
        return false;
    default:
        return false;
    }
}

void h2_screen_note_reset(struct h2_session *session, int32_t id)
{
    if (id > session->screen.highest_reset_id)
        session->screen.highest_reset_id = id;
}

size_t h2_screen(struct h2_session *session, struct slice bytes)
{
    struct h2_screen *screen = &session->screen;
    size_t size = 0;

    if (screen->rest == 0) {
        if (screen->seen == 0 && bytes.size >= H2_FRAME_HEADER_SIZE) {
            memcpy(screen->start, bytes.data, H2_FRAME_HEADER_SIZE);
            size = screen->seen = H2_FRAME_HEADER_SIZE;
        }
        while (size < bytes.size && screen->seen < start_size(screen))
            screen->start[screen->seen++] = (uint8_t)bytes.data[size++];
        if (screen->seen < start_size(screen))
            return size;
        h2_session_add_noise(session, 1);
        if (h2_is_server(session) && frame_is_fatal(session))
            return 0;
        screen->rest = H2_FRAME_HEADER_SIZE + read_number(screen->start, 3) - screen->seen;
        screen->seen = 0;
    }
    size_t payload = size_min(screen->rest, bytes.size - size);

    screen->rest -= (uint32_t)payload;
    return size + payload;
}
