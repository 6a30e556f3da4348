#include "app/dev_authority.h"

#include <errno.h>
#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "app/user_files.h"
#include "base/address.h"
#include "base/log.h"

enum {
    HOUR_S = 3600,
    DAY_S = 24 * HOUR_S,
    CA_DAYS = 3650,
    SERVER_DAYS = 90,
    RENEWAL_DAYS = 30, /* before it expires */
    /* Timers stand still while a laptop sleeps, so the clock is read this often. */
    CHECK_S = 60,
    SERIAL_BITS = 127,
    PRIVATE = S_IRUSR | S_IWUSR,
    PUBLIC = PRIVATE | S_IRGRP | S_IROTH,
};

struct identity {
    X509 *certificate;
    EVP_PKEY *key;
};

/* In OpenSSL's notation. A list ends with a zeroed one. */
struct extension {
    int id;
    const char *value;
};

static void identity_clear(struct identity *identity)
{
    X509_free(identity->certificate);
    EVP_PKEY_free(identity->key);
    *identity = (struct identity){ 0 };
}

/* False unless both are there, and belong together. */
static bool identity_read(struct identity *identity, const char *certificate, const char *key)
{
    BIO *certificate_file = BIO_new_file(certificate, "re"), *key_file = BIO_new_file(key, "re");

    if (certificate_file != NULL && key_file != NULL) {
        identity->certificate = PEM_read_bio_X509(certificate_file, NULL, NULL, "");
        identity->key = PEM_read_bio_PrivateKey(key_file, NULL, NULL, "");
    }
    BIO_free(certificate_file);
    BIO_free(key_file);
    return identity->certificate != NULL && identity->key != NULL &&
           X509_check_private_key(identity->certificate, identity->key) == 1;
}

/* Writes those parts that are not NULL. */
static bool identity_write(const struct identity *parts, const char *path, struct error *error)
{
    BIO *text = BIO_new(BIO_s_secmem());
    bool ok = text != NULL &&
              (parts->certificate == NULL || PEM_write_bio_X509(text, parts->certificate)) &&
              (parts->key == NULL ||
               PEM_write_bio_PrivateKey(text, parts->key, NULL, NULL, 0, NULL, NULL));
    char *data = NULL;
    size_t size = ok ? (size_t)BIO_get_mem_data(text, &data) : 0;

    ok = ok ? user_files_replace(path, (struct slice){ data, size },
                                 parts->key == NULL ? PUBLIC : PRIVATE, error)
            : error_set(error, "out of memory");
    BIO_free(text);
    return ok;
}

static time_t expiry_of(const struct identity *identity)
{
    struct tm end;

    return ASN1_TIME_to_tm(X509_get0_notAfter(identity->certificate), &end) ? timegm(&end) : 0;
}

static bool lasts(const struct identity *identity, time_t days)
{
    return expiry_of(identity) - days * DAY_S > time(NULL);
}

static bool add_name(X509 *certificate, int id, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), id, MBSTRING_ASC,
                                      (const unsigned char *)text, -1, -1, 0);
}

static bool set_random_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool ok = serial != NULL && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL;

    BN_free(serial);
    return ok;
}

static bool add_extensions(X509 *certificate, X509 *issuer, const struct extension *extensions)
{
    X509V3_CTX context;
    bool ok = true;

    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    for (; ok && extensions->value != NULL; extensions++) {
        X509_EXTENSION *made =
            X509V3_EXT_nconf_nid(NULL, &context, extensions->id, extensions->value);

        ok = made != NULL && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    return ok;
}

/* The issuer may be the subject itself. A common name has at most 64 characters. */
static bool issue(struct identity *subject, const struct identity *issuer, const char *role,
                  const char *domain, long days, const struct extension *extensions,
                  struct error *error)
{
    char name[ub_common_name + 1];

    snprintf(name, sizeof name, "sandgate dev %s for %.32s", role, domain);
    identity_clear(subject);
    subject->key = EVP_EC_gen("P-256");
    X509 *certificate = subject->certificate = X509_new();

    return (certificate != NULL && subject->key != NULL &&
            X509_set_version(certificate, X509_VERSION_3) && set_random_serial(certificate) &&
            add_name(certificate, NID_organizationName, "sandgate") &&
            add_name(certificate, NID_commonName, name) &&
            X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
            X509_gmtime_adj(X509_getm_notBefore(certificate), -DAY_S) != NULL &&
            X509_gmtime_adj(X509_getm_notAfter(certificate), days * DAY_S) != NULL &&
            X509_set_pubkey(certificate, subject->key) &&
            add_extensions(certificate, issuer->certificate, extensions) &&
            X509_sign(certificate, issuer->key, EVP_sha256()) > 0) ||
           error_set(error, "cannot make a certificate for %s", domain);
}

/* The certificate is written last, so that it stands for a CA that is complete. */
static bool make_ca(struct dev_authority *authority, struct identity *ca, struct error *error)
{
    char constraints[HOST_NAME_SIZE + 100];
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:TRUE,pathlen:0" },
        { NID_key_usage, "critical,keyCertSign" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_name_constraints, constraints },
        { NID_subject_key_identifier, "hash" },
        { 0 },
    };

    snprintf(constraints, sizeof constraints,
             "critical,permitted;DNS:%s,excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::",
             authority->domain);
    authority->is_new = true;
    unlink(authority->ca);
    return issue(ca, ca, "CA", authority->domain, CA_DAYS, extensions, error) &&
           identity_write(&(struct identity){ .key = ca->key }, authority->ca_key, error) &&
           identity_write(&(struct identity){ ca->certificate }, authority->ca, error);
}

