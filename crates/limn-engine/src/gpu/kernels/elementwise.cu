// One thread for each value.

// `out` may be `a` or `b`, and `b` may be null.
KERNEL scaled_sum(u64 count, float* out, const float* a, const float* b, float scale) {
    if (THREAD < count) out[THREAD] = (a[THREAD] + (b ? b[THREAD] : 0.0f)) * scale;
}

// Rounds to even. The rows of `out` are `stride` long, and are padded with zeros.
KERNEL to_bf16(u64 count, unsigned short* out, const float* in, u64 cols, u64 stride) {
    if (THREAD >= count) return;
    float value = THREAD % stride < cols ? in[THREAD / stride * cols + THREAD % stride] : 0.0f;
    u32 bits = __float_as_uint(value);
    out[THREAD] = value != value ? 0x7fc0 : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

// The kinds are numbered from 1 in the order of `Activation`.
__device__ float activate(u64 kind, float x, float* slope) {
    if (kind == 1) {
        float below = 0.5f + 0.5f * erff(x * 0.70710678f);
        *slope = below + x * 0.39894228f * expf(-0.5f * x * x);
        return x * below;
    }
    if (kind == 2) {
        const float linear = 1.59576912f, cubic = linear * 0.044715f;
        float gate = sigmoid(x * (linear + cubic * x * x));
        *slope = gate + x * gate * (1.0f - gate) * (linear + 3.0f * cubic * x * x);
        return x * gate;
    }
    if (kind == 3) {
        float value = tanhf(x);
        *slope = 1.0f - value * value;
        return value;
    }
    *slope = kind == 4 && x <= 0.0f ? 0.0f : 1.0f;
    return x * *slope;
}

// residual + dropout(activation(values + bias)). Any pointer but `values` may be null.
KERNEL finish(u64 count, float* values, u64 cols, const float* bias, u64 kind, float* slopes, Mask mask,
              const float* residual) {
    if (THREAD >= count) return;
    float slope, value = activate(kind, values[THREAD] + (bias ? bias[THREAD % cols] : 0.0f), &slope);
    if (slopes) slopes[THREAD] = slope;
    values[THREAD] = value * mask.at(THREAD) + (residual ? residual[THREAD] : 0.0f);
}

// The gradient before `finish`. `out` may be `slopes` or `gradient`.
KERNEL undo_finish(u64 count, float* out, const float* gradient, const float* slopes, Mask mask) {
    if (THREAD < count) out[THREAD] = gradient[THREAD] * mask.at(THREAD) * (slopes ? slopes[THREAD] : 1.0f);
}

// Each row of `out` is the sum of `band` rows of `in`.
KERNEL sum_bands(u64 count, float* out, const float* in, u64 rows, u64 cols, u64 band) {
    if (THREAD >= count) return;
    float sum = 0.0f;
    for (u64 row = THREAD / cols * band; row < rows && row < (THREAD / cols + 1) * band; row++)
        sum += in[row * cols + THREAD % cols];
    out[THREAD] = sum;
}

// One thread for each pair of values that turn together.
KERNEL rotate(u64 count, float* values, u64 cols, u64 turned, const float* angles, u64 head_size, float direction) {
    if (THREAD >= count) return;
    u64 half = head_size / 2, row = THREAD / (turned / 2), pair = THREAD % (turned / 2);
    float* first = values + row * cols + pair / half * head_size + pair % half;
    const float* angle = angles + row * head_size + pair % half;
    float a = first[0], b = first[half], cosine = angle[0], sine = angle[half] * direction;
    first[0] = a * cosine - b * sine;
    first[half] = b * cosine + a * sine;
}

KERNEL gate(u64 count, float* out, const float* x, u64 cols) {
    if (THREAD >= count) return;
    const float* own = x + THREAD / cols * 2 * cols + THREAD % cols;
    out[THREAD] = own[0] * sigmoid(own[0]) * own[cols];
}

// Replaces `x` by its gradient.
KERNEL ungate(u64 count, float* x, const float* gradient, u64 cols) {
    if (THREAD >= count) return;
    float* own = x + THREAD / cols * 2 * cols + THREAD % cols;
    float gate = own[0], open = sigmoid(gate), passed = gradient[THREAD] * open;
    own[0] = passed * own[cols] * (gate * (1.0f - open) + 1.0f);
    own[cols] = passed * gate;
}

// A square window that moves over a map, which is padded with zeros.
struct Sweep {
    u64 height, width, size, stride, channels;

    __device__ float at(const float* map, u64 place, u64 cell, u64 channel) const {
        u64 across = (width + stride - 1) / stride;
        // Above or left of the map, these wrap around to huge numbers.
        u64 y = place / across * stride + cell / size - size / 2, x = place % across * stride + cell % size - size / 2;
        return y < height && x < width ? map[(y * width + x) * channels + channel] : 0.0f;
    }
};

KERNEL windows(u64 count, float* out, const float* map, Sweep sweep) {
    u64 pixel = THREAD / sweep.channels, cells = sweep.size * sweep.size;
    if (THREAD < count) out[THREAD] = sweep.at(map, pixel / cells, pixel % cells, THREAD % sweep.channels);
}

KERNEL max_pool(u64 count, float* out, const float* map, Sweep sweep) {
    if (THREAD >= count) return;
    float largest = 0.0f;
    for (u64 cell = 0; cell < sweep.size * sweep.size; cell++)
        largest = fmaxf(largest, sweep.at(map, THREAD / sweep.channels, cell, THREAD % sweep.channels));
    out[THREAD] = largest;
}
