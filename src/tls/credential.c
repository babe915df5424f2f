#include "tls/credential.h"

#include <arpa/inet.h>
#include <openssl/core_names.h>
#include <openssl/decoder.h>
#include <openssl/err.h>
#include <openssl/provider.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/hash.h"
#include "base/table.h"

enum { LEAST_SECURITY_BITS = 112, MOST_PUBLIC_KEY_BYTES = 4096, SUBJECT_BYTES = 256 };

struct der_reader {
    struct arena *arena;
    struct table seen;
    OSSL_LIB_CTX *bare_library;
    OSSL_DECODER_CTX *public_decoder, *private_decoder;

    /* What is being read. */
    EVP_PKEY *key;
    X509 *x509;
    GENERAL_NAMES *names;
};

static void clear_current(struct der_reader *reader)
{
    EVP_PKEY_free(reader->key);
    X509_free(reader->x509);
    GENERAL_NAMES_free(reader->names);
    reader->key = NULL;
    reader->x509 = NULL;
    reader->names = NULL;
    ERR_clear_error();
}

static void free_reader(void *resource)
{
    struct der_reader *reader = resource;

    clear_current(reader);
    OSSL_DECODER_CTX_free(reader->public_decoder);
    OSSL_DECODER_CTX_free(reader->private_decoder);
}

/*
 * Reading a certificate sets up decoders for its key, which is nearly all of the cost. In a library without
 * algorithms there are none, and the key goes through a decoder that is set up once. NULL if memory ran out.
 */
static OSSL_LIB_CTX *share_bare_library(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static OSSL_LIB_CTX *library;
    static OSSL_PROVIDER *no_algorithms;

    pthread_mutex_lock(&lock);
    if (!library)
        library = OSSL_LIB_CTX_new();
    if (library && !no_algorithms)
        no_algorithms = OSSL_PROVIDER_load(library, "null");

    OSSL_LIB_CTX *shared = no_algorithms ? library : NULL;
    pthread_mutex_unlock(&lock);
    return shared;
}

struct der_reader *der_reader_create(struct arena *arena)
{
    struct der_reader *reader = arena_defer(arena, free_reader, ARENA_NEW(arena, struct der_reader));

    reader->arena = arena;
    reader->public_decoder = OSSL_DECODER_CTX_new_for_pkey(&reader->key, "DER", "SubjectPublicKeyInfo", NULL,
                                                           EVP_PKEY_PUBLIC_KEY, NULL, NULL);
    reader->private_decoder =
        OSSL_DECODER_CTX_new_for_pkey(&reader->key, "DER", NULL, NULL, EVP_PKEY_KEYPAIR, NULL, NULL);
    reader->bare_library = share_bare_library();
    if (!reader->public_decoder || !reader->private_decoder || !reader->bare_library)
        arena_give_up(arena);
    return reader;
}

/* Leaves the key with the reader, and returns a hash of its public half, or 0. */
static uint64_t identify_key(struct der_reader *reader, OSSL_DECODER_CTX *decoder, struct slice der)
{
    unsigned char bytes[MOST_PUBLIC_KEY_BYTES];
    const unsigned char *data = (const unsigned char *)der.data;
    size_t length = sizeof bytes;
    BIGNUM *number = NULL;

    if (!OSSL_DECODER_from_data(decoder, &data, &der.length) || !reader->key)
        return 0;
    /* A whole point has several encodings. */
    if (EVP_PKEY_get_bn_param(
            reader->key, EVP_PKEY_is_a(reader->key, "EC") ? OSSL_PKEY_PARAM_EC_PUB_X : OSSL_PKEY_PARAM_RSA_N,
            &number))
        length = (size_t)BN_num_bytes(number) <= sizeof bytes ? (size_t)BN_bn2bin(number, bytes) : 0;
    else if (!EVP_PKEY_get_raw_public_key(reader->key, bytes, &length))
        length = 0;
    BN_free(number);
    return length ? hash_bytes((struct slice){(const char *)bytes, length}, 0) : 0;
}

static void free_key(void *key)
{
    EVP_PKEY_free(((struct private_key *)key)->decoded);
}

struct private_key *der_read_key(struct der_reader *reader, struct slice der)
{
    struct private_key *key = ARENA_NEW(reader->arena, struct private_key);

