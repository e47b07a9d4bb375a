// Attention over packed rows. A warp takes one head of one row and goes through the other side 32 rows at a time: first
// each lane scores one of those, then the lanes share out the head's values. Probabilities are never stored.

// As `Heads` in heads.rs.
struct Heads {
    u64 count, size, group, row;

    __device__ u64 key(u64 head) const { return head / group * size; }
    __device__ u64 value(u64 head) const { return row / 2 + key(head); }
    __device__ float scale() const { return 1.0f / sqrtf((float)size); }
};

// What one query sees: `count` keys from `first` on, less a gap. Its scores have their places in the dropout mask from
// `position` on, and the next head's are `head_stride` further.
struct Sight {
    u32 first, count, gap_start, gap_end, position, head_stride;

    __device__ bool sees(u64 key) const { return key < count && (key < gap_start || key >= gap_end); }
};

// The queries of a key's span.
struct Readers {
    u32 first, count;
};

__device__ float dot(const float* a, const float* b, u64 size) {
    float sum = 0.0f;
    for (u64 at = 0; at < size; at++) sum += a[at] * b[at];
    return sum;
}

// out = out * keep + the sum over the first `count` lanes of each one's `share` of `row_of(lane)`.
template <typename Rows>
__device__ void mix_in(float* out, u64 size, float keep, float share, u64 count, Rows row_of) {
    for (u64 start = 0; start < size; start += 32) {
        u64 at = start + LANE;
        float sum = at < size ? out[at] * keep : 0.0f;
        for (int lane = 0; lane < 32 && lane < count; lane++) {
            float own = of_lane(share, lane);
            if (at < size) sum += own * row_of(lane)[at];
        }
        if (at < size) out[at] = sum;
    }
}

// The keys are consecutive rows of `keys_values` or, if `listed` is not null, wherever that says.
KERNEL attend(u64 count, float* out, float* log_masses, const float* queries, const float* keys_values,
              const float* const* listed, const Sight* sights, Heads heads, Mask mask) {
    if (WARP >= count) return;
    u64 head = WARP % heads.count;
    Sight sight = sights[WARP / heads.count];
    auto row = [=](u64 key) { return listed ? listed[sight.first + key] : keys_values + (sight.first + key) * heads.row; };
    out += WARP * heads.size;
    FOR_LANES(at, heads.size) out[at] = 0.0f;
    float peak = NEVER, mass = 0.0f;
    for (u64 start = 0; start < sight.count; start += 32) {
        u64 key = start + LANE;
        bool is_seen = sight.sees(key);
        float score = is_seen ? heads.scale() * dot(queries + WARP * heads.size, row(key) + heads.key(head), heads.size) : NEVER;
        float higher = fmaxf(peak, warp_max(score)), keep = expf(peak - higher);
        float share = is_seen ? expf(score - higher) : 0.0f;
        mass = mass * keep + warp_sum(share);
        peak = higher;
        share *= mask.at(sight.position + head * sight.head_stride + key);
        mix_in(out, heads.size, keep, share, sight.count - start, [=](int lane) { return row(start + lane) + heads.value(head); });
    }
    FOR_LANES(at, heads.size) out[at] /= mass;
    if (LANE == 0) log_masses[WARP] = peak + logf(mass);
}

// All that the backward pass reads.
struct Pass {
    const float *incoming, *log_masses, *queries, *keys_values;
    const Sight* sights;
    Heads heads;
    Mask mask;
};

// For one query's head (`own`) and one key: the probability, its dropout factor, and the gradient that reaches it.
struct Pair {
    float probability, factor, gradient;

    __device__ Pair(const Pass& pass, u64 own, u64 key) : probability(0.0f), factor(0.0f), gradient(0.0f) {
        Heads heads = pass.heads;
        Sight sight = pass.sights[own / heads.count];
        if (!sight.sees(key)) return;
        u64 head = own % heads.count;
        const float* row = pass.keys_values + (sight.first + key) * heads.row;
        float score = heads.scale() * dot(pass.queries + own * heads.size, row + heads.key(head), heads.size);
        probability = expf(score - pass.log_masses[own]);
        factor = pass.mask.at(sight.position + head * sight.head_stride + key);
        gradient = factor * dot(pass.incoming + own * heads.size, row + heads.value(head), heads.size);
    }
};

// `out` starts as zeros. It also writes each head's expected gradient, for `attend_keys_back`.
KERNEL attend_queries_back(u64 count, float* out, float* expected, Pass pass) {
    if (WARP >= count) return;
    Heads heads = pass.heads;
    Sight sight = pass.sights[WARP / heads.count];
    const float* keys = pass.keys_values + sight.first * heads.row + heads.key(WARP % heads.count);
    float mean = 0.0f;
    FOR_LANES(key, sight.count) {
        Pair pair(pass, WARP, key);
        mean += pair.probability * pair.gradient;
    }
    mean = warp_sum(mean);
    if (LANE == 0) expected[WARP] = mean;
    for (u64 start = 0; start < sight.count; start += 32) {
        Pair pair(pass, WARP, start + LANE);
        float share = heads.scale() * pair.probability * (pair.gradient - mean);
        mix_in(out + WARP * heads.size, heads.size, 1.0f, share, sight.count - start,
               [=](int lane) { return keys + (start + lane) * heads.row; });
    }
}

// One warp for each key row and group of heads. `out` starts as zeros.
KERNEL attend_keys_back(u64 count, float* out, const float* expected, const Readers* all_readers, Pass pass) {
    if (WARP >= count) return;
    Heads heads = pass.heads;
    u64 groups = heads.count / heads.group, row = WARP / groups, first_head = WARP % groups * heads.group;
    Readers readers = all_readers[row];
    for (u64 head = first_head; head < first_head + heads.group; head++) {
        for (u64 start = 0; start < readers.count; start += 32) {
            auto own = [=](int lane) { return (readers.first + start + lane) * heads.count + head; };
            float for_key = 0.0f, for_value = 0.0f;
            if (start + LANE < readers.count) {
                Pair pair(pass, own(LANE), row - pass.sights[readers.first].first);
                for_key = heads.scale() * pair.probability * (pair.gradient - expected[own(LANE)]);
                for_value = pair.probability * pair.factor;
            }
            mix_in(out + row * heads.row + heads.key(head), heads.size, 1.0f, for_key, readers.count - start,
                   [=](int lane) { return pass.queries + own(lane) * heads.size; });
            mix_in(out + row * heads.row + heads.value(head), heads.size, 1.0f, for_value, readers.count - start,
                   [=](int lane) { return pass.incoming + own(lane) * heads.size; });
        }
    }
}
