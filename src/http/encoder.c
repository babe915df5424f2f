#include "http/encoder.h"

#define ZLIB_CONST
#include <brotli/encode.h>
#include <setjmp.h>
#include <stdlib.h>
#include <zlib.h>
#include <zstd.h>

#include "base/budget.h"
#include "base/heap.h"
#include "base/list.h"
#include "base/memory.h"
#include "loop/task.h"

enum { ROOM_BYTES = 8 * 1024, GZIP_WRAPPER = 16 };

/* Feeding a byte takes about as long as copying BYTE_COST. */
enum { BYTE_COST = 16, BRIEF_BYTES = 16 * 1024, PIECE_BYTES = 32 * 1024 };

struct tuning {
    int level, window_bits;
    int table_size; /* zlib's memLevel, or zstd's hashLog with 0 for the level's own */
    size_t usual_bytes;
};

static const struct tuning tunings[ENCODINGS][ENCODER_LEAN + 1] = {
    [ENCODING_GZIP] = {[ENCODER_FULL] = {2, 14, 7, 134 << 10}, [ENCODER_LEAN] = {1, 11, 4, 22 << 10}},
    [ENCODING_BROTLI] = {[ENCODER_FULL] = {2, 16, 0, 860 << 10}, [ENCODER_LEAN] = {1, 12, 0, 32 << 10}},
    [ENCODING_ZSTD] = {[ENCODER_FULL] = {1, 16, 0, 522 << 10}, [ENCODER_LEAN] = {1, 13, 11, 87 << 10}},
};

enum outcome { OUTCOME_DONE, OUTCOME_AGAIN, OUTCOME_FAILED };

/* Both sides advance as a library works. */
struct cursor {
    const uint8_t *input;
    size_t input_left;
    uint8_t *output;
    size_t output_left;
};

struct encoder_library {
    void *(*open)(const struct tuning *tuning);
    enum outcome (*run)(void *state, enum encoder_step step, struct cursor *cursor);
    size_t (*size)(const void *state); /* what it holds of malloc's */
    void (*close)(void *state);
};

/* zlib allocates only as it starts. */
struct gzip {
    z_stream stream;
    size_t bytes;
};

static void *gzip_allocate(void *opaque, unsigned count, unsigned size)
{
    struct gzip *gzip = opaque;

    gzip->bytes += (size_t)count * size;
    return malloc((size_t)count * size);
}

static void gzip_free(void *opaque, void *bytes)
{
    (void)opaque;
    free(bytes);
}

static void *gzip_open(const struct tuning *tuning)
{
    struct gzip *gzip = memory_take(sizeof *gzip);

    if (!gzip)
        return NULL;
    *gzip = (struct gzip){.stream = {.zalloc = gzip_allocate, .zfree = gzip_free, .opaque = gzip}};
    if (deflateInit2(&gzip->stream, tuning->level, Z_DEFLATED, tuning->window_bits + GZIP_WRAPPER,
                     tuning->table_size, Z_DEFAULT_STRATEGY) == Z_OK)
        return gzip;
    memory_give(gzip, sizeof *gzip);
    return NULL;
}

static enum outcome gzip_run(void *state, enum encoder_step step, struct cursor *cursor)
{
    static const int steps[] = {
        [ENCODER_FEED] = Z_NO_FLUSH, [ENCODER_FLUSH] = Z_SYNC_FLUSH, [ENCODER_FINISH] = Z_FINISH};
    z_stream *stream = &((struct gzip *)state)->stream;

    stream->next_in = cursor->input;
    stream->avail_in = (uInt)cursor->input_left;
    stream->next_out = cursor->output;
    stream->avail_out = (uInt)cursor->output_left;

    int result = deflate(stream, steps[step]);
    *cursor = (struct cursor){stream->next_in, stream->avail_in, stream->next_out, stream->avail_out};
    if (result == Z_STREAM_ERROR)
        return OUTCOME_FAILED;
    return result == Z_STREAM_END || stream->avail_out ? OUTCOME_DONE : OUTCOME_AGAIN;
}

static size_t gzip_size(const void *state)
{
    return ((const struct gzip *)state)->bytes;
}

static void gzip_close(void *state)
{
    struct gzip *gzip = state;

    deflateEnd(&gzip->stream);
    memory_give(gzip, sizeof *gzip);
}

/* libbrotli calls exit() when an allocation fails. So ours jumps out, and keeps the list of what to free. */
struct brotli {
    BrotliEncoderState *state;
    struct list blocks;
    size_t bytes;
    jmp_buf out_of_memory;
};

