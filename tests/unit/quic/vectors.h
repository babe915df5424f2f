/* The samples of RFC 9001, appendix A. */
#pragma once

#include "config/fixture.h"
#include "quic/protection_suite.h"

#define SAMPLE_ID "8394c8f03e515708"

enum { SAMPLE_INITIAL_BYTES = 1200 };

/* Lives until the process ends. */
ngtcp2_vec from_hex(const char *text);
ngtcp2_cid id_from_hex(const char *text);

/* Of as many bytes as the text has. */
void assert_hex(const uint8_t *bytes, const char *expected);

/* The client's Initial of A.2, sealed and masked by the code under test. */
void seal_sample_initial(uint8_t packet[SAMPLE_INITIAL_BYTES]);
