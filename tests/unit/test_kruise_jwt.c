/* Key sets, the rules for traffic tokens, and the memory of verified ones. The black-box tests try
 * each algorithm against another implementation. */
#include "unit.h"

#include <openssl/evp.h>
#include <pthread.h>
#include <stdio.h>

#include "profiles/kruise/verifier.h"

#define HEADER "{'alg':'EdDSA','kid':'k'}"
#define TIMES "'iat':1000,'nbf':1100,'exp':2000"
#define CLAIMS(times) "{'iss':'i','sub':'s','sandbox':{'sandboxId':'a','sandboxUid':'u'}," times "}"
#define EC "'kty':'EC','crv':'P-256','x':'gLLVz89TijePbKg5iyi6jwm74N94qbTiq4uqjDIjkdc'"
#define POINT EC ",'y':'P3lI27_TyQMEJqF23KM6KER8D-tbfUjhGPrYMJXlt_A'"

enum {
    TEXT_SIZE = 1024
};

static EVP_PKEY *signer;
static struct jwt_demand demand = { SLICE_INIT("a"), SLICE_INIT("u"), 1500, 60 };

static char *put_base64url(char *to, const void *bytes, size_t size)
{
    EVP_EncodeBlock((unsigned char *)to, bytes, (int)size);
    for (; *to != '\0' && *to != '='; to++)
        *to = (char)(*to == '+' ? '-' : *to == '/' ? '_' : *to);
    *to = '\0';
    return to;
}

static char *requote(char *text)
{
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    return text;
}

static char *put_part(char *to, const char *json)
{
    char text[TEXT_SIZE];

    snprintf(text, sizeof text, "%s", json);
    return put_base64url(to, requote(text), strlen(json));
}

static struct slice sign(char token[TEXT_SIZE], const char *header, const char *claims)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    unsigned char signature[64];
    size_t size = sizeof signature;
    char *end = put_part(stpcpy(put_part(token, header), "."), claims);

    assert_true(EVP_DigestSignInit(context, NULL, NULL, NULL, signer));
    assert_true(EVP_DigestSign(context, signature, &size, (uint8_t *)token, (size_t)(end - token)));
    EVP_MD_CTX_free(context);
    put_base64url(stpcpy(end, "."), signature, size);
    return slice_of(token);
}

static struct key_set *read_keys(const char *keys, struct error *error)
{
    char text[TEXT_SIZE];

    snprintf(text, sizeof text, "{'keys':[%s]}", keys);
    json_t *json = json_loads(requote(text), 0, NULL);

    assert_non_null(json);
    struct key_set *set = key_set_read(json, SLICE("i"), error);

    json_decref(json);
    return set;
}

static struct key_set *signers_keys(void)
{
    unsigned char public_key[32];
    size_t size = sizeof public_key;
    char x[64], jwk[256];
    struct error error;

    assert_true(EVP_PKEY_get_raw_public_key(signer, public_key, &size));
    put_base64url(x, public_key, size);
    snprintf(jwk, sizeof jwk, "{'kid':'k','kty':'OKP','crv':'Ed25519','x':'%s'}", x);
    return read_keys(jwk, &error);
}

static void test_key_sets(void **state)
{
    static const char *const cases[][2] = {
        { "{'kid':'k'," POINT "}", NULL },
        { "{'kid':'k','use':'sig','alg':'ES256','key_ops':['sign','verify']," POINT "}", NULL },
        { "", "1 to 256 keys" },
        { "7", "kid" },
        { "{'kid':''," POINT "}", "kid" },
        { "{'kid':'k'," POINT "},{'kid':'k'," POINT "}", "key 2" },
        { "{'kid':'k','kty':'oct','k':'AQAB'}", "symmetric" },
        { "{'kid':'k','d':'AQAB'," POINT "}", "private" },
        { "{'kid':'k','use':'enc'," POINT "}", "excludes verifying" },
        { "{'kid':'k','key_ops':['sign']," POINT "}", "excludes verifying" },
        { "{'kid':'k','alg':'ES384'," POINT "}", "no supported algorithm" },
        { "{'kid':'k','kty':'OKP','crv':'X25519','x':'AQAB'}", "no supported algorithm" },
        { "{'kid':'k','kty':'OKP','crv':'Ed25519','x':'AQAB'}", "not valid" },
        { "{'kid':'k'," EC "}", "not valid" },
        { "{'kid':'k'," EC ",'y':'gLLVz89TijePbKg5iyi6jwm74N94qbTiq4uqjDIjkdc'}", "not valid" },
        { "{'kid':'k','kty':'RSA'}", "not valid" },
        { "{'kid':'k','kty':'RSA','n':'gLLVz89TijePbKg5iyi6jwm74N94qbTiq4uqjDIjkdc','e':'AQAB'}",
          "2048" },
    };

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct error error = { "" };
        struct key_set *set = read_keys(cases[i][0], &error);

        if (cases[i][1] == NULL ? set == NULL : set != NULL || !strstr(error.text, cases[i][1]))
            fail_msg("case %zu: \"%s\"", i, error.text);
        key_set_release(set);
    }
}