struct brotli_block {
    struct list link;
    size_t size;
    max_align_t bytes[];
};

static void *brotli_allocate(void *opaque, size_t size)
{
    struct brotli *brotli = opaque;
    struct brotli_block *block = malloc(sizeof *block + size);

    if (!block)
        longjmp(brotli->out_of_memory, 1);
    *block = (struct brotli_block){.size = size};
    brotli->bytes += size;
    list_append(&brotli->blocks, &block->link);
    return block->bytes;
}

static void brotli_free(void *opaque, void *bytes)
{
    struct brotli *brotli = opaque;

    if (!bytes)
        return;

    struct brotli_block *block = CONTAINER_OF(bytes, struct brotli_block, bytes);
    brotli->bytes -= block->size;
    list_remove(&block->link);
    free(block);
}

static size_t brotli_size(const void *state)
{
    return ((const struct brotli *)state)->bytes;
}

static void brotli_close(void *state)
{
    struct brotli *brotli = state;

    for (struct list *link; (link = list_shift(&brotli->blocks));)
        free(CONTAINER_OF(link, struct brotli_block, link));
    memory_give(brotli, sizeof *brotli);
}

static bool brotli_start(struct brotli *brotli, const struct tuning *tuning)
{
    if (setjmp(brotli->out_of_memory))
        return false;
    brotli->state = BrotliEncoderCreateInstance(brotli_allocate, brotli_free, brotli);
    return BrotliEncoderSetParameter(brotli->state, BROTLI_PARAM_QUALITY, (uint32_t)tuning->level) &&
           BrotliEncoderSetParameter(brotli->state, BROTLI_PARAM_LGWIN, (uint32_t)tuning->window_bits);
}

static void *brotli_open(const struct tuning *tuning)
{
    struct brotli *brotli = memory_take(sizeof *brotli);

    if (!brotli)
        return NULL;
    list_init(&brotli->blocks);
    brotli->bytes = 0;
    if (brotli_start(brotli, tuning))
        return brotli;
    brotli_close(brotli);
    return NULL;
}

static enum outcome brotli_run(void *state, enum encoder_step step, struct cursor *cursor)
{
    static const BrotliEncoderOperation steps[] = {[ENCODER_FEED] = BROTLI_OPERATION_PROCESS,
                                                   [ENCODER_FLUSH] = BROTLI_OPERATION_FLUSH,
                                                   [ENCODER_FINISH] = BROTLI_OPERATION_FINISH};
    struct brotli *brotli = state;

    if (setjmp(brotli->out_of_memory))
        return OUTCOME_FAILED;
    if (!BrotliEncoderCompressStream(brotli->state, steps[step], &cursor->input_left, &cursor->input,
                                     &cursor->output_left, &cursor->output, NULL))
        return OUTCOME_FAILED;
    if (cursor->input_left || !cursor->output_left || BrotliEncoderHasMoreOutput(brotli->state))
        return OUTCOME_AGAIN;
    return OUTCOME_DONE;
}

static void *zstd_open(const struct tuning *tuning)
{
    ZSTD_CCtx *state = ZSTD_createCCtx();

    if (state) {
        ZSTD_CCtx_setParameter(state, ZSTD_c_compressionLevel, tuning->level);
        ZSTD_CCtx_setParameter(state, ZSTD_c_windowLog, tuning->window_bits);
        ZSTD_CCtx_setParameter(state, ZSTD_c_hashLog, tuning->table_size);
    }
    return state;
}

static enum outcome zstd_run(void *state, enum encoder_step step, struct cursor *cursor)
{
    static const ZSTD_EndDirective steps[] = {
        [ENCODER_FEED] = ZSTD_e_continue, [ENCODER_FLUSH] = ZSTD_e_flush, [ENCODER_FINISH] = ZSTD_e_end};
    ZSTD_inBuffer in = {cursor->input, cursor->input_left, 0};
    ZSTD_outBuffer out = {cursor->output, cursor->output_left, 0};
    size_t held = ZSTD_compressStream2(state, &out, &in, steps[step]);

    if (ZSTD_isError(held))
        return OUTCOME_FAILED;
    *cursor = (struct cursor){cursor->input + in.pos, in.size - in.pos, cursor->output + out.pos,
                              out.size - out.pos};
    return cursor->input_left || (held && step != ENCODER_FEED) ? OUTCOME_AGAIN : OUTCOME_DONE;
}

