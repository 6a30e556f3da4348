/* The stream in front of a remote upstream: it gives the request the remote names, and the reply
 * ours. */
#include "base/block.h"
#include "base/list.h"
#include "proxy/access.h"
#include "proxy/json_domain.h"
#include "proxy/remote.h"

/* How one side spells the address of a sandbox. */
struct side {
    struct slice scheme;
    struct slice domain; /* ours has the port that the client used */
};

struct translator {
    struct stream stream;
    struct stream *upstream;
    struct side local, remote;
    struct slice host, local_host;
    /* As the client sent it: a page's scheme and port need not be those of its request. */
    struct slice origin;
    size_t prefix_size;
    bool is_api, rewrites_body;
    struct json_domain body;
    char text[];
};

typedef void field_fn(const struct translator *translator, const struct field *field,
                      struct buffer *value);

/* Names. */

static struct slice without_port(struct slice authority)
{
    struct slice port;

    return authority_split(authority, &port);
}

/* The parts of "[scheme:]//authority[rest]". The authority is empty for any other reference. */
struct url {
    struct slice authority, rest;
    bool is_websocket;
};

static struct url split_url(struct slice text)
{
    struct slice rest = text, scheme = slice_split(&rest, ':');
    bool is_websocket =
        slice_equals_nocase(scheme, SLICE("ws")) || slice_equals_nocase(scheme, SLICE("wss"));
    size_t size = 0;

    if (!is_websocket && !slice_equals_nocase(scheme, SLICE("http")) &&
        !slice_equals_nocase(scheme, SLICE("https")))
        rest = text;
    if (!slice_starts_with(rest, SLICE("//")))
        return (struct url){ 0 };
    rest = slice_skip(rest, 2);
    while (size < rest.size && !slice_contains(SLICE("/?#"), rest.data[size]))
        size++;
    return (struct url){ slice_first(rest, size), slice_skip(rest, size), is_websocket };
}

/* Writes nothing unless the URL's host is a sandbox or the API in the domain of `from`. */
static void move_url(struct slice text, const struct side *from, const struct side *to,
                     struct buffer *out)
{
    struct url url = split_url(text);
    struct slice domain = without_port(url.authority), label = slice_split(&domain, '.');
    bool is_sandbox = label.size > 0 && label.data[0] >= '0' && label.data[0] <= '9' &&
                      slice_contains(label, '-');

    if (!slice_equals_nocase(domain, without_port(from->domain)) ||
        !(is_sandbox || slice_equals_nocase(label, SLICE("api"))))
        return;
    buffer_printf(out, "%s%.*s://%.*s.%.*s%.*s", url.is_websocket ? "ws" : "http",
                  SLICE_ARGS(slice_skip(to->scheme, strlen("http"))), SLICE_ARGS(label),
                  SLICE_ARGS(to->domain), SLICE_ARGS(url.rest));
}

static void move_url_here(const struct translator *translator, struct slice text,
                          struct buffer *out)
{
    struct url url = split_url(text);

    /* An API with an address of its own is in neither domain. */
    if (translator->is_api && slice_equals_nocase(url.authority, translator->host))
        buffer_printf(out, "%.*s://%.*s%.*s", SLICE_ARGS(translator->local.scheme),
                      SLICE_ARGS(translator->local_host), SLICE_ARGS(url.rest));
    else
        move_url(text, &translator->remote, &translator->local, out);
}

/* Without its Domain, which a browser would refuse, a cookie stays with the host that set it. */
static void drop_cookie_domain(struct slice cookie, struct buffer *out)
{
    buffer_append(out, slice_split(&cookie, ';'));
    while (cookie.size > 0) {
        struct slice attribute = slice_split(&cookie, ';'), value = attribute;

        if (!slice_equals_nocase(slice_trim(slice_split(&value, '=')), SLICE("Domain")))
            buffer_printf(out, ";%.*s", SLICE_ARGS(attribute));
    }
}

static bool is_named(const struct field *field, const char *name)
{
    return slice_equals_nocase(field->name, slice_of(name));
}

/* An app that compares Origin or Referer with Host must still see its own page's requests. */
static void translate_request_field(const struct translator *translator, const struct field *field,
                                    struct buffer *value)
{
    if (field->id == FIELD_ORIGIN || field->id == FIELD_REFERER)
        move_url(field->value, &translator->local, &translator->remote, value);
    else if (translator->is_api && is_named(field, "Accept-Encoding"))
        buffer_append(value, SLICE("identity"));
}