static void test_rules(void **state)
{
    static const struct {
        const char *header, *claims;
        enum jwt_verdict verdict;
    } cases[] = {
        { HEADER, CLAIMS(TIMES ",'aud':['any']"), JWT_VALID },
        { HEADER, CLAIMS("'iat':1560,'nbf':1560,'exp':1440"), JWT_VALID },
        { HEADER, CLAIMS("'iat':0,'nbf':0,'exp':99999999999999999999999"), JWT_VALID },
        { HEADER, CLAIMS("'iat':1561,'nbf':0,'exp':2000"), JWT_EARLY },
        { HEADER, CLAIMS("'iat':0,'nbf':1561,'exp':2000"), JWT_EARLY },
        { HEADER, CLAIMS("'iat':0,'nbf':0,'exp':1439.5"), JWT_EXPIRED },
        { HEADER, CLAIMS("'iat':0,'nbf':null,'exp':2000"), JWT_BAD_CLAIMS },
        { HEADER, CLAIMS(TIMES ",'exp':3000"), JWT_MALFORMED },
        { HEADER, "[]", JWT_MALFORMED },
        { HEADER, "{'iss':'i'," TIMES "}", JWT_BAD_CLAIMS },
        { HEADER, "{'iss':'I','sub':'s'," TIMES "}", JWT_WRONG_ISSUER },
        { HEADER, "{'iss':'i','sub':'s'," TIMES "}", JWT_OTHER_SANDBOX },
        { "{'alg':'EdDSA'}", CLAIMS(TIMES), JWT_MALFORMED },
        { "{'alg':'EdDSA','kid':'k','crit':[]}", CLAIMS(TIMES), JWT_MALFORMED },
        { "{'alg':'EdDSA','kid':'K'}", CLAIMS(TIMES), JWT_UNKNOWN_KEY },
        { "{'alg':'none','kid':'k'}", CLAIMS(TIMES), JWT_BAD_SIGNATURE },
        { "{'kid':'k'}", CLAIMS(TIMES), JWT_BAD_SIGNATURE },
    };
    struct key_set *keys = signers_keys();

    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[TEXT_SIZE];
        struct jwt_lifetime lifetime;
        enum jwt_verdict verdict =
            jwt_check(sign(text, cases[i].header, cases[i].claims), keys, &demand, &lifetime);

        if (verdict != cases[i].verdict)
            fail_msg("case %zu has the verdict %d", i, (int)verdict);
    }
    key_set_release(keys);
}

static void test_no_change_of_a_token_passes(void **state)
{
    char text[TEXT_SIZE];
    struct slice token = sign(text, HEADER, CLAIMS(TIMES));
    uint64_t seed = 1;

    verifier_use_keys(signers_keys());
    assert_int_equal(verifier_check(token, &demand), JWT_VALID);
    for (size_t i = 0; i < token.size; i++) {
        char original = text[i];

        text[i] = (char)(original ^ 1 << random_below(&seed, 8));
        assert_int_not_equal(verifier_check(token, &demand), JWT_VALID);
        text[i] = original;
        assert_int_not_equal(verifier_check(slice_first(token, i), &demand), JWT_VALID);
    }
}

static void test_a_remembered_token_keeps_its_limits(void **state)
{
    char text[TEXT_SIZE];
    struct slice token = sign(text, HEADER, CLAIMS(TIMES));
    struct jwt_demand later = demand, reborn = demand;
    struct error error;

    later.now = 2061;
    reborn.sandbox_uid = SLICE("v");
    verifier_use_keys(signers_keys());
    assert_int_equal(verifier_check(token, &demand), JWT_VALID);
    assert_int_equal(verifier_check(token, &later), JWT_EXPIRED);
    assert_int_equal(verifier_check(token, &reborn), JWT_OTHER_SANDBOX);
    verifier_take_doubt();
    verifier_use_keys(read_keys("{'kid':'other'," POINT "}", &error));
    assert_int_equal(verifier_check(token, &demand), JWT_UNKNOWN_KEY);
    assert_true(verifier_take_doubt());
    verifier_use_keys(NULL);
    assert_int_equal(verifier_check(token, &demand), JWT_NO_KEYS);
}

static void *check_often(void *token)
{
    for (int i = 0; i < 200; i++) {
        if (verifier_check(slice_of(token), &demand) != JWT_VALID)
            return NULL;
    }
    return token;
}

static void test_keys_change_under_a_checking_thread(void **state)
{
    char text[TEXT_SIZE];
    pthread_t thread;
    void *passed;

    sign(text, HEADER, CLAIMS(TIMES));
    verifier_use_keys(signers_keys());
    assert_int_equal(pthread_create(&thread, NULL, check_often, text), 0);
    for (int i = 0; i < 200; i++)
        verifier_use_keys(signers_keys());
    assert_int_equal(pthread_join(thread, &passed), 0);
    assert_non_null(passed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_key_sets),
        cmocka_unit_test(test_rules),
        cmocka_unit_test(test_no_change_of_a_token_passes),
        cmocka_unit_test(test_a_remembered_token_keeps_its_limits),
        cmocka_unit_test(test_keys_change_under_a_checking_thread),
    };

    signer = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    int failures = cmocka_run_group_tests(tests, NULL, NULL);

    verifier_use_keys(NULL);
    EVP_PKEY_free(signer);
    return failures;
}