/* The user may have had browsers trust it, so it is never replaced without a word. */
static bool update_ca(struct dev_authority *authority, struct identity *ca, struct error *error)
{
    if (access(authority->ca, F_OK) != 0)
        return make_ca(authority, ca, error);
    if (!identity_read(ca, authority->ca, authority->ca_key))
        return error_set(error, "the CA is damaged; remove %s to get a new one", authority->ca);
    if (!user_files_is_ours(authority->ca_key, S_IFREG, S_IRWXG | S_IRWXO))
        return error_set(error, "%s must be a file that only you can read: chmod 600 it",
                         authority->ca_key);
    if (lasts(ca, SERVER_DAYS))
        return true;
    log_warning("the CA in %s is near its end, so a new one replaces it", authority->directory);
    return make_ca(authority, ca, error);
}

static bool update_server(struct dev_authority *authority, const struct identity *ca,
                          struct identity *server, struct error *error)
{
    char names[2 * HOST_NAME_SIZE + 16];
    const struct extension extensions[] = {
        { NID_basic_constraints, "critical,CA:FALSE" },
        { NID_key_usage, "critical,digitalSignature" },
        { NID_ext_key_usage, "serverAuth" },
        { NID_subject_alt_name, names },
        { NID_subject_key_identifier, "hash" },
        { NID_authority_key_identifier, "keyid:always" },
        { 0 },
    };

    if (identity_read(server, authority->server, authority->server) &&
        X509_verify(server->certificate, ca->key) == 1 && lasts(server, RENEWAL_DAYS) &&
        X509_cmp_current_time(X509_get0_notBefore(server->certificate)) < 0)
        return true;
    snprintf(names, sizeof names, "DNS:*.%s,DNS:%s", authority->domain, authority->domain);
    return issue(server, ca, "server", authority->domain, SERVER_DAYS, extensions, error) &&
           identity_write(server, authority->server, error);
}

bool dev_authority_can_certify(const char *domain, struct error *error)
{
    return strchr(domain, '.') != NULL ||
           error_set(error,
                     "clients refuse a certificate for *.%s; HTTPS needs a domain of two labels, "
                     "such as sbx.%s",
                     domain, domain);
}

bool dev_authority_update(struct dev_authority *authority, struct error *error)
{
    struct identity ca = { 0 }, server = { 0 };

    if (!dev_authority_can_certify(authority->domain, error))
        return false;
    int lock = open(authority->directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (lock < 0)
        return error_set(error, "cannot open %s: %s", authority->directory, strerror(errno));
    flock(lock, LOCK_EX);
    bool ok = update_ca(authority, &ca, error) && update_server(authority, &ca, &server, error);

    if (ok)
        authority->renewal = expiry_of(&server) - (time_t)RENEWAL_DAYS * DAY_S;
    close(lock);
    identity_clear(&ca);
    identity_clear(&server);
    ERR_clear_error();
    return ok;
}

static bool settle_in(struct dev_authority *authority, const char *parent)
{
    if (snprintf(authority->directory, sizeof authority->directory, "%s/%s", parent,
                 authority->domain) >= (int)sizeof authority->directory)
        return false;
    snprintf(authority->ca, PATH_MAX, "%s/ca.pem", authority->directory);
    snprintf(authority->ca_key, PATH_MAX, "%s/ca-key.pem", authority->directory);
    snprintf(authority->server, PATH_MAX, "%s/server.pem", authority->directory);
    return user_files_make_directory(authority->ca) && access(authority->directory, W_OK) == 0;
}

bool dev_authority_locate(struct dev_authority *authority, const char *domain, struct error *error)
{
    char parent[PATH_MAX];

    *authority = (struct dev_authority){ .domain = domain };
    for (unsigned place = 0; place < USER_PLACE_COUNT; place++) {
        /* A comma would split the setting that names the certificate. */
        if (user_files_path(place, "dev", parent) && strchr(parent, ',') == NULL &&
            user_files_make_directory(parent) && settle_in(authority, parent))
            return true;
    }
    return error_set(error, "no directory can be written to keep a CA; set XDG_STATE_HOME to one");
}

/* The gateway notices the new file by itself. */
static void check(struct timer *timer)
{
    struct dev_authority *authority = CONTAINER_OF(timer, struct dev_authority, check);
    struct error error;

    if (time(NULL) >= authority->renewal && !dev_authority_update(authority, &error)) {
        log_error("cannot renew the certificate: %s", error.text);
        authority->renewal = time(NULL) + HOUR_S;
    }
    dev_authority_start_renewing(authority);
}

void dev_authority_start_renewing(struct dev_authority *authority)
{
    size_t seconds = size_minus((size_t)authority->renewal, (size_t)time(NULL));

    authority->check.fire = check;
    timer_start(&authority->check, size_min(seconds + 1, CHECK_S) * 1000);
}

void dev_authority_stop_renewing(struct dev_authority *authority)
{
    timer_stop(&authority->check);
}