static bool echoes_origin(const struct translator *translator, struct slice allowed)
{
    struct buffer sent = { 0 };

    move_url(translator->origin, &translator->local, &translator->remote, &sent);
    bool echoes = buffer_size(&sent) > 0 && slice_equals_nocase(allowed, buffer_view(&sent));

    buffer_clear(&sent);
    return echoes;
}

static void translate_reply_field(const struct translator *translator, const struct field *field,
                                  struct buffer *value)
{
    if (field->id == FIELD_SET_COOKIE)
        drop_cookie_domain(field->value, value);
    else if (is_named(field, "Location") || is_named(field, "Content-Location"))
        move_url_here(translator, field->value, value);
    else if (is_named(field, "Access-Control-Allow-Origin") &&
             echoes_origin(translator, field->value))
        buffer_append(value, translator->origin);
}

/* Heads. */

/* The same, with fields of its own. Those for which `translate` writes a value get that, in space.
 */
static struct head translate_head(const struct translator *translator, const struct head *head,
                                  field_fn *translate, struct buffer *space)
{
    struct head copy = { .method = head->method,
                         .target = head->target,
                         .status = head->status,
                         .reason = head->reason,
                         .version = head->version,
                         .upgrade = head->upgrade,
                         .content_length = head->content_length };

    for (uint32_t i = 0; i < head->count; i++) {
        struct field field = head->fields[i];
        size_t before = buffer_size(space);

        translate(translator, &field, space);
        if (buffer_size(space) > before)
            field.value = (struct slice){ NULL, buffer_size(space) - before };
        head_add_field(&copy, field);
    }
    /* Only now has the space stopped moving. */
    struct slice values = buffer_view(space);

    for (struct field *field = copy.fields; field != NULL && field < copy.fields + copy.count;
         field++) {
        if (field->value.data == NULL) {
            field->value = slice_first(values, field->value.size);
            values = slice_skip(values, field->value.size);
        }
    }
    copy.failed |= space->failed;
    return copy;
}

static struct translator *translator_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct translator, stream);
}

static void send_head(struct stream *stream, const struct head *request, bool end)
{
    const struct translator *translator = translator_of(stream);
    struct buffer values = { 0 }, path = { 0 };
    struct head head = translate_head(translator, request, translate_request_field, &values);

    head.authority = translator->host;
    if (translator->prefix_size > 0) {
        struct slice rest = slice_skip(request->target, translator->prefix_size);

        buffer_printf(&path, "%s%.*s", slice_starts_with(rest, SLICE("/")) ? "" : "/",
                      SLICE_ARGS(rest));
        head.target = buffer_view(&path);
        head.failed |= path.failed;
    }
    head_remove(&head, FIELD_BIT(FIELD_PROXY_AUTHORIZATION));
    head_add_known(&head, FIELD_CDN_LOOP, SLICE(LOOP_MARK));
    stream_send_head(translator->upstream, &head, end);
    head_release(&head);
    buffer_clear(&values);
    buffer_clear(&path);
}

static bool has_plain_json(const struct head *reply)
{
    struct slice parameters = head_value(reply, FIELD_CONTENT_TYPE);
    struct slice coding = head_value_named(reply, SLICE("Content-Encoding"));

    return reply->status >= 200 && reply->status != 206 &&
           (coding.size == 0 || slice_equals_nocase(coding, SLICE("identity"))) &&
           slice_equals_nocase(slice_trim(slice_split(&parameters, ';')),
                               SLICE("application/json"));
}

/* The owner may close the stream in any event, so nothing of the translator is used after one. */
static void on_head(void *owner, const struct head *reply, bool end)
{
    struct translator *translator = owner;
    struct buffer values = { 0 };
    struct head head = translate_head(translator, reply, translate_reply_field, &values);

    translator->rewrites_body = translator->is_api && !end && has_plain_json(reply);
    if (translator->rewrites_body) {
        head.content_length = LENGTH_UNKNOWN;
        head_remove(&head, FIELD_BIT(FIELD_CONTENT_LENGTH));
    }
    translator->stream.events->on_head(translator->stream.owner, &head, end);
    head_release(&head);
    buffer_clear(&values);
}

