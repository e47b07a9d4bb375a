// One warp for each row. Each writes the row's loss, and replaces the row by its gradient.

KERNEL cross_entropy(u64 rows, float* losses, float* values, u64 cols, const u32* classes, const float* weights,
                     float smoothing) {
    if (WARP >= rows) return;
    float *row = values + WARP * cols, mass = log_mass(row, cols), weight = weights[WARP], expected = 0.0f;
    FOR_LANES(at, cols) {
        float target = smoothing / cols + (at == classes[WARP] ? 1.0f - smoothing : 0.0f);
        expected += target * row[at];
        row[at] = weight * (expf(row[at] - mass) - target);
    }
    expected = warp_sum(expected);
    if (LANE == 0) losses[WARP] = weight * (mass - expected);
}

KERNEL kl_divergence(u64 rows, float* losses, float* values, u64 cols, const float* targets, const float* weights) {
    if (WARP >= rows) return;
    float *row = values + WARP * cols, mass = log_mass(row, cols), weight = weights[WARP], gap = 0.0f;
    FOR_LANES(at, cols) {
        float target = targets[WARP * cols + at];
        gap += expf(target) * (target - row[at]);
        row[at] = weight * (expf(row[at] - mass) - expf(target));
    }
    gap = warp_sum(gap);
    if (LANE == 0) losses[WARP] = weight * (gap + mass);
}

KERNEL binary_cross_entropy(u64 rows, float* losses, float* values, u64 cols, const float* targets, float weight) {
    if (WARP >= rows) return;
    float *row = values + WARP * cols, loss = 0.0f;
    FOR_LANES(at, cols) {
        float logit = row[at], target = targets[WARP * cols + at];
        loss += fmaxf(logit, 0.0f) - logit * target + log1pf(expf(-fabsf(logit)));
        row[at] = weight * (sigmoid(logit) - target);
    }
    loss = warp_sum(loss);
    if (LANE == 0) losses[WARP] = weight * loss;
}

KERNEL squared_error(u64 rows, float* losses, float* values, u64 cols, const float* targets, float weight) {
    if (WARP >= rows) return;
    float *row = values + WARP * cols, squares = 0.0f;
    FOR_LANES(at, cols) {
        float error = row[at] - targets[WARP * cols + at];
        squares += error * error;
        row[at] = 2.0f * weight * error;
    }
    squares = warp_sum(squares);
    if (LANE == 0) losses[WARP] = weight * squares;
}
