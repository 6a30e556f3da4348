#include "proxy/failure_page.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <stdio.h>

#include "page_files.h"
#include "proxy/failure_advice.h"
#include "proxy/options.h"
#include "proxy/request_kind.h"

enum {
    BASE64_DIGEST_SIZE = 4 * ((SHA256_DIGEST_LENGTH + 2) / 3) + 1,
};

#define POLICY "default-src 'none'; style-src 'unsafe-inline'; img-src data:"

/* A reload would send anything else a second time. */
static bool may_reload(const struct head *request)
{
    return slice_equals(request->method, SLICE("GET"));
}

bool failure_page_beats_waiting(const struct head *request)
{
    /* Some libraries ask for HTML too, but only browsers send one of these. */
    return may_reload(request) && request_is_navigation(request) &&
           (head_has(request, FIELD_FETCH_MODE) ||
            head_value_named(request, SLICE("Upgrade-Insecure-Requests")).size > 0);
}

bool failure_page_is_asking(const struct head *request)
{
    return slice_equals(request->method, SLICE("OPTIONS")) &&
           head_value_named(request, SLICE("Sandgate-Waiting")).size > 0;
}

/* Lets our one script run, and ask its own origin. Empty when memory has run out. */
static struct slice policy_with_script(void)
{
    static _Thread_local char policy[sizeof POLICY + BASE64_DIGEST_SIZE + 64];
    unsigned char digest[SHA256_DIGEST_LENGTH], text[BASE64_DIGEST_SIZE];

    if (policy[0] == '\0' &&
        SHA256((const unsigned char *)FILE_failure_js, sizeof FILE_failure_js - 1, digest)) {
        EVP_EncodeBlock(text, digest, sizeof digest);
        snprintf(policy, sizeof policy, POLICY "; connect-src 'self'; script-src 'sha256-%s'",
                 text);
    }
    return slice_of(policy);
}

static void append_escaped(struct buffer *page, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (slice_contains(SLICE("<>&\"'"), text.data[i]))
            buffer_printf(page, "&#%d;", text.data[i]);
        else
            buffer_append(page, (struct slice){ text.data + i, 1 });
    }
}

static void append_value(struct buffer *page, struct slice name, const struct head *request,
                         const struct failure_report *report)
{
    const struct proxy_options *options = report->options;
    struct slice port;
    uint16_t number;

    if (slice_equals(name, SLICE("id"))) {
        append_escaped(page, report->sandbox_id);
    } else if (slice_equals(name, SLICE("port"))) {
        buffer_printf(page, "%u", report->port);
    } else if (slice_equals(name, SLICE("gateway"))) {
        append_escaped(page, slice_of(options->domain_count > 0 ? options->domains[0] : "DOMAIN"));
        authority_split(request->authority, &port);
        if (port_parse(port, &number))
            buffer_printf(page, ":%u", number);
    }
}

static void append_filled(struct buffer *page, const char *pattern, const struct head *request,
                          const struct failure_report *report)
{
    for (struct slice rest = slice_of(pattern); rest.size > 0;) {
        buffer_append(page, slice_split(&rest, '{'));
        append_value(page, slice_split(&rest, '}'), request, report);
    }
}

static void append_facts(struct buffer *page, const struct failure_report *report)
{
    buffer_append(page, SLICE("<dl>"));
    if (report->sandbox_id.size > 0) {
        buffer_append(page, SLICE("<dt>Sandbox<dd>"));
        append_escaped(page, report->sandbox_id);
        buffer_printf(page, "<dt>Port<dd>%u", report->port);
    }
    buffer_printf(page, "<dt>Reason<dd>%s<dt>Request<dd>%.*s</dl>\n",
                  failure_info(report->failure)->reason, REQUEST_ID_SIZE, report->request_id);
}

/* What our own message says to programs is left to the advice. A dialect's is shown whole. */
static struct slice heading_of(struct slice message, struct slice ours)
{
    static const struct slice is_private = SLICE_INIT("The sandbox is private");

    if (!slice_starts_with(message, ours))
        return message;
    return slice_starts_with(ours, is_private) ? is_private : slice_split(&ours, ';');
}

void failure_page_write(struct head *reply, struct failure_wording *wording,
                        const struct head *request, const struct failure_report *report)
{
    const struct failure_info *info = failure_info(report->failure);
    struct buffer *page = &wording->body;
    struct advice advice = failure_advice(report);
    bool waits = advice.waiting_helps && may_reload(request);
    struct slice policy = waits ? policy_with_script() : SLICE(POLICY),
                 heading = heading_of(slice_of(wording->message), slice_of(info->message)),
                 status = status_reason(reply->status);

    page->failed |= policy.size == 0;
    head_add_known(reply, FIELD_CONTENT_TYPE, SLICE("text/html; charset=utf-8"));
    head_add(reply, SLICE("Content-Security-Policy"), policy);
    /* The empty icon spares the gateway a second request that must fail too. */
    buffer_append(page,
                  SLICE("<!doctype html>\n<html lang=en><meta charset=utf-8>"
                        "<meta name=viewport content=\"width=device-width,initial-scale=1\">"
                        "<link rel=icon href=data:,><style>" FILE_failure_css "</style><title>"));
    append_escaped(page, heading);
    buffer_printf(page, "</title>\n<main%s><p class=status>%u %.*s<h1>",
                  waits ? " class=waits" : "", reply->status, SLICE_ARGS(status));
    append_escaped(page, heading);
    buffer_append(page, SLICE("</h1>\n"));
    /* A missing token's detail is about the header, which the heading leaves out. */
    if (report->detail != NULL && heading.data != wording->message &&
        report->failure != FAILURE_TOKEN_MISSING) {
        buffer_append(page, SLICE("<p class=cause>"));
        append_escaped(page, slice_of(report->detail));
    }
    append_filled(page, advice.html, request, report);
    if (waits)
        buffer_printf(page, "\n<p id=watch role=status data-reason=%s></p>", info->reason);
    append_facts(page, report);
    buffer_append(page, waits ? SLICE("</main><script>" FILE_failure_js "</script></html>\n")
                              : SLICE("</main></html>\n"));
}
