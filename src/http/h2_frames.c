/* What nghttp2 reports of frames, checked and passed on to their streams. */
#include "http/h2.h"
#include "http/syntax.h"

enum {
    NOISE_PER_FAULT = 50
};

static int on_begin_headers(nghttp2_session *engine, const nghttp2_frame *frame, void *argument)
{
    struct h2_session *session = argument;

    if (session->fields.open)
        h2_fields_clear(&session->fields);
    session->fields.open = true;
    if (!h2_is_server(session) || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct h2_stream *stream = session->role->accept_stream(session, frame->hd.stream_id);

    if (stream == NULL)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->id = frame->hd.stream_id;
    stream->in_engine = true;
    return nghttp2_session_set_stream_user_data(engine, stream->id, stream);
}

static void blame_peer(struct h2_session *session, int32_t id, const char *why)
{
    struct h2_stream *stream = h2_stream_find(session, id);

    if (stream != NULL && stream->fault == NULL)
        stream->fault = why;
    h2_session_add_noise(session, NOISE_PER_FAULT);
}

static void refuse_message(struct h2_stream *stream, const char *why)
{
    blame_peer(stream->session, stream->id, why);
    h2_screen_note_reset(stream->session, stream->id);
    h2_stream_reset(stream, NGHTTP2_PROTOCOL_ERROR);
}

static int on_header(nghttp2_session *engine, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *argument)
{
    struct h2_session *session = argument;
    const char *fault =
        h2_fields_add(&session->fields, (struct slice){ (const char *)name, name_size },
                      (struct slice){ (const char *)value, value_size });

    /* Only a request can be told that it is too large. */
    if (session->fields.oversized && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        fault = H2_HEAD_TOO_LARGE;
    if (fault == NULL)
        return 0;
    struct h2_stream *stream = h2_stream_find(session, frame->hd.stream_id);

    if (stream != NULL)
        refuse_message(stream, fault);
    h2_fields_clear(&session->fields);
    return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static int on_invalid_frame(nghttp2_session *engine, const nghttp2_frame *frame, int error,
                            void *argument)
{
    struct h2_session *session = argument;

    blame_peer(session, frame->hd.stream_id, nghttp2_strerror(error));
    h2_screen_note_reset(session, frame->hd.stream_id);
    h2_fields_clear(&session->fields);
    return 0;
}

static int on_data(nghttp2_session *engine, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t size, void *session)
{
    struct h2_stream *stream = h2_stream_find(session, id);

    h2_session_credit_progress(session);
    if (stream == NULL)
        return 0;
    const char *fault = stream->given_up ? NULL : h2_check_body(stream, size, false);

    if (fault != NULL)
        refuse_message(stream, fault);
    h2_stream_take_data(stream, (struct slice){ (const char *)data, size });
    return 0;
}

static void pass_end(struct h2_stream *stream, struct head *trailers)
{
    const struct stream_events *events = stream->stream.events;

    if (trailers != NULL)
        clean_trailers(trailers);
    if (events == NULL)
        return;
    if (trailers != NULL && trailers->failed)
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    else if (trailers != NULL && trailers->count > 0)
        events->on_trailers(stream->stream.owner, trailers);
    else
        events->on_data(stream->stream.owner, (struct piece){ 0 }, true);
}

static void pass_frame(struct h2_stream *stream, const nghttp2_frame *frame)
{
    struct h2_session *session = stream->session;
    uint8_t type = frame->hd.type;
    bool end = (type == NGHTTP2_DATA || type == NGHTTP2_HEADERS) &&
               (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    bool is_head = type == NGHTTP2_HEADERS && !stream->has_final_head;
    const char *fault = type == NGHTTP2_HEADERS ? h2_check_block(stream, end) : NULL;

    if (fault == NULL && end && !is_head)
        fault = h2_check_body(stream, 0, true);
    stream->input_ended |= end;
    stream->reset_by_peer |= type == NGHTTP2_RST_STREAM;
    if (fault != NULL) {
        refuse_message(stream, fault);
    } else if (is_head) {
        h2_session_credit_progress(session);
        session->role->on_head(stream, end);
    } else if (end) {
        pass_end(stream, type == NGHTTP2_HEADERS ? &session->fields.head : NULL);
    }
}

static int on_frame(nghttp2_session *engine, const nghttp2_frame *frame, void *argument)
{
    struct h2_session *session = argument;
    struct h2_stream *stream = h2_stream_find(session, frame->hd.stream_id);

    if (stream != NULL && !stream->given_up)
        pass_frame(stream, frame);
    if (session->fields.open)
        h2_fields_clear(&session->fields);
    session->role->on_frame(session, stream, frame);
    return 0;
}

static int on_frame_sent(nghttp2_session *engine, const nghttp2_frame *frame, void *argument)
{
    struct h2_session *session = argument;

    if (frame->hd.type == NGHTTP2_RST_STREAM)
        h2_screen_note_reset(session, frame->hd.stream_id);
    else if (frame->hd.type == NGHTTP2_HEADERS)
        h2_forget_unsent_head(session, &frame->headers);
    else if (frame->hd.type == NGHTTP2_GOAWAY && session->role->on_goaway_sent != NULL)
        session->role->on_goaway_sent(session);
    return 0;
}

/* A head that is never sent would leave its stream waiting for ever. */
static int on_frame_not_sent(nghttp2_session *engine, const nghttp2_frame *frame, int error,
                             void *session)
{
    struct h2_stream *stream = h2_stream_find(session, frame->hd.stream_id);

    if (frame->hd.type != NGHTTP2_HEADERS)
        return 0;
    h2_forget_unsent_head(session, &frame->headers);
    if (stream != NULL && frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        h2_stream_reset(stream, NGHTTP2_INTERNAL_ERROR);
    /* That is nghttp2's word for running out of memory while it compresses. */
    return error == NGHTTP2_ERR_HEADER_COMP ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static int on_stream_close(nghttp2_session *engine, int32_t id, uint32_t error_code, void *argument)
{
    struct h2_session *session = argument;
    struct h2_stream *stream = h2_stream_find(session, id);

    if (stream == NULL)
        return 0;
    /* nghttp2 resets some streams for the peer's faults without any other word to us. */
    if (error_code != NGHTTP2_NO_ERROR && error_code != NGHTTP2_REFUSED_STREAM && stream->owned &&
        stream->fault == NULL && !stream->reset_by_peer && !stream->given_up)
        blame_peer(session, id, "the stream broke the rules of HTTP/2");
    if (stream->fault != NULL)
        h2_stream_finish(stream, CUT_MALFORMED, stream->fault);
    else if (error_code == NGHTTP2_REFUSED_STREAM && !stream->has_final_head)
        h2_stream_finish(stream, CUT_UNPROCESSED, "the stream was refused");
    else
        h2_stream_finish(stream, stream->given_up ? CUT_EXHAUSTED : CUT_BROKEN,
                         stream->given_up ? "out of memory" : "the stream was reset");
    return 0;
}

void h2_set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_invalid_frame_recv_callback(callbacks, on_invalid_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_not_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, h2_write_data);
}
