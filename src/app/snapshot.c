#include "app/snapshot.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "app/admin_tokens.h"
#include "app/machine.h"
#include "app/platform.h"
#include "app/sources.h"
#include "base/hash.h"
#include "base/sink.h"

/* 0 when the file holds no certificate, which loading it has ruled out unless it changed since. */
static int64_t expiry_of(const char *path)
{
    BIO *file = BIO_new_file(path, "re");
    X509 *certificate = file == NULL ? NULL : PEM_read_bio_X509(file, NULL, NULL, NULL);
    struct tm end;
    bool known = certificate != NULL && ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end);

    X509_free(certificate);
    BIO_free(file);
    ERR_clear_error();
    return known ? timegm(&end) : 0;
}

static bool load_server_tls(struct snapshot *snapshot, struct error *error)
{
    const struct settings *settings = snapshot->settings;
    const char **certificates = settings->tls_cert.items, **keys = settings->tls_key.items;
    size_t count = settings->tls_cert.count;

    if (count == 0)
        return true;
    struct tls_identity *identities = calloc(count, sizeof *identities);

    if (identities == NULL)
        return error_set(error, "out of memory");
    for (size_t i = 0; i < count; i++)
        identities[i] = (struct tls_identity){ certificates[i], keys[i] };
    snapshot->server_tls = tls_server_context(identities, count, error);
    free(identities);
    for (size_t i = 0; snapshot->server_tls != NULL && i < count; i++) {
        int64_t expiry = expiry_of(certificates[i]);

        if (i == 0 || expiry < snapshot->first_expiry)
            snapshot->first_expiry = expiry;
    }
    return snapshot->server_tls != NULL &&
           (tickets_enable(snapshot->server_tls) || error_set(error, "cannot set up TLS tickets"));
}

static bool load_ticket_secrets(struct snapshot *snapshot, struct error *error)
{
    const struct values *files = &snapshot->settings->tls_ticket_secret;

    snapshot->tickets.rotation_ms = snapshot->settings->tls_ticket_rotation_ms;
    for (size_t i = 0; i < files->count; i++) {
        if (!tickets_read_secret(&snapshot->tickets, ((const char **)files->items)[i], error))
            return false;
    }
    return true;
}

static struct named_server server_of(const struct http_origin *origin)
{
    return (struct named_server){ origin->host[0] == '\0' ? NULL : origin->host, origin->port,
                                  origin->tls };
}

static bool load_proxy_options(struct snapshot *snapshot, struct error *error)
{
    const struct settings *settings = snapshot->settings;
    const struct tls_identity *identity = &settings->upstream_identity;
    struct proxy_options *proxy = &snapshot->proxy;

    *proxy = settings->proxy;
    proxy->dialect = &snapshot->dialect;
    proxy->domains = settings->domain.items;
    proxy->domain_count = settings->domain.count;
    proxy->api = server_of(&settings->api);
    proxy->remote.domain = settings->in_dev.upstream_domain;
    proxy->remote.gateway = server_of(&settings->in_dev.upstream);
    proxy->remote.fronts_api = proxy->api.host == NULL;
    if (proxy->remote.fronts_api)
        proxy->api = proxy->remote.gateway;
    proxy->resume = server_of(&settings->resume_url.origin);
    proxy->resume_path = settings->resume_url.path;
    proxy->link_secrets = settings->link_secret.items;
    proxy->link_secret_count = settings->link_secret.count;
    proxy->trusted_proxies = settings->trusted_proxy.items;
    proxy->trusted_proxy_count = settings->trusted_proxy.count;
    proxy->dev = settings->dev;
    proxy->allowed_origins = settings->allow_origin.items;
    proxy->allowed_origin_count = settings->allow_origin.count;
    proxy->upstream_tls =
        tls_client_context(settings->upstream_ca, identity->key == NULL ? NULL : identity, error);
    return proxy->upstream_tls != NULL;
}

bool snapshot_open_log(struct snapshot *snapshot, struct error *error)
{
    const char *path = snapshot->settings->access_log;

    if (slice_equals_nocase(slice_of(path), SLICE("off")))
        return true;
    if (slice_equals_nocase(slice_of(path), SLICE("readable"))) {
        snapshot->proxy.log_style = machine_shows_colour() ? LOG_COLOURED : LOG_READABLE;
        path = "-";
    }
    /* O_NONBLOCK, or a named pipe without a reader would hold up the start. */
    snapshot->proxy.access_log =
        sink_open(strcmp(path, "-") == 0
                      ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0)
                      : open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0640));
    return snapshot->proxy.access_log != NULL ||
           error_set(error, "cannot open the access log %s: %s", path, strerror(errno));
}

struct snapshot *snapshot_new(const struct settings *settings, void *platform_state,
                              struct error *error)
{
    struct snapshot *snapshot = calloc(1, sizeof *snapshot);

    if (snapshot == NULL) {
        error_set(error, "out of memory");
        return NULL;
    }
    snapshot->settings = settings;
    snapshot->dialect.state = platform_state;
    if (!load_server_tls(snapshot, error) || !load_ticket_secrets(snapshot, error) ||
        !load_proxy_options(snapshot, error) ||
        (settings->platform->adapt != NULL &&
         !settings->platform->adapt(&snapshot->dialect, settings, error)) ||
        (snapshot->callers = admin_tokens_load(settings, error)) == NULL) {
        snapshot_free(snapshot);
        return NULL;
    }
    return snapshot;
}

void snapshot_free(struct snapshot *snapshot)
{
    if (snapshot == NULL)
        return;
    tls_context_release(snapshot->server_tls);
    tls_context_release(snapshot->proxy.upstream_tls);
    sink_close(snapshot->proxy.access_log);
    callers_release(snapshot->callers);
    free(snapshot);
}

/* stat() follows links, so this sees Kubernetes swap the directory that a mounted secret is in. */
static uint64_t add_file_version(uint64_t version, const char *path)
{
    struct stat status = { 0 };

    stat(path, &status);
    uint64_t facts[] = { version,
                         status.st_dev,
                         status.st_ino,
                         (uint64_t)status.st_size,
                         (uint64_t)status.st_ctim.tv_sec,
                         (uint64_t)status.st_ctim.tv_nsec };

    return hash_bytes((struct slice){ (const char *)facts, sizeof facts });
}

uint64_t snapshot_files_version(const struct settings *settings)
{
    uint64_t version = 0;

    LIST_EACH (link, &settings->assignments) {
        const struct assignment *assignment = CONTAINER_OF(link, struct assignment, link);
        const struct setting *setting = assignment->setting;

        if (setting->type == &value_file && !(setting->traits & SETTING_FIXED))
            version = add_file_version(version, assignment->text);
    }
    return version;
}
