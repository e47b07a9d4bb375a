// The optimiser. The gradient's norm stays on the device, so the host need not wait for a step to end.

// One warp for each `band` of the `len` values.
KERNEL sum_squares(u64 count, float* sums, u64 first, const float* values, u64 len, u64 band) {
    if (WARP >= count) return;
    float sum = 0.0f;
    for (u64 at = WARP * band + LANE; at < len && at < (WARP + 1) * band; at += 32) sum += values[at] * values[at];
    sum = warp_sum(sum);
    if (LANE == 0) sums[first + WARP] = sum;
}

// One warp.
KERNEL root_of_sum(u64 count, float* norm, const float* sums, u64 len, float scale) {
    if (WARP >= count) return;
    float sum = 0.0f;
    FOR_LANES(at, len) sum += sums[at];
    sum = warp_sum(sum);
    if (LANE == 0) *norm = sqrtf(sum) * scale;
}

// As `Factors` in adamw.rs, whose `gradient` is not yet clipped here.
struct Factors {
    float gradient, weight, first, second;
};

KERNEL adamw(u64 count, float* weights, float* first, float* second, const float* gradients, const float* norm,
             float clip_norm, Factors by, float first_beta, float second_beta, float epsilon) {
    if (THREAD >= count || !(*norm < -NEVER)) return;
    float gradient = gradients[THREAD] * by.gradient * fminf(clip_norm / (*norm + 1e-6f), 1.0f);
    float mean = first[THREAD] = first[THREAD] * first_beta + gradient * (1.0f - first_beta);
    float square = second[THREAD] = second[THREAD] * second_beta + gradient * gradient * (1.0f - second_beta);
    weights[THREAD] = weights[THREAD] * by.weight - mean * by.first / (sqrtf(square * by.second) + epsilon);
}
