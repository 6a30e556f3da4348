#include "profiles/e2b/errors.h"

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/invariant.h"

static const struct phrase {
    const char *text;
    bool is_plain; /* neither JSON nor a page */
} phrases[FAILURE_COUNT] = {
    [FAILURE_BAD_HOST] = { "Invalid host", true },
    [FAILURE_BAD_ID] = { "Invalid sandbox ID", true },
    [FAILURE_BAD_PORT] = { "Invalid sandbox port", true },
    [FAILURE_MISSING_HEADER] = { "missing header", true },
    [FAILURE_UPSTREAM_BROKE] = { "Failed to route request to sandbox", true },
    [FAILURE_BAD_REPLY] = { "Failed to route request to sandbox", true },
    [FAILURE_RESERVED_PATH] = { "This endpoint is reserved for the E2B control plane and is not "
                                "reachable through the sandbox URL" },
    [FAILURE_RESUME_REFUSED] = { "This sandbox can't be resumed with the credentials provided. "
                                 "Check your access token and try again." },
    [FAILURE_RESUME_LIMITED] = { "Sandbox limit reached" },
};

static bool mentions(struct slice text, const char *word)
{
    for (; text.size > 0; text = slice_skip(text, 1)) {
        if (slice_starts_with_nocase(text, slice_of(word)))
            return true;
    }
    return false;
}

static bool is_from_script(const struct head *request)
{
    struct slice mode = head_value(request, FIELD_FETCH_MODE);

    if (mode.size > 0 && token_list_has(SLICE("cors, no-cors, same-origin, websocket"), mode))
        return true;
    return !slice_equals_nocase(mode, SLICE("navigate")) &&
           head_value_named(request, SLICE("X-Requested-With")).size > 0;
}

static bool wants_page(const struct head *request)
{
    static const char *const browsers[] = { "mozilla", "chrome", "safari", "firefox",
                                            "edge",    "opera",  "msie" };
    struct slice accept = head_value(request, FIELD_ACCEPT),
                 agent = head_value(request, FIELD_USER_AGENT);

    if ((mentions(accept, "application/json") && !mentions(accept, "text/html")) ||
        is_from_script(request))
        return false;
    for (size_t i = 0; i < COUNT_OF(browsers); i++) {
        if (mentions(agent, browsers[i]))
            return true;
    }
    return false;
}

static void write_plainly(struct failure_wording *wording)
{
    wording->form = FORM_OWN;
    wording->content_type = SLICE("text/plain; charset=utf-8");
    buffer_printf(&wording->body, "%s\n", wording->message);
}

/* A path that is not UTF-8 is left out. */
static void write_with_path(struct failure_wording *wording, const struct failure_report *report,
                            struct slice target)
{
    struct slice path = slice_split(&target, '?');
    json_t *json = json_pack("{s:s, s:o*, s:i, s:s, s:s#}", "message", wording->message, "path",
                             json_stringn(path.data, path.size), "code", (int)wording->status,
                             "reason", failure_info(report->failure)->reason, "requestId",
                             report->request_id, REQUEST_ID_SIZE);
    char *text = json_dumps(json, JSON_COMPACT);

    wording->form = FORM_OWN;
    wording->content_type = SLICE("application/json; charset=utf-8");
    buffer_append(&wording->body, slice_of(text));
    wording->body.failed |= text == NULL;
    free(text);
    json_decref(json);
}

void e2b_word_failure(struct failure_wording *wording, const struct failure_report *report,
                      const struct head *request)
{
    const struct phrase *phrase = &phrases[report->failure];
    bool api_has_words = report->failure == FAILURE_RESUME_LIMITED && report->detail != NULL;

    if (phrase->text != NULL)
        snprintf(wording->message, sizeof wording->message, "%s",
                 api_has_words ? report->detail : phrase->text);
    if (wording->form != FORM_PAGE && wording->form != FORM_JSON)
        return;
    if (phrase->is_plain)
        write_plainly(wording);
    else if (wants_page(request))
        wording->form = FORM_PAGE;
    else if (report->failure == FAILURE_RESERVED_PATH)
        write_with_path(wording, report, request->target);
    else
        wording->form = FORM_JSON;
}
