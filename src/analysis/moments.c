#include "analysis/moments.h"

#include <math.h>

/* Independent lanes let the compiler use vectors without reordering a sum. */
__attribute__((always_inline)) static inline struct ck_moments add_up(const float *values, size_t count)
{
    float min[CK_LANES], max[CK_LANES];
    double sum[CK_LANES] = {0}, squares[CK_LANES] = {0};
    for (int lane = 0; lane < CK_LANES; lane++)
        min[lane] = max[lane] = values[lane];
    for (const float *row = values; row < values + count; row += CK_LANES) {
        for (int lane = 0; lane < CK_LANES; lane++) {
            min[lane] = min[lane] < row[lane] ? min[lane] : row[lane];
            max[lane] = max[lane] > row[lane] ? max[lane] : row[lane];
            sum[lane] += row[lane];
            squares[lane] += (double)row[lane] * row[lane];
        }
    }
    struct ck_moments all = {INFINITY, -INFINITY, 0, 0};
    for (int lane = 0; lane < CK_LANES; lane++) {
        all.min = all.min < min[lane] ? all.min : min[lane];
        all.max = all.max > max[lane] ? all.max : max[lane];
        all.sum += sum[lane];
        all.squares += squares[lane];
    }
    return all;
}

#if defined(__x86_64__)
__attribute__((target("avx2"))) static struct ck_moments add_up_avx2(const float *values, size_t count)
{
    return add_up(values, count);
}
#endif

struct ck_moments ck_moments_of(const float *values, size_t count)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx2"))
        return add_up_avx2(values, count);
#endif
    return add_up(values, count);
}
