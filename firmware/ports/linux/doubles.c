#include <float.h>
#include <math.h>

#include "fuze_linux.h"

void fuze_narrow_doubles(const double *values, float *narrowed, size_t count) {
    for (size_t i = 0; i < count; i++) {
        bool too_large = isfinite(values[i]) && (values[i] > FLT_MAX || values[i] < -FLT_MAX);
        narrowed[i] = !too_large ? (float)values[i] : values[i] < 0 ? -FLT_MAX : FLT_MAX;
    }
}
