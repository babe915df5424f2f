/* The formats are in RFC 1951 section 3.2.4 and RFC 1952, RFC 7932 section 9.2, and RFC 8878 section 3.1.1.
 */
#include "http/stored.h"

#include <zlib.h>

/* A block of zstd may not be larger than the window. */
enum { BLOCK_BYTES = 8 * 1024, BROTLI_UNCOMPRESSED = 1 << 19, BROTLI_LAST_AND_EMPTY = 3 };

static void append_deflate_header(struct buffer *out, uint32_t length, bool last)
{
    buffer_append_little_endian(out, last, 1);
    buffer_append_little_endian(out, length, 2);
    buffer_append_little_endian(out, ~length, 2);
}

static void append_zstd_header(struct stored *stored, struct buffer *out, uint32_t length, bool last)
{
    /* The magic number, no options, and a window of 8 KiB. */
    if (!stored->begun)
        buffer_append(out, SLICE("\x28\xb5\x2f\xfd\x00\x18"));
    stored->begun = true;
    buffer_append_little_endian(out, length << 3 | last, 3);
}

static void append_block(struct stored *stored, struct slice block, struct buffer *out)
{
    uint32_t length = (uint32_t)block.length;

    switch (stored->encoding) {
    case ENCODING_GZIP:
        stored->crc = (uint32_t)crc32(stored->crc, (const Bytef *)block.data, length);
        stored->length += length;
        append_deflate_header(out, length, false);
        break;
    case ENCODING_BROTLI: buffer_append_little_endian(out, (length - 1) << 3 | BROTLI_UNCOMPRESSED, 3); break;
    case ENCODING_ZSTD: append_zstd_header(stored, out, length, false); break;
    case ENCODING_IDENTITY: UNREACHABLE();
    }
    buffer_append(out, block);
}

void stored_append(struct stored *stored, struct slice input, struct buffer *out)
{
    while (input.length) {
        struct slice block = slice_take(input, BLOCK_BYTES);
        append_block(stored, block, out);
        input = slice_skip(input, block.length);
    }
}

void stored_finish(struct stored *stored, struct buffer *out)
{
    switch (stored->encoding) {
    case ENCODING_GZIP:
        append_deflate_header(out, 0, true);
        buffer_append_little_endian(out, stored->crc, 4);
        buffer_append_little_endian(out, stored->length, 4);
        break;
    case ENCODING_BROTLI: buffer_append_little_endian(out, BROTLI_LAST_AND_EMPTY, 1); break;
    case ENCODING_ZSTD: append_zstd_header(stored, out, 0, true); break;
    case ENCODING_IDENTITY: UNREACHABLE();
    }
}
