#include "proxy/failure_advice.h"

#include "proxy/options.h"

#define ADDRESS_FORM                                                                               \
    "<p>A sandbox's address begins with a port from 1 to 65535, a hyphen and the sandbox's ID, "   \
    "as in <code>3000-abc123</code>, and then comes the domain. Check that the link is whole."
#define DEV_ADDRESS_FORM                                                                           \
    "<p>The gateway is running, and finds its target in the host name. For a server on port 3000 " \
    "of this machine, open<pre>3000-local.{gateway}</pre>"                                         \
    "<p>For a sandbox or a named route, put its ID in place of <code>local</code>."
#define NEEDS_LINK                                                                                 \
    "<p>A browser gets in with a signed link: ask the sandbox's owner for a new one. Programs "    \
    "send the sandbox's traffic token in the header <code>e2b-traffic-access-token</code>."
#define DEV_NEEDS_LINK                                                                             \
    "<p>A browser gets in with a signed link. With a <code>link-secret</code> set, this prints "   \
    "one:<pre>sandgate sign {id} {port}</pre>"
#define BAD_LINK "<p>Your signed link, or its cookie, is not valid."
#define BAD_TOKEN "<p>The traffic token that came with the request is not valid."
#define EXPLAIN "<pre>sandgate explain {port}-{id}.{gateway}</pre>"
#define DEV_EXPLAIN "<p>This shows each step that the request takes, and where it stops:" EXPLAIN
#define TRY_SOON "<p>This is trouble in the platform, and not in your app. Try again in a moment."

struct row {
    const char *anywhere;
    const char *in_dev; /* NULL for the same */
    bool waiting_helps;
};

