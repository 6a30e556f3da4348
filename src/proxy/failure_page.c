#include "proxy/failure_page.h"

static const char style[] =
    ":root{color-scheme:light dark}"
    "body{font:17px/1.5 system-ui,sans-serif;max-width:38em;margin:18vh auto 0;padding:0 1.5em}"
    "h1{font-size:1.5em;line-height:1.25;margin:.3em 0 .7em}"
    "small,dt{opacity:.65}"
    "dl{display:grid;grid-template-columns:max-content 1fr;gap:.2em 1.5em}"
    "dd{margin:0;font-family:ui-monospace,monospace;overflow-wrap:anywhere}";

static void append_escaped(struct buffer *page, struct slice text)
{
    for (size_t i = 0; i < text.size; i++) {
        if (slice_contains(SLICE("<>&\"'"), text.data[i]))
            buffer_printf(page, "&#%d;", text.data[i]);
        else
            buffer_append(page, (struct slice){ text.data + i, 1 });
    }
}

void failure_page_write(struct buffer *page, const struct failure_report *report,
                        const char *message)
{
    const struct failure_info *info = failure_info(report->failure);
    struct slice status = status_reason(info->status);

    buffer_printf(page,
                  "<!doctype html>\n<html lang=en><meta charset=utf-8>"
                  "<meta name=viewport content=\"width=device-width,initial-scale=1\">"
                  "<title>%u %.*s</title><style>%s</style>\n<small>%u %.*s</small><h1>",
                  info->status, SLICE_ARGS(status), style, info->status, SLICE_ARGS(status));
    append_escaped(page, slice_of(message));
    buffer_append(page, SLICE("</h1>\n<dl>"));
    if (report->sandbox_id.size > 0) {
        buffer_append(page, SLICE("<dt>Sandbox<dd>"));
        append_escaped(page, report->sandbox_id);
        buffer_printf(page, "<dt>Port<dd>%u", report->port);
    }
    buffer_printf(page, "<dt>Reason<dd>%s<dt>Request<dd>%.*s</dl></html>\n", info->reason,
                  REQUEST_ID_SIZE, report->request_id);
}
