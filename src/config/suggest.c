#include "config/suggest.h"

#include "base/macros.h"

enum { LONGEST_WORD = 64, MOST_EDITS = 3 };

static bool same(char a, char b)
{
    return ascii_lower(a == '-' ? '_' : a) == ascii_lower(b == '-' ? '_' : b);
}

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t count_edits(struct slice a, struct slice b)
{
    uint8_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1];

    for (size_t i = 0; i <= LONGEST_WORD; i++)
        edits[i][0] = edits[0][i] = (uint8_t)i;
    for (size_t i = 1; i <= a.length; i++) {
        for (size_t j = 1; j <= b.length; j++) {
            int fewest = LESSER(edits[i - 1][j], edits[i][j - 1]) + 1;
            int replaced = edits[i - 1][j - 1] + !same(a.data[i - 1], b.data[j - 1]);
            if (i > 1 && j > 1 && same(a.data[i - 1], b.data[j - 2]) && same(a.data[i - 2], b.data[j - 1]))
                fewest = LESSER(fewest, edits[i - 2][j - 2] + 1);
            edits[i][j] = (uint8_t)LESSER(fewest, replaced);
        }
    }
    return edits[a.length][b.length];
}

void suggestion_offer(struct suggestion *suggestion, struct slice candidate)
{
    size_t longer = GREATER(suggestion->written.length, candidate.length);
    size_t shorter = LESSER(suggestion->written.length, candidate.length);
    size_t allowed = LESSER(longer / 3, (size_t)MOST_EDITS);

    if (longer > LONGEST_WORD || longer - shorter > allowed)
        return;

    size_t distance = count_edits(suggestion->written, candidate);
    if (distance <= allowed && (!suggestion->nearest.data || distance < suggestion->distance)) {
        suggestion->nearest = candidate;
        suggestion->distance = distance;
    }
}
