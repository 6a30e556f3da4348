#include "profiles/e2b/health.h"

static void report_health(struct call *call)
{
    bool is_ready = admin_why_unready(call->context) == NULL;

    call_reply_text(call, is_ready ? 200 : 503, "text/plain; charset=utf-8",
                    is_ready ? SLICE("healthy") : SLICE("unhealthy"));
}

struct annex e2b_health_annex(struct admin *admin)
{
    static const struct admin_endpoint endpoints[] = {
        { "*", "*", report_health, ENDPOINT_PUBLIC },
        { 0 },
    };

    return (struct annex){ .endpoints = endpoints, .context = admin };
}
