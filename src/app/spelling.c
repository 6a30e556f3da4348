#include "app/spelling.h"

enum {
    WORD_MAX = 64
};

static bool same_letter(char a, char b)
{
    return ascii_lower(a) == ascii_lower(b) || (a == '_' && b == '-') || (a == '-' && b == '_');
}

size_t spelling_distance(struct slice a, struct slice b)
{
    /* cost[i][j] is the distance between the first i letters of a and the first j of b. */
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1] = { 0 };

    a = slice_first(a, WORD_MAX);
    b = slice_first(b, WORD_MAX);
    for (size_t i = 0; i <= a.size; i++) {
        for (size_t j = 0; j <= b.size; j++) {
            size_t best = i + j;

            if (i > 0 && j > 0)
                best = size_min(size_min(cost[i - 1][j], cost[i][j - 1]) + 1,
                                cost[i - 1][j - 1] + !same_letter(a.data[i - 1], b.data[j - 1]));
            if (i > 1 && j > 1 && same_letter(a.data[i - 1], b.data[j - 2]) &&
                same_letter(a.data[i - 2], b.data[j - 1]))
                best = size_min(best, cost[i - 2][j - 2] + 1U);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a.size][b.size];
}