    key->der = der;
    key->key_id = identify_key(reader, reader->private_decoder, der);
    if (key->key_id) {
        key->algorithm = EVP_PKEY_get_base_id(reader->key);
        key->weak = EVP_PKEY_get_security_bits(reader->key) < LEAST_SECURITY_BITS;
    }
    clear_current(reader);
    return key->key_id ? arena_defer(reader->arena, free_key, key) : NULL;
}

static struct slice bytes_of(const ASN1_STRING *string)
{
    return (struct slice){(const char *)ASN1_STRING_get0_data(string), (size_t)ASN1_STRING_length(string)};
}

static void add_name(struct arena *arena, struct certificate *certificate, const ASN1_STRING *string)
{
    struct slice name = bytes_of(string);

    certificate->names[certificate->name_count++] = slice_lower(name, arena_copy(arena, name));
}

static void add_address(struct arena *arena, struct certificate *certificate, const ASN1_STRING *string)
{
    struct slice bytes = bytes_of(string);
    char text[INET6_ADDRSTRLEN];

    if ((bytes.length == 4 || bytes.length == 16) &&
        inet_ntop(bytes.length == 4 ? AF_INET : AF_INET6, bytes.data, text, sizeof text))
        certificate->names[certificate->name_count++] = slice_from(arena_copy(arena, slice_from(text)));
}

static void read_names(struct der_reader *reader, struct certificate *certificate)
{
    const X509_NAME *subject = X509_get_subject_name(reader->x509);
    int common_name = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    char text[SUBJECT_BYTES] = "";

    X509_NAME_oneline(subject, text, sizeof text);
    certificate->subject = arena_copy(reader->arena, slice_from(text + (*text == '/')));
    reader->names = X509_get_ext_d2i(reader->x509, NID_subject_alt_name, NULL, NULL);

    int count = reader->names ? sk_GENERAL_NAME_num(reader->names) : 0;
    certificate->names = ARENA_ARRAY(reader->arena, struct slice, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(reader->names, i);
        if (name->type == GEN_DNS)
            add_name(reader->arena, certificate, name->d.dNSName);
    }
    if (!certificate->name_count && common_name >= 0)
        add_name(reader->arena, certificate,
                 X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, common_name)));
    for (int i = 0; i < count; i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(reader->names, i);
        if (name->type == GEN_IPADD)
            add_address(reader->arena, certificate, name->d.iPAddress);
    }
}

static void read_issuer(const X509 *x509, struct certificate *certificate)
{
    ASN1_OCTET_STRING *own = X509_get_ext_d2i(x509, NID_subject_key_identifier, NULL, NULL);
    AUTHORITY_KEYID *issuer = X509_get_ext_d2i(x509, NID_authority_key_identifier, NULL, NULL);
    int digest = NID_undef;

    certificate->subject_id = X509_NAME_hash_ex(X509_get_subject_name(x509), NULL, NULL, NULL);
    certificate->issuer_id = X509_NAME_hash_ex(X509_get_issuer_name(x509), NULL, NULL, NULL);
    certificate->subject_key_id = own ? hash_bytes(bytes_of(own), 0) : 0;
    certificate->issuer_key_id = issuer && issuer->keyid ? hash_bytes(bytes_of(issuer->keyid), 0) : 0;
    certificate->points_to_issuer = X509_get_ext_by_NID(x509, NID_info_access, -1) >= 0;
    OBJ_find_sigid_algs(X509_get_signature_nid(x509), &digest, NULL);
    certificate->weakly_signed =
        (digest == NID_sha1 || digest == NID_md5) && certificate->subject_id != certificate->issuer_id;
    ASN1_OCTET_STRING_free(own);
    AUTHORITY_KEYID_free(issuer);
}

int64_t certificate_time_s(const ASN1_TIME *time)
{
    struct tm parts;

    return ASN1_TIME_to_tm(time, &parts) ? timegm(&parts) : 0;
}

static void read_certificate(struct der_reader *reader, struct certificate *certificate)
{
    unsigned char *public_key = NULL;
    int length = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(reader->x509), &public_key);

    if (length > 0)
        certificate->key_id = identify_key(reader, reader->public_decoder,
                                           (struct slice){(const char *)public_key, (size_t)length});
    OPENSSL_free(public_key);
    certificate->starts_s = certificate_time_s(X509_get0_notBefore(reader->x509));
    certificate->expires_s = certificate_time_s(X509_get0_notAfter(reader->x509));
    read_issuer(reader->x509, certificate);
    read_names(reader, certificate);
}

