#include "frame.h"

#include <nghttp2/nghttp2.h>

enum { FRAME_HEAD_BYTES = 9, HPACK_LENGTH_MASK = 0x7f, HPACK_MORE = 0x80 };

static void write_number(struct buffer *out, size_t number, int bytes)
{
    while (bytes--)
        buffer_append_byte(out, (char)(number >> 8 * bytes));
}

void frame_write(struct buffer *out, struct frame frame)
{
    write_number(out, frame.payload.length, 3);
    write_number(out, frame.type, 1);
    write_number(out, frame.flags, 1);
    write_number(out, frame.stream, 4);
    buffer_append(out, frame.payload);
}

/* What is no digit counts as one too, so that every mutation still spells a frame. */
static uint8_t take_hexadecimal(struct slice *text)
{
    unsigned byte = 0;

    for (int i = 0; i < 2 && text->length; i++, *text = slice_skip(*text, 1)) {
        int value = ascii_hex_value(text->data[0]);
        byte = byte << 4 | ((unsigned)(value < 0 ? text->data[0] : value) & 15);
    }
    return (uint8_t)byte;
}

static void write_string(struct buffer *out, struct slice text)
{
    write_number(out, LESSER(text.length, HPACK_LENGTH_MASK), 1);
    if (text.length >= HPACK_LENGTH_MASK) {
        size_t rest = text.length - HPACK_LENGTH_MASK;
        for (; rest >= HPACK_MORE; rest >>= 7)
            write_number(out, rest | HPACK_MORE, 1);
        write_number(out, rest, 1);
    }
    buffer_append(out, text);
}

static void write_fields(struct buffer *out, struct slice lines)
{
    while (lines.length) {
        struct slice line = slice_cut(&lines, '\n');
        if (!line.length)
            continue;
        buffer_append_byte(out, '\0');
        write_string(out, slice_cut(&line, ' '));
        write_string(out, line);
    }
}

void frame_spell(struct buffer *out, struct slice text)
{
    struct buffer payload = {0};
    struct frame frame;

    frame.type = take_hexadecimal(&text);
    frame.flags = take_hexadecimal(&text);
    frame.stream = take_hexadecimal(&text);
    if (frame.type == NGHTTP2_DATA)
        buffer_append(&payload, text);
    else if (frame.type == NGHTTP2_HEADERS || frame.type == NGHTTP2_CONTINUATION)
        write_fields(&payload, text);
    else
        while (text.length >= 2)
            write_number(&payload, take_hexadecimal(&text), 1);
    frame.payload = buffer_slice(&payload);
    frame_write(out, frame);
    buffer_clear(&payload);
}

static uint32_t read_number(struct slice input, size_t offset, size_t bytes)
{
    uint32_t number = 0;

    for (size_t i = offset; i < offset + bytes; i++)
        number = number << 8 | (uint8_t)input.data[i];
    return number;
}

bool frame_read(struct slice *input, struct frame *frame)
{
    if (input->length < FRAME_HEAD_BYTES || input->length - FRAME_HEAD_BYTES < read_number(*input, 0, 3))
        return false;
    *frame = (struct frame){(uint8_t)read_number(*input, 3, 1), (uint8_t)read_number(*input, 4, 1),
                            read_number(*input, 5, 4),
                            slice_take(slice_skip(*input, FRAME_HEAD_BYTES), read_number(*input, 0, 3))};
    *input = slice_skip(*input, FRAME_HEAD_BYTES + frame->payload.length);
    return true;
}
