#include "profiles/kruise/jwk.h"

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/param_build.h>
#include <openssl/rsa.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/invariant.h"
#include "base/json_text.h"

enum {
    RSA_BITS_MIN = 2048,
    KEYS_MAX = 256
};

/* None is symmetric, so no token can have a public key taken for a secret. */
static const struct algorithm {
    const char *name, *key_type, *curve, *digest;
    size_t number_size; /* in bytes, of a coordinate and of half a signature */
    bool is_pss;
} algorithms[] = {
    { "RS256", "RSA", "", "SHA256" },
    { "RS384", "RSA", "", "SHA384" },
    { "RS512", "RSA", "", "SHA512" },
    { "PS256", "RSA", "", "SHA256", .is_pss = true },
    { "PS384", "RSA", "", "SHA384", .is_pss = true },
    { "PS512", "RSA", "", "SHA512", .is_pss = true },
    { "ES256", "EC", "P-256", "SHA256", 32 },
    { "ES384", "EC", "P-384", "SHA384", 48 },
    { "ES512", "EC", "P-521", "SHA512", 66 },
    { "EdDSA", "OKP", "Ed25519" },
};

struct key {
    char *id;
    EVP_PKEY *public_key;
    uint32_t algorithms; /* a bit for each row that it may be used with */
};

struct key_set {
    atomic_uint references;
    char *issuer;
    size_t count;
    struct key keys[];
};

static int base64url_value(char c)
{
    static const char digits[64] =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    const char *found = memchr(digits, c, sizeof digits);

    return found == NULL ? -1 : (int)(found - digits);
}

bool base64url_decode(struct slice text, struct buffer *bytes)
{
    char *at = buffer_reserve(bytes, text.size + 1);
    unsigned bits = 0, bit_count = 0;

    if (at == NULL)
        return false;
    for (size_t i = 0; i < text.size; i++) {
        int value = base64url_value(text.data[i]);

        if (value < 0)
            return false;
        bits = bits << 6 | (unsigned)value;
        bit_count += 6;
        if (bit_count >= 8) {
            bit_count -= 8;
            *at++ = (char)(bits >> bit_count);
            bits &= (1U << bit_count) - 1;
        }
    }
    buffer_commit(bytes, at);
    return bit_count < 6 && bits == 0;
}

static BIGNUM *number_of(struct slice bytes)
{
    return BN_bin2bn((const unsigned char *)bytes.data, (int)bytes.size, NULL);
}

static BIGNUM *read_number(const json_t *jwk, const char *name)
{
    struct buffer bytes = { 0 };
    BIGNUM *number =
        base64url_decode(json_text_at(jwk, name), &bytes) ? number_of(buffer_view(&bytes)) : NULL;

    buffer_clear(&bytes);
    return number;
}

static EVP_PKEY *import_key(const char *type, OSSL_PARAM_BLD *parts)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, type, NULL);
    OSSL_PARAM *parameters = OSSL_PARAM_BLD_to_param(parts);
    EVP_PKEY *key = NULL;

    if (context != NULL && parameters != NULL && EVP_PKEY_fromdata_init(context) == 1)
        EVP_PKEY_fromdata(context, &key, EVP_PKEY_PUBLIC_KEY, parameters);
    OSSL_PARAM_free(parameters);
    EVP_PKEY_CTX_free(context);
    return key;
}

static EVP_PKEY *read_rsa_key(const json_t *jwk, OSSL_PARAM_BLD *parts)
{
    BIGNUM *modulus = read_number(jwk, "n"), *exponent = read_number(jwk, "e");
    EVP_PKEY *key = NULL;

    if (modulus != NULL && exponent != NULL && BN_num_bits(modulus) >= RSA_BITS_MIN &&
        BN_is_odd(exponent) && !BN_is_one(exponent) &&
        OSSL_PARAM_BLD_push_BN(parts, OSSL_PKEY_PARAM_RSA_N, modulus) &&
        OSSL_PARAM_BLD_push_BN(parts, OSSL_PKEY_PARAM_RSA_E, exponent))
        key = import_key("RSA", parts);
    BN_free(modulus);
    BN_free(exponent);
    return key;
}

