#include "http/field.h"

#include "base/macros.h"

enum { INDEX_SLOTS = 512, LONGEST_USUAL_NAME = 47 };

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static const struct {
    struct slice name;
    unsigned traits;
} known[] = {
#define ROW(id, name, traits) [FIELD_##id] = {{name, sizeof(name) - 1}, traits},
    HTTP_FIELDS(ROW)
#undef ROW
};

static const struct slice usual_names[] = {{0},
#define NAME(name) {name, sizeof(name) - 1},
#define ROW(id, name, traits) NAME(name)
                                           HTTP_FIELDS(ROW)
#include "http/field_names.def"
#undef ROW
#undef NAME
};
_Static_assert(COUNT_OF(usual_names) <= UINT8_MAX, "a slot holds a row's number");

/* Built before main. Each index is so sparse that an unknown name mostly meets an empty slot. */
static uint8_t index_slots[INDEX_SLOTS], usual_slots[INDEX_SLOTS];
static field_set sets_by_trait[TRAIT_FORWARDING + 1];
static bool token_bytes[256];
static struct {
    char name[LONGEST_USUAL_NAME];
    uint8_t id;
} lower_rows[COUNT_OF(usual_names)];

static size_t first_slot(struct slice name)
{
    size_t first = (unsigned char)name.data[0] & 0x1f,
           last = (unsigned char)name.data[name.length - 1] & 0x1f;

    return (name.length * 37 + first * 101 + last * 3) % INDEX_SLOTS;
}

static void add_to_index(uint8_t *slots, struct slice name, size_t row)
{
    size_t slot = first_slot(name);

    while (slots[slot])
        slot = (slot + 1) % INDEX_SLOTS;
    slots[slot] = (uint8_t)row;
}

__attribute__((constructor)) static void build_tables(void)
{
    for (size_t id = FIELD_OTHER + 1; id < FIELD_IDS; id++) {
        add_to_index(index_slots, known[id].name, id);
        for (unsigned trait = 1; trait < COUNT_OF(sets_by_trait); trait *= 2)
            sets_by_trait[trait] |= known[id].traits & trait ? FIELD_BIT(id) : 0;
    }
    for (size_t row = 1; row < COUNT_OF(usual_names); row++) {
        ASSERT(usual_names[row].length <= LONGEST_USUAL_NAME);
        add_to_index(usual_slots, usual_names[row], row);
        slice_lower(usual_names[row], lower_rows[row].name);
        lower_rows[row].id = (uint8_t)field_identify(usual_names[row]);
    }
    for (int c = '!'; c <= '~'; c++)
        token_bytes[c] = !strchr("\"(),/:;<=>?@[\\]{}", c);
}

/* CGI, and so PHP, turns more than the hyphen into an underscore. */
static char fold(char c)
{
    return (char)(ascii_is_letter(c) || ascii_is_digit(c) ? ascii_lower(c) : '-');
}

bool field_names_alike(struct slice a, struct slice b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++)
        if (a.data[i] != b.data[i] && fold(a.data[i]) != fold(b.data[i]))
            return false;
    return true;
}

enum field_id field_identify(struct slice name)
{
    if (!name.length)
        return FIELD_OTHER;
    for (size_t slot = first_slot(name); index_slots[slot]; slot = (slot + 1) % INDEX_SLOTS) {
        struct slice usual = known[index_slots[slot]].name;
        if (slice_equal(name, usual) || slice_equal_nocase(name, usual))
            return index_slots[slot];
    }
    if (ascii_lower(name.data[0]) != 'x')
        return FIELD_OTHER;

    struct slice prefix = known[FIELD_X_FORWARDED_OTHER].name;
    if (field_names_alike(slice_take(name, prefix.length), prefix))
        return FIELD_X_FORWARDED_OTHER;
    return field_names_alike(name, known[FIELD_X_REAL_IP].name) ? FIELD_X_REAL_IP : FIELD_OTHER;
}

struct slice field_usual_name(enum field_id id)
{
    return known[id].name;
}

struct slice field_usual_case(struct slice name)
{
    if (!name.length)
        return NO_SLICE;
    for (size_t slot = first_slot(name); usual_slots[slot]; slot = (slot + 1) % INDEX_SLOTS)
        if (slice_equal_nocase(name, usual_names[usual_slots[slot]]))
            return usual_names[usual_slots[slot]];
    return NO_SLICE;
}

struct slice field_recognize_lower(struct slice name, enum field_id *id)
{
    if (!name.length)
        return NO_SLICE;
    for (size_t slot = first_slot(name), row; (row = usual_slots[slot]); slot = (slot + 1) % INDEX_SLOTS) {
        if (slice_equal(name, (struct slice){lower_rows[row].name, usual_names[row].length})) {
            *id = lower_rows[row].id;
            return usual_names[row];
        }
    }
    return NO_SLICE;
}

static uint64_t word_at(const char *bytes)
{
    uint64_t word;

    memcpy(&word, bytes, sizeof word);
    return word;
}

/* In a byte of ASCII, each sum sets the top bit from a certain value on, and never carries. */
static void lower_word(const char *bytes, char *out)
{
    uint64_t word = word_at(bytes);
    uint64_t capitals = (word + EACH_BYTE(0x80 - 'A')) & ~(word + EACH_BYTE(0x7f - 'Z')) & EACH_BYTE(0x80);

    word |= capitals >> 2;
    memcpy(out, &word, sizeof word);
}

struct slice token_lower(struct slice token, char *out)
{
    if (token.length < sizeof(uint64_t))
        return slice_lower(token, out);

    size_t last = token.length - sizeof(uint64_t);
    for (size_t i = 0; i < last; i += sizeof(uint64_t))
        lower_word(token.data + i, out + i);
    lower_word(token.data + last, out + last);
    return (struct slice){out, token.length};
}

field_set fields_with(enum field_trait trait)
{
    return sets_by_trait[trait];
}

size_t token_length(struct slice text)
{
    size_t length = 0;

    while (length < text.length && token_bytes[(unsigned char)text.data[length]])
        length++;
    return length;
}

bool token_list_next(struct slice *list, struct slice *element)
{
    while (list->length) {
        *element = slice_trim(slice_cut(list, ','));
        if (element->length)
            return true;
    }
    return false;
}

bool token_list_has(struct slice list, struct slice token)
{
    for (struct slice element; token_list_next(&list, &element);)
        if (slice_equal_nocase(element, token))
            return true;
    return false;
}

/* Eight bytes at a time. Adding 1 to seven bits takes DEL round to 0, next to the other controls. */
static bool has_control(struct slice text)
{
    size_t last = text.length - sizeof(uint64_t);
    uint64_t printable = EACH_BYTE(0x80);

    for (size_t i = 0; i < text.length; i += sizeof(uint64_t)) {
        uint64_t word = word_at(text.data + LESSER(i, last));
        uint64_t next = ((word & EACH_BYTE(0x7f)) + EACH_BYTE(1)) & EACH_BYTE(0x7f);
        printable &= word | (next + EACH_BYTE(0x7f - ' '));
    }
    return printable != EACH_BYTE(0x80);
}

bool field_value_is_clean(struct slice value)
{
    bool clean = true;

    if (value.length >= sizeof(uint64_t) && !has_control(value))
        return true;
    for (size_t i = 0; i < value.length; i++)
        clean &= ((unsigned char)value.data[i] >= ' ' || value.data[i] == '\t') && value.data[i] != 0x7f;
    return clean;
}
