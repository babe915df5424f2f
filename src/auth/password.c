#include "auth/password.h"

#include <crypt.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdlib.h>

#define APR1_PREFIX "$apr1$"
#define DIGITS "./0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

enum { MD5_BYTES = 16, APR1_ROUNDS = 1000 };

static const struct scheme {
    const char *prefix;
    size_t most_setting, digest_length; /* what lies before and after the last $ */
    const char *fault;
} schemes[] = {
    {"$2y$", 2, 53, NULL},
    {"$2b$", 2, 53, NULL},
    {"$2a$", 2, 53, NULL},
    {"$5$", 33, 43, NULL},
    {"$6$", 33, 86, NULL},
    {APR1_PREFIX, 8, 22, NULL},
    {"{SHA}", 0, 0, "an unsalted SHA-1 hash ({SHA}), which is not supported"},
    {"{SSHA}", 0, 0, "a salted SHA-1 hash ({SSHA}), which is not supported"},
    {"$1$", 0, 0, "an MD5-crypt hash ($1$), which is not supported"},
    {"$y$", 0, 0, "a yescrypt hash ($y$), which is not supported"},
    {"$argon2", 0, 0, "an Argon2 hash, which is not supported"},
    {"$", 0, 0, "a hash of an unknown scheme"},
    {"", 0, 0, "a DES crypt hash or a password in plain text, which is not supported"},
};

static bool is_made_of(struct slice text, const char *bytes)
{
    for (size_t i = 0; i < text.length; i++)
        if (!text.data[i] || !strchr(bytes, text.data[i]))
            return false;
    return true;
}

const char *password_hash_fault(struct slice hash)
{
    const struct scheme *scheme = schemes;

    while (!slice_starts_with(hash, slice_from(scheme->prefix)))
        scheme++;
    if (scheme->fault)
        return scheme->fault;

    struct slice rest = slice_skip(hash, strlen(scheme->prefix));
    const char *last = memrchr(rest.data, '$', rest.length);
    bool whole = last && (size_t)(last - rest.data) <= scheme->most_setting &&
                 (size_t)(slice_end(rest) - last - 1) == scheme->digest_length &&
                 is_made_of(rest, DIGITS "$=");
    return whole ? NULL : "a hash that is cut short or damaged";
}

/* A run of MD5 digests, checked once at its end. */
struct md5 {
    EVP_MD_CTX *context;
    bool ok;
};

static void md5_add(struct md5 *md5, struct slice bytes)
{
    md5->ok = md5->ok && EVP_DigestUpdate(md5->context, bytes.data, bytes.length);
}

/* Also starts the next. */
static void md5_finish(struct md5 *md5, uint8_t digest[MD5_BYTES])
{
    md5->ok = md5->ok && EVP_DigestFinal_ex(md5->context, digest, NULL) &&
              EVP_DigestInit_ex2(md5->context, NULL, NULL);
}

/* MD5-crypt under another prefix, which is hashed too, so libcrypt cannot stand in. */
static void apr1_digest(struct md5 *md5, struct slice password, struct slice salt, uint8_t digest[MD5_BYTES])
{
    struct slice last = {(const char *)digest, MD5_BYTES};

    md5_add(md5, password);
    md5_add(md5, salt);
    md5_add(md5, password);
    md5_finish(md5, digest);

    md5_add(md5, password);
    md5_add(md5, SLICE(APR1_PREFIX));
    md5_add(md5, salt);
    for (size_t done = 0; done < password.length; done += MD5_BYTES)
        md5_add(md5, slice_take(last, password.length - done));
    for (size_t bits = password.length; bits; bits /= 2)
        md5_add(md5, bits % 2 ? SLICE("\0") : slice_take(password, 1));
    md5_finish(md5, digest);

    for (unsigned round = 0; round < APR1_ROUNDS; round++) {
        md5_add(md5, round % 2 ? password : last);
        if (round % 3)
            md5_add(md5, salt);
        if (round % 7)
            md5_add(md5, password);
        md5_add(md5, round % 2 ? last : password);
        md5_finish(md5, digest);
    }
}

/* Six bits a digit, the lowest first, from the bytes in the scheme's own order. */
static void apr1_spell(const uint8_t digest[MD5_BYTES], char *out)
{
    static const uint8_t order[MD5_BYTES] = {12, 6, 0, 13, 7, 1, 14, 8, 2, 15, 9, 3, 5, 10, 4, 11};
    unsigned bits = 0, count = 0;

    for (size_t i = 0; i < MD5_BYTES; i++) {
        bits |= (unsigned)digest[order[i]] << count;
        for (count += 8; count >= 6; count -= 6, bits /= 64)
            *out++ = DIGITS[bits % 64];
    }
    *out++ = DIGITS[bits];
    *out = '\0';
}

static enum password_result compare(const char *computed, const char *expected)
{
    size_t length = strlen(expected);

    return strlen(computed) == length && CRYPTO_memcmp(computed, expected, length) == 0 ? PASSWORD_RIGHT
                                                                                        : PASSWORD_WRONG;
}

static enum password_result check_apr1(const char *password, const char *hash)
{
    struct slice rest = slice_from(hash + strlen(APR1_PREFIX)), salt = slice_cut(&rest, '$');
    struct md5 md5 = {.context = EVP_MD_CTX_new()};
    uint8_t digest[MD5_BYTES] = {0};
    char spelt[PASSWORD_HASH_BYTES];

    md5.ok = md5.context && EVP_DigestInit_ex2(md5.context, EVP_md5(), NULL);
    apr1_digest(&md5, slice_from(password), salt, digest);
    EVP_MD_CTX_free(md5.context);
    apr1_spell(digest, spelt);
    return md5.ok ? compare(spelt, rest.data) : PASSWORD_UNCHECKED;
}

static enum password_result check_crypt(const char *password, const char *hash)
{
    struct crypt_data *room = calloc(1, sizeof *room);

    if (!room)
        return PASSWORD_UNCHECKED;

    const char *computed = crypt_rn(password, hash, room, sizeof *room);
    enum password_result result = computed ? compare(computed, hash) : PASSWORD_WRONG;
    free(room);
    return result;
}

enum password_result password_check(const char *password, const char *hash)
{
    return slice_starts_with(slice_from(hash), SLICE(APR1_PREFIX)) ? check_apr1(password, hash)
                                                                   : check_crypt(password, hash);
}