static const struct row rows[FAILURE_COUNT] = {
    [FAILURE_BAD_HOST] = { ADDRESS_FORM, DEV_ADDRESS_FORM },
    [FAILURE_BAD_ID] = { ADDRESS_FORM, DEV_ADDRESS_FORM },
    [FAILURE_BAD_PORT] = { ADDRESS_FORM, DEV_ADDRESS_FORM },
    [FAILURE_WRONG_DOMAIN] = { "<p>Check the domain in the link. If it is right, the gateway's "
                               "operator has to add it to <code>domain</code>.",
                               DEV_ADDRESS_FORM },
    [FAILURE_TOKEN_MISSING] = { NEEDS_LINK, DEV_NEEDS_LINK },
    [FAILURE_TOKEN_WRONG] = { BAD_TOKEN NEEDS_LINK, BAD_TOKEN DEV_NEEDS_LINK },
    [FAILURE_PASS_REFUSED] = { BAD_LINK NEEDS_LINK, BAD_LINK DEV_NEEDS_LINK },
    [FAILURE_ADDRESS_FORBIDDEN] = { "<p>Correct the route's <code>address</code>. One on loopback "
                                    "works only for the <code>ports</code> that the route lists." },
    [FAILURE_CROSS_SITE] = { "<p>This keeps websites away from the servers on your machine. If you "
                             "trust the page that led here, start the gateway with its origin:"
                             "<pre>sandgate dev --allow-origin https://example.com</pre>" },
    [FAILURE_RESUME_REFUSED] = { "<p>Its owner has to resume it, or allow requests to wake it." },
    [FAILURE_RESUME_LIMITED] = { "<p>Stop or pause another sandbox, or try again later." },
    [FAILURE_RESERVED_PATH] = { "<p>Use the platform's API or SDK to control the sandbox." },
    [FAILURE_TARGET_TOO_LONG] = { "<p>Send the data in the request's body instead." },
    [FAILURE_HEAD_TOO_LARGE] = { "<p>Large cookies are the usual cause. Clear this site's cookies, "
                                 "and reload." },
    [FAILURE_TOO_MANY_REQUESTS] = { "<p>Open streams and WebSockets count too. Close other tabs "
                                    "and "
                                    "clients of this sandbox, and reload." },
    [FAILURE_NOT_FOUND] = { "<p>No sandbox has the ID <code>{id}</code>. It may have timed out or "
                            "been stopped. Check the link, or start a new sandbox and open its "
                            "address.",
                            "<p>No route is named <code>{id}</code>. To give this name to a server "
                            "on this machine, run<pre>sandgate route set {id} localhost</pre>"
                            "<p><code>sandgate route list</code> shows the names that exist." },
    [FAILURE_PORT_NOT_OPEN] = { "<p>Nothing answers on port {port} of <code>{id}</code>. Start "
                                "your "
                                "server on that port. If it runs already, make it listen on "
                                "<code>0.0.0.0</code>, and check that the sandbox exposes the "
                                "port.",
                                "<p>Nothing answers on port {port} of <code>{id}</code>. Start "
                                "your "
                                "server there. If it runs already, see where the request "
                                "goes:" EXPLAIN,
                                true },
    [FAILURE_UPSTREAM_BROKE] = { "<p>The app on port {port} took the connection, and closed it "
                                 "without a reply. It may have crashed or restarted, or it expects "
                                 "HTTPS. Look at its log, and reload." },
    [FAILURE_BAD_REPLY] = { "<p>What the app on port {port} sent is not HTTP, or its headers are "
                            "too large. Check that a web server has this port, and that it does "
                            "not expect HTTPS." },
    [FAILURE_UPSTREAM_TLS] = { "<p>The route says that port {port} speaks TLS. Check that it does, "
                               "and that the gateway trusts its certificate." },
    [FAILURE_UPSTREAM_SILENT] = { "<p>The app on port {port} has the request, but never answered. "
                                  "See whether it hangs, or is stopped in a debugger." },
    [FAILURE_STORE_UNAVAILABLE] = { TRY_SOON, "<p>Check that Redis runs where <code>--redis</code> "
                                              "says. The gateway reconnects by itself." },
    [FAILURE_RECORD_UNREADABLE] = { "<p>The platform has to write this sandbox's route again. The "
                                    "gateway's log says what is wrong with it.",
                                    DEV_EXPLAIN },
    [FAILURE_NODE_UNREACHABLE] = { TRY_SOON, DEV_EXPLAIN },
    [FAILURE_REMOTE_UNREACHABLE] = { "<p>Check the address in <code>--upstream</code>, and your "
                                     "VPN or port forward. If its certificate is from a CA of its "
                                     "own, give that with <code>--upstream-ca</code>." },
    [FAILURE_API_UNREACHABLE] = { TRY_SOON,
                                  "<p>Check that it runs where <code>--api</code> says." },
    [FAILURE_RESUME_FAILED] = { TRY_SOON, "<p>Check the server at <code>--resume-url</code>. The "
                                          "gateway's log says how it failed." },
    [FAILURE_NOT_READY] = { TRY_SOON },
    [FAILURE_TRANSITIONING] = { "<p>It is being paused or resumed, which takes a few seconds." },
    [FAILURE_UNAUTHORIZED] = { "<p>Send the access token that the platform gave for this sandbox. "
                               "If it has expired, get a new one." },
    [FAILURE_OVERLOADED] = { TRY_SOON },
    [FAILURE_PAUSED] = { "<p>Resume <code>{id}</code> with the platform's SDK, API or dashboard.",
                         NULL, true },
    [FAILURE_WAKING] = { "<p>It was paused, and your visit is resuming it. You need do nothing.",
                         NULL, true },
    [FAILURE_LOOP] = { "<p>The route, or a proxy inside the sandbox, points back at the gateway. "
                       "Point it at the app itself." },
};

struct advice failure_advice(const struct failure_report *report)
{
    const struct row *row = &rows[report->failure];
    bool dev = report->options != NULL && report->options->dev;

    if (dev && report->failure == FAILURE_PORT_NOT_OPEN &&
        slice_equals(report->sandbox_id, SLICE("local")))
        return (struct advice){ "<p>Nothing listens on <code>localhost:{port}</code>. Start your "
                                "server on that port. For a quick try, this serves a directory:"
                                "<pre>python3 -m http.server --bind 127.0.0.1 {port}</pre>",
                                true };
    if (row->anywhere == NULL)
        return (struct advice){ "<p>If a reload does not help, give the gateway's operator the "
                                "details below." };
    return (struct advice){ dev && row->in_dev != NULL ? row->in_dev : row->anywhere,
                            row->waiting_helps };
}
