/*
 * proxy.ini, read and compiled as by `headrace check`, and once more as by a reload. An input is its text,
 * then
 * "@@" and the text of a file named "extra", then "@@" and the head of a request to route.
 */
#include <openssl/pem.h>

#include "confinement.h"
#include "fuzz.h"
#include "rehearsal.h"
#include "scratch.h"

static X509 *make_certificate(EVP_PKEY *key)
{
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);

    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)"app.test", -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_time_adj_ex(X509_getm_notAfter(certificate), 365, 0, NULL);
    ASSERT(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, EVP_sha256()));
    return certificate;
}

void fuzz_prepare(void)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-256");
    X509 *certificate = make_certificate(key);
    FILE *file = fopen(scratch_path("site.pem"), "we");

    ASSERT(file && PEM_write_X509(file, certificate) &&
           PEM_write_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    fclose(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
    scratch_furnish();
}

static void check_report(const struct report *report)
{
    struct slice text = buffer_slice(&report->text);

    ASSERT((text.length > 0) == (report->errors + report->warnings > 0));
    for (size_t i = 0; i < text.length; i++)
        ASSERT((unsigned char)text.data[i] >= ' ' || text.data[i] == '\n');
}

static struct generation *load(const char *path, const struct generation *previous)
{
    struct report report = {0};
    struct generation *generation = generation_load(&(struct source){.path = path}, previous, &report);

    check_report(&report);
    report_free(&report);
    return generation;
}

static void route(const struct generation *generation, struct slice text)
{
    struct request request = {.head = rehearsal_head(text.length ? text : SLICE("GET / HTTP/1.0\r\n\r\n"))};

    if (request.head)
        rehearse(generation->runtime, generation->config->listeners[0], &request);
    head_free(request.head);
}

void fuzz_one(struct slice input)
{
    scratch_write("proxy.ini", fuzz_next_part(&input));
    scratch_write("extra", fuzz_next_part(&input));
    confinement_begin();

    struct generation *first = load(scratch_path("proxy.ini"), NULL);
    if (first) {
        struct generation *second = load(scratch_path("proxy.ini"), first);
        ASSERT(second);
        generation_free(first);
        route(second, input);
        generation_free(second);
    }
    confinement_end();
}