/* OpenSSL refuses a point of the wrong size, or off the curve. */
static EVP_PKEY *read_curve_key(const json_t *jwk, const struct algorithm *kind,
                                OSSL_PARAM_BLD *parts)
{
    bool is_ecdsa = kind->number_size > 0;
    struct buffer point = { 0 };
    EVP_PKEY *key = NULL;

    if (is_ecdsa)
        buffer_append(&point, SLICE("\x04")); /* uncompressed */
    if (base64url_decode(json_text_at(jwk, "x"), &point) &&
        (!is_ecdsa ||
         (base64url_decode(json_text_at(jwk, "y"), &point) &&
          OSSL_PARAM_BLD_push_utf8_string(parts, OSSL_PKEY_PARAM_GROUP_NAME, kind->curve, 0))) &&
        OSSL_PARAM_BLD_push_octet_string(parts, OSSL_PKEY_PARAM_PUB_KEY, buffer_view(&point).data,
                                         buffer_size(&point)))
        key = import_key(is_ecdsa ? "EC" : "ED25519", parts);
    buffer_clear(&point);
    return key;
}

static EVP_PKEY *read_public_key(const json_t *jwk, const struct algorithm *kind)
{
    OSSL_PARAM_BLD *parts = OSSL_PARAM_BLD_new();
    EVP_PKEY *key = NULL;

    if (parts != NULL)
        key = kind->curve[0] == '\0' ? read_rsa_key(jwk, parts) : read_curve_key(jwk, kind, parts);
    OSSL_PARAM_BLD_free(parts);
    ERR_clear_error();
    return key;
}

static bool fits(const struct algorithm *algorithm, const json_t *jwk)
{
    struct slice name = json_text_at(jwk, "alg");

    return slice_equals(json_text_at(jwk, "kty"), slice_of(algorithm->key_type)) &&
           slice_equals(json_text_at(jwk, "crv"), slice_of(algorithm->curve)) &&
           (name.size == 0 || slice_equals(name, slice_of(algorithm->name)));
}

static bool is_for_verifying(const json_t *jwk)
{
    const json_t *operations = json_object_get(jwk, "key_ops");
    bool listed = json_array_size(operations) == 0;
    struct slice use = json_text_at(jwk, "use");

    for (size_t i = 0; i < json_array_size(operations); i++)
        listed |= slice_equals(slice_of_json(json_array_get(operations, i)), SLICE("verify"));
    return listed && (use.size == 0 || slice_equals(use, SLICE("sig")));
}

static const struct key *find_key(const struct key_set *set, struct slice id)
{
    for (size_t i = 0; i < set->count; i++) {
        if (slice_equals(id, slice_of(set->keys[i].id)))
            return &set->keys[i];
    }
    return NULL;
}

/* Returns what is wrong with the key, or NULL. */
static const char *add_key(struct key_set *set, const json_t *jwk)
{
    struct slice id = json_text_at(jwk, "kid");
    const struct algorithm *kind = NULL;

    if (id.size == 0 || find_key(set, id) != NULL)
        return "needs a kid of its own";
    if (field_get(jwk, "d") != NULL || field_get(jwk, "k") != NULL)
        return "is private or symmetric";
    if (!is_for_verifying(jwk))
        return "has a use or key_ops that excludes verifying";
    struct key *key = &set->keys[set->count++];

    for (size_t i = 0; i < COUNT_OF(algorithms); i++) {
        if (fits(&algorithms[i], jwk)) {
            key->algorithms |= 1U << i;
            kind = &algorithms[i];
        }
    }
    if (kind == NULL)
        return "has a kty, crv and alg that fit no supported algorithm";
    key->id = strndup(id.data, id.size);
    key->public_key = read_public_key(jwk, kind);
    if (key->id == NULL)
        return "does not fit in memory";
    return key->public_key == NULL ? "is not valid, or is RSA with under 2048 bits" : NULL;
}

