#include "profiles/kruise/jwt.h"

#include "base/json_text.h"

enum {
    TOKEN_MAX = 64 * 1024
};

struct parts {
    json_t *header, *claims;
    struct slice message; /* what was signed */
    struct buffer signature;
};

static json_t *read_part(struct slice text)
{
    struct buffer bytes = { 0 };
    json_t *json = NULL;

    if (base64url_decode(text, &bytes))
        json = json_loadb(buffer_view(&bytes).data, buffer_size(&bytes),
                          JSON_REJECT_DUPLICATES | JSON_DECODE_INT_AS_REAL, NULL);
    buffer_clear(&bytes);
    return json;
}

static bool read_parts(struct slice token, struct parts *parts)
{
    struct slice rest = token, header = slice_split(&rest, '.'), claims = slice_split(&rest, '.');

    if (token.size > TOKEN_MAX || rest.size == 0)
        return false;
    parts->header = read_part(header);
    parts->claims = read_part(claims);
    parts->message = slice_first(token, header.size + 1 + claims.size);
    /* crit lists extensions that must be understood, and we know none. */
    return json_is_object(parts->header) && json_object_get(parts->header, "crit") == NULL &&
           json_is_object(parts->claims) && base64url_decode(rest, &parts->signature);
}

static bool read_lifetime(const json_t *claims, struct jwt_lifetime *lifetime)
{
    const json_t *issued = json_object_get(claims, "iat"), *begins = json_object_get(claims, "nbf"),
                 *ends = json_object_get(claims, "exp");

    lifetime->from =
        json_number_value(json_number_value(issued) > json_number_value(begins) ? issued : begins);
    lifetime->until = json_number_value(ends);
    return json_is_number(issued) && json_is_number(begins) && json_is_number(ends);
}

enum jwt_verdict jwt_check_time(const struct jwt_lifetime *lifetime,
                                const struct jwt_demand *demand)
{
    if (demand->now + demand->skew < lifetime->from)
        return JWT_EARLY;
    return demand->now - demand->skew > lifetime->until ? JWT_EXPIRED : JWT_VALID;
}

static enum jwt_verdict judge(const struct parts *parts, const struct key_set *keys,
                              const struct jwt_demand *demand, struct jwt_lifetime *lifetime)
{
    const json_t *sandbox = json_object_get(parts->claims, "sandbox");
    struct slice key_id = json_text_at(parts->header, "kid");

    if (key_id.size == 0)
        return JWT_MALFORMED;
    if (!read_lifetime(parts->claims, lifetime) || json_text_at(parts->claims, "sub").size == 0)
        return JWT_BAD_CLAIMS;
    if (!slice_equals(json_text_at(parts->claims, "iss"), key_set_issuer(keys)))
        return JWT_WRONG_ISSUER;
    enum jwt_verdict timeliness = jwt_check_time(lifetime, demand);

    if (timeliness != JWT_VALID)
        return timeliness;
    if (!slice_equals_nocase(json_text_at(sandbox, "sandboxId"), demand->sandbox_id) ||
        !slice_equals(json_text_at(sandbox, "sandboxUid"), demand->sandbox_uid))
        return JWT_OTHER_SANDBOX;
    if (!key_set_has(keys, key_id))
        return JWT_UNKNOWN_KEY;
    return key_set_verifies(keys, key_id, json_text_at(parts->header, "alg"), parts->message,
                            buffer_view(&parts->signature))
               ? JWT_VALID
               : JWT_BAD_SIGNATURE;
}

enum jwt_verdict jwt_check(struct slice token, const struct key_set *keys,
                           const struct jwt_demand *demand, struct jwt_lifetime *lifetime)
{
    struct parts parts = { 0 };

    if (keys == NULL)
        return JWT_NO_KEYS;
    if (token.size == 0)
        return JWT_MISSING;
    enum jwt_verdict verdict =
        read_parts(token, &parts) ? judge(&parts, keys, demand, lifetime) : JWT_MALFORMED;

    json_decref(parts.header);
    json_decref(parts.claims);
    buffer_clear(&parts.signature);
    return verdict;
}