static size_t zstd_size(const void *state)
{
    return ZSTD_sizeof_CCtx(state);
}

static void zstd_close(void *state)
{
    ZSTD_freeCCtx(state);
}

static void charge(struct encoder *encoder, size_t bytes)
{
    int64_t growth = (int64_t)bytes - (int64_t)encoder->charged_bytes;

    budget_charge(growth);
    heap_note_use(growth);
    encoder->charged_bytes = bytes;
}

size_t encoder_usual_bytes(enum encoding encoding, enum encoder_effort effort)
{
    return tunings[encoding][effort].usual_bytes;
}

bool encoder_open(struct encoder *encoder, enum encoding encoding, enum encoder_effort effort)
{
    static const struct encoder_library libraries[ENCODINGS] = {
        [ENCODING_GZIP] = {gzip_open, gzip_run, gzip_size, gzip_close},
        [ENCODING_BROTLI] = {brotli_open, brotli_run, brotli_size, brotli_close},
        [ENCODING_ZSTD] = {zstd_open, zstd_run, zstd_size, zstd_close},
    };

    ASSERT(libraries[encoding].open);
    void *state = libraries[encoding].open(&tunings[encoding][effort]);
    if (!state)
        return false;
    *encoder = (struct encoder){.library = &libraries[encoding],
                                .state = state,
                                .least_bytes = encoder_usual_bytes(encoding, effort),
                                .stored.encoding = encoding};
    charge(encoder, encoder->least_bytes);
    return true;
}

static bool run_library(struct encoder *encoder, enum encoder_step step, struct slice input,
                        struct buffer *out)
{
    struct cursor cursor = {.input = (const uint8_t *)input.data, .input_left = input.length};
    enum outcome outcome;

    do {
        if (!(cursor.output = (uint8_t *)buffer_reserve(out, ROOM_BYTES)))
            return false;
        cursor.output_left = buffer_room(out);
        outcome = encoder->library->run(encoder->state, step, &cursor);
        encoder->stored.begun |= cursor.output_left < buffer_room(out);
        buffer_commit(out, buffer_room(out) - cursor.output_left);
    } while (outcome == OUTCOME_AGAIN);

    size_t bytes = encoder->library->size(encoder->state);
    charge(encoder, GREATER(bytes, encoder->least_bytes));
    return outcome == OUTCOME_DONE;
}

static bool run_stored(struct encoder *encoder, enum encoder_step step, struct slice input,
                       struct buffer *out)
{
    if (encoder->last_output.failed)
        return false;
    buffer_append(out, buffer_slice(&encoder->last_output));
    buffer_clear(&encoder->last_output);
    stored_append(&encoder->stored, input, out);
    if (step == ENCODER_FINISH)
        stored_finish(&encoder->stored, out);
    return !out->failed;
}

struct slice encoder_afford(struct task *task, struct slice input, uint64_t fed_bytes)
{
    if (!task_budget(fed_bytes + input.length <= BRIEF_BYTES ? WORK_BRIEF : WORK_LONG)) {
        task_line_up(task);
        return NO_SLICE;
    }
    input = slice_take(input, PIECE_BYTES);
    task_spend(input.length * BYTE_COST);
    return input;
}

bool encoder_run(struct encoder *encoder, enum encoder_step step, struct slice input, struct buffer *out)
{
    return encoder->library ? run_library(encoder, step, input, out) : run_stored(encoder, step, input, out);
}

static void close_library(struct encoder *encoder)
{
    if (!encoder->library)
        return;
    encoder->library->close(encoder->state);
    encoder->library = NULL;
    charge(encoder, 0);
}

/* A flush leaves every format between two blocks, and at the start of a byte. */
void encoder_shed(struct encoder *encoder)
{
    if (!encoder->library)
        return;

    bool flushed = run_library(encoder, ENCODER_FLUSH, SLICE(""), &encoder->last_output);
    buffer_shrink(&encoder->last_output);
    encoder->last_output.failed |= !flushed;
    if (encoder->stored.encoding == ENCODING_GZIP) {
        const struct gzip *gzip = encoder->state;
        encoder->stored.crc = (uint32_t)gzip->stream.adler;
        encoder->stored.length = (uint32_t)gzip->stream.total_in;
    }
    close_library(encoder);
}

void encoder_close(struct encoder *encoder)
{
    close_library(encoder);
    buffer_clear(&encoder->last_output);
}