struct key_set *key_set_read(const json_t *document, struct slice issuer, struct error *error)
{
    const json_t *keys = json_object_get(document, "keys");
    size_t count = json_array_size(keys);

    if (count == 0 || count > KEYS_MAX) {
        error_set(error, "the key set must list 1 to %d keys", KEYS_MAX);
        return NULL;
    }
    struct key_set *set = calloc(1, sizeof *set + count * sizeof set->keys[0]);

    if (set == NULL || (set->issuer = strndup(issuer.data, issuer.size)) == NULL) {
        free(set);
        error_set(error, "out of memory");
        return NULL;
    }
    set->references = 1;
    for (size_t i = 0; i < count; i++) {
        const char *fault = add_key(set, json_array_get(keys, i));

        if (fault != NULL) {
            error_set(error, "key %zu of the key set %s", i + 1, fault);
            key_set_release(set);
            return NULL;
        }
    }
    return set;
}

struct key_set *key_set_retain(struct key_set *set)
{
    if (set != NULL)
        set->references++;
    return set;
}

void key_set_release(struct key_set *set)
{
    if (set == NULL || --set->references > 0)
        return;
    for (size_t i = 0; i < set->count; i++) {
        free(set->keys[i].id);
        EVP_PKEY_free(set->keys[i].public_key);
    }
    free(set->issuer);
    free(set);
}

struct slice key_set_issuer(const struct key_set *set)
{
    return slice_of(set->issuer);
}

bool key_set_has(const struct key_set *set, struct slice key_id)
{
    return find_key(set, key_id) != NULL;
}

static bool verify(const struct key *key, const struct algorithm *algorithm, struct slice message,
                   struct slice signature)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    EVP_PKEY_CTX *options;
    bool valid = context != NULL &&
                 EVP_DigestVerifyInit_ex(context, &options, algorithm->digest, NULL, NULL,
                                         key->public_key, NULL) == 1 &&
                 (!algorithm->is_pss ||
                  (EVP_PKEY_CTX_set_rsa_padding(options, RSA_PKCS1_PSS_PADDING) == 1 &&
                   EVP_PKEY_CTX_set_rsa_pss_saltlen(options, RSA_PSS_SALTLEN_AUTO) == 1)) &&
                 EVP_DigestVerify(context, (const unsigned char *)signature.data, signature.size,
                                  (const unsigned char *)message.data, message.size) == 1;

    EVP_MD_CTX_free(context);
    return valid;
}

/* A token has the two numbers side by side, where OpenSSL wants them in DER. */
static bool verify_ecdsa(const struct key *key, const struct algorithm *algorithm,
                         struct slice message, struct slice signature)
{
    if (signature.size != 2 * algorithm->number_size)
        return false;
    BIGNUM *r = number_of(slice_first(signature, algorithm->number_size));
    BIGNUM *s = number_of(slice_skip(signature, algorithm->number_size));
    ECDSA_SIG *pair = ECDSA_SIG_new();
    unsigned char *der = NULL;
    int size = 0;

    if (pair != NULL && ECDSA_SIG_set0(pair, r, s)) {
        size = i2d_ECDSA_SIG(pair, &der);
    } else {
        BN_free(r);
        BN_free(s);
    }
    bool valid =
        size > 0 && verify(key, algorithm, message, (struct slice){ (char *)der, (size_t)size });

    OPENSSL_free(der);
    ECDSA_SIG_free(pair);
    return valid;
}

bool key_set_verifies(const struct key_set *set, struct slice key_id, struct slice algorithm,
                      struct slice message, struct slice signature)
{
    const struct key *key = find_key(set, key_id);
    bool valid = false;

    for (size_t i = 0; key != NULL && i < COUNT_OF(algorithms); i++) {
        const struct algorithm *row = &algorithms[i];

        if ((key->algorithms & 1U << i) != 0 && slice_equals(algorithm, slice_of(row->name)))
            valid = (row->number_size > 0 ? verify_ecdsa : verify)(key, row, message, signature);
    }
    /* Or this thread's next TLS call would take the blame. */
    ERR_clear_error();
    return valid;
}