static void free_certificate(void *certificate)
{
    X509_free(((struct certificate *)certificate)->decoded);
}

struct certificate *der_read_certificate(struct der_reader *reader, struct slice der)
{
    struct certificate *certificate = table_get(&reader->seen, der);
    const unsigned char *data = (const unsigned char *)der.data;

    if (certificate)
        return certificate;
    reader->x509 = (X509 *)ASN1_item_d2i_ex(NULL, &data, (long)der.length, ASN1_ITEM_rptr(X509),
                                            reader->bare_library, NULL);
    if (reader->x509) {
        certificate =
            arena_defer(reader->arena, free_certificate, ARENA_NEW(reader->arena, struct certificate));
        certificate->der = der;
        read_certificate(reader, certificate);
        table_put(&reader->seen, reader->arena, der, certificate);
    }
    clear_current(reader);
    return certificate;
}

/* In both of these, workers may race to be the first; the loser frees its copy. */
static X509 *decode_certificate(struct certificate *certificate)
{
    const unsigned char *data = (const unsigned char *)certificate->der.data;
    X509 *first = certificate->decoded;

    if (first)
        return first;

    X509 *own = d2i_X509(NULL, &data, (long)certificate->der.length);
    /* Fills the cache of extensions while no other thread can see it. */
    if (own)
        X509_get_extension_flags(own);
    if (atomic_compare_exchange_strong(&certificate->decoded, &first, own))
        return own;
    X509_free(own);
    return first;
}

static EVP_PKEY *decode_key(struct private_key *key)
{
    const unsigned char *data = (const unsigned char *)key->der.data;
    EVP_PKEY *first = key->decoded;

    if (first)
        return first;

    EVP_PKEY *own = d2i_PrivateKey(key->algorithm, NULL, &data, (long)key->der.length);
    if (atomic_compare_exchange_strong(&key->decoded, &first, own))
        return own;
    EVP_PKEY_free(own);
    return first;
}

bool certificate_issued(struct certificate *issuer, struct certificate *subject)
{
    if (subject->issuer_id != issuer->subject_id || subject->issuer_id == subject->subject_id)
        return false;
    if (subject->issuer_key_id && issuer->subject_key_id)
        return subject->issuer_key_id == issuer->subject_key_id;

    const X509 *signer = decode_certificate(issuer);
    X509 *signed_one = decode_certificate(subject);
    return signer && signed_one && X509_verify(signed_one, X509_get0_pubkey(signer)) == 1;
}

bool credential_offer(const struct credential *credential, SSL *ssl)
{
    ERR_set_mark();

    X509 *leaf = decode_certificate(credential->chain[0]);
    EVP_PKEY *key = decode_key(credential->key);
    bool offered = leaf && key && SSL_use_cert_and_key(ssl, leaf, key, NULL, true);

    for (size_t i = 1; offered && i < credential->chain_length; i++) {
        X509 *issuer = decode_certificate(credential->chain[i]);
        offered = issuer && SSL_add1_chain_cert(ssl, issuer);
    }
    ERR_pop_to_mark();
    return offered;
}

void credential_preset(const struct credential *credential, SSL_CTX *context)
{
    X509 *leaf = decode_certificate(credential->chain[0]);
    EVP_PKEY *key = decode_key(credential->key);
    STACK_OF(X509) *issuers = sk_X509_new_null();
    bool decoded = leaf && key && issuers;

    for (size_t i = 1; decoded && i < credential->chain_length; i++) {
        X509 *issuer = decode_certificate(credential->chain[i]);
        decoded = issuer && sk_X509_push(issuers, issuer);
    }
    if (decoded)
        SSL_CTX_use_cert_and_key(context, leaf, key, credential->chain_length > 1 ? issuers : NULL, true);
    sk_X509_free(issuers);
    ERR_clear_error();
}

bool credential_is_offered(const struct credential *credential, const SSL *ssl)
{
    const X509 *leaf = SSL_get_certificate(ssl);

    return leaf && leaf == credential->chain[0]->decoded;
}
