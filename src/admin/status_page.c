#include "admin/status_page.h"

#include "base/invariant.h"
#include "page_files.h"

#define SCRIPT "text/javascript; charset=utf-8"

static const struct {
    struct slice name, content;
    const char *type;
} files[] = {
    { SLICE_INIT("status.css"), SLICE_INIT(FILE_status_css), "text/css; charset=utf-8" },
    { SLICE_INIT("icon.svg"), SLICE_INIT(FILE_icon_svg), "image/svg+xml" },
    { SLICE_INIT("status.js"), SLICE_INIT(FILE_status_js), SCRIPT },
    { SLICE_INIT("api.js"), SLICE_INIT(FILE_api_js), SCRIPT },
    { SLICE_INIT("charts.js"), SLICE_INIT(FILE_charts_js), SCRIPT },
    { SLICE_INIT("explain.js"), SLICE_INIT(FILE_explain_js), SCRIPT },
    { SLICE_INIT("routes.js"), SLICE_INIT(FILE_routes_js), SCRIPT },
    { SLICE_INIT("view.js"), SLICE_INIT(FILE_view_js), SCRIPT },
};

/* The page holds a token and shows what strangers sent, so no text may ever become markup. */
static void get_page(struct call *call)
{
    call_add_field(call, SLICE("Content-Security-Policy"),
                   SLICE("default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
                         "connect-src 'self'; base-uri 'none'; form-action 'none'; "
                         "frame-ancestors 'none'; require-trusted-types-for 'script'"));
    call_add_field(call, SLICE("Referrer-Policy"), SLICE("no-referrer"));
    call_reply_text(call, 200, "text/html; charset=utf-8", SLICE(FILE_status_html));
}

static void get_file(struct call *call)
{
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        if (slice_equals(call->id, files[i].name)) {
            call_reply_text(call, 200, files[i].type, files[i].content);
            return;
        }
    }
    call_fail(call, CALL_NOT_FOUND, "the status page has no such file");
}

const struct admin_endpoint status_page_endpoints[] = {
    { "GET", "/", get_page, ENDPOINT_PUBLIC | ENDPOINT_NOT_FOR_PROBES },
    { "GET", "/page/{name}", get_file, ENDPOINT_PUBLIC | ENDPOINT_NOT_FOR_PROBES },
    { 0 },
};