static void on_data(void *owner, struct piece piece, bool end)
{
    struct translator *translator = owner;
    const struct stream *stream = &translator->stream;
    struct buffer body = { 0 };

    if (translator->rewrites_body) {
        json_domain_rewrite(&translator->body, piece.bytes, end, &body);
        piece.bytes = buffer_view(&body);
    }
    if (body.failed)
        stream->events->on_cut(stream->owner, CUT_EXHAUSTED, "out of memory");
    else if (end || piece.bytes.size > 0)
        stream->events->on_data(stream->owner, piece, end);
    buffer_clear(&body);
}

/* All else passes as it is. */

static void on_trailers(void *owner, const struct head *trailers)
{
    const struct stream *stream = &((struct translator *)owner)->stream;

    stream->events->on_trailers(stream->owner, trailers);
}

static void on_cut(void *owner, enum cut cut, const char *why)
{
    const struct stream *stream = &((struct translator *)owner)->stream;

    stream->events->on_cut(stream->owner, cut, why);
}

static void on_writable(void *owner)
{
    const struct stream *stream = &((struct translator *)owner)->stream;

    stream->events->on_writable(stream->owner);
}

static size_t owners_room(void *owner)
{
    const struct stream *stream = &((struct translator *)owner)->stream;

    return stream->events->room(stream->owner);
}

static void send_data(struct stream *stream, struct piece piece, bool end)
{
    stream_send_data(translator_of(stream)->upstream, piece, end);
}

static void send_trailers(struct stream *stream, const struct head *trailers)
{
    stream_send_trailers(translator_of(stream)->upstream, trailers);
}

static size_t room(struct stream *stream)
{
    return stream_room(translator_of(stream)->upstream);
}

static void resume(struct stream *stream)
{
    stream_resume(translator_of(stream)->upstream);
}

static void close_both(struct stream *stream)
{
    stream_close(translator_of(stream)->upstream);
    block_free(translator_of(stream));
}

static struct slice keep(char **at, struct slice text)
{
    struct slice kept = { *at, text.size };

    *at = slice_copy(*at, text);
    return kept;
}

/* A reply may outlast both the request's head and the options. */
static struct translator *translator_new(const struct forwarding *from)
{
    const struct proxy_options *options = from->options;
    struct slice authority = from->request->authority;
    struct slice origin = head_value(from->request, FIELD_ORIGIN);
    struct slice port = slice_skip(authority, without_port(authority).size);
    struct slice ours =
        from->target->domain.size > 0 ? from->target->domain : slice_of(options->domains[0]);
    struct slice theirs = slice_of(options->remote.domain);
    char host[REMOTE_HOST_SIZE];

    remote_write_host(host, options, from->target);
    struct translator *translator =
        block_zeroed(sizeof *translator + strlen(host) + authority.size + origin.size + ours.size +
                     port.size + theirs.size);

    if (translator == NULL)
        return NULL;
    char *at = translator->text;

    translator->host = keep(&at, slice_of(host));
    translator->local_host = keep(&at, authority);
    translator->origin = keep(&at, origin);
    translator->remote.scheme =
        slice_of(remote_server(options, from->target)->tls ? "https" : "http");
    translator->remote.domain = keep(&at, theirs);
    translator->local.scheme = slice_of(from->peer->secure ? "https" : "http");
    translator->local.domain = keep(&at, ours);
    translator->local.domain.size += keep(&at, port).size;
    translator->prefix_size = from->target->prefix.size;
    translator->is_api = from->target->source == TARGET_API;
    translator->body.from = translator->remote.domain;
    translator->body.to = translator->local.domain;
    return translator;
}

struct stream *remote_translate(struct stream *upstream, const struct forwarding *forwarding)
{
    static const struct stream_ops ops = { send_head, send_data, send_trailers,
                                           room,      resume,    close_both };
    static const struct stream_events events = { on_head, on_data,     on_trailers,
                                                 on_cut,  on_writable, owners_room };
    struct translator *translator = translator_new(forwarding);

    if (translator == NULL) {
        stream_close(upstream);
        return NULL;
    }
    translator->stream.ops = &ops;
    translator->upstream = upstream;
    stream_attach(upstream, &events, translator);
    return &translator->stream;
}
