// One warp for each row: norms, and picking rows.

// What is taken from a row, and what it is then multiplied by.
__device__ void moments(const float* x, u64 cols, float epsilon, u64 centred, float* mean, float* scale) {
    float sum = 0.0f, squares = 0.0f;
    FOR_LANES(at, cols) sum += x[at];
    *mean = centred ? warp_sum(sum) / cols : 0.0f;
    FOR_LANES(at, cols) squares += (x[at] - *mean) * (x[at] - *mean);
    *scale = 1.0f / sqrtf(warp_sum(squares) / cols + epsilon);
}

KERNEL normalise(u64 rows, float* out, const float* x, u64 cols, const float* gain, const float* bias, float epsilon,
                 u64 centred) {
    if (WARP >= rows) return;
    out += WARP * cols, x += WARP * cols;
    float mean, scale;
    moments(x, cols, epsilon, centred, &mean, &scale);
    FOR_LANES(at, cols) out[at] = (x[at] - mean) * scale * gain[at] + bias[at];
}

// Turns `gradient` into that of `x`. The columns of `for_gain` add up to the gain's.
KERNEL undo_normalise(u64 rows, float* gradient, float* for_gain, const float* x, u64 cols, const float* gain,
                      float epsilon, u64 centred) {
    if (WARP >= rows) return;
    gradient += WARP * cols, for_gain += WARP * cols, x += WARP * cols;
    float mean, scale, total = 0.0f, along = 0.0f;
    moments(x, cols, epsilon, centred, &mean, &scale);
    FOR_LANES(at, cols) {
        for_gain[at] = gradient[at] * (x[at] - mean) * scale;
        total += gradient[at] * gain[at];
        along += for_gain[at] * gain[at];
    }
    total = centred ? warp_sum(total) / cols : 0.0f;
    along = warp_sum(along) / cols;
    FOR_LANES(at, cols) gradient[at] = (gradient[at] * gain[at] - (x[at] - mean) * scale * along - total) * scale;
}

KERNEL log_softmax(u64 rows, float* values, u64 cols) {
    if (WARP >= rows) return;
    float mass = log_mass(values + WARP * cols, cols);
    FOR_LANES(at, cols) values[WARP * cols + at] -= mass;
}

KERNEL gather(u64 rows, float* out, const float* const* sources, u64 cols) {
    if (WARP < rows) FOR_LANES(at, cols) out[WARP * cols + at] = sources[WARP][at];
}

// A row of a source, and the place of the factor that it is multiplied by.
struct Term {
    u32 row, factor;
};

// The terms from `first` up to `end` are added to the row `target`.
struct Sum {
    u32 target, first, end;
};

// One warp for each sum. `factors` may be null.
KERNEL add_rows(u64 count, float* targets, const Sum* sums, const Term* terms, const float* source,
                const float* factors, u64 cols) {
    if (WARP >= count) return;
    Sum sum = sums[WARP];
    FOR_LANES(at, cols) {
        float total = targets[sum.target * cols + at];
        for (u32 term = sum.first; term < sum.end; term++)
            total += source[terms[term].row * cols + at] * (factors ? factors[terms[term].factor] : 1.0f);
        targets[sum.target * cols + at] = total;
    }
}

// One warp for each entry of `lists`, which has `cols` for each row of `x`, and is padded with all ones.
KERNEL listed_outputs(u64 count, float* out, const u32* lists, u64 cols, const float* x, u64 width,
                      const float* weight, const float* bias, float unlisted) {
    if (WARP >= count) return;
    u32 output = lists[WARP];
    bool is_listed = output != 0xffffffffu;
    float sum = 0.0f;
    if (is_listed) FOR_LANES(at, width) sum += x[WARP / cols * width + at] * weight[output * width + at];
    sum = warp_sum(sum);
    if (LANE == 0) out[WARP] = is_listed ? sum + bias[output] : unlisted;
}
