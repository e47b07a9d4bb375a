// What the kernels share. They are compiled at run time by NVRTC, and use no header.
//
// A block is four warps. A kernel gives each item either a thread (THREAD) or a whole warp (WARP, with LANE), so no
// kernel needs shared memory or a barrier. No sum uses an atomic, so a seed gives the same bytes again.

typedef unsigned long long u64;
typedef unsigned int u32;

#define KERNEL extern "C" __global__ void
#define THREAD ((u64)blockIdx.x * blockDim.x + threadIdx.x)
#define WARP (THREAD / 32)
#define LANE (threadIdx.x % 32)
#define FOR_LANES(at, count) for (u64 at = LANE; at < (count); at += 32)
#define NEVER (-3.0e38f)

__device__ float warp_sum(float value) {
    for (int reach = 16; reach > 0; reach /= 2) value += __shfl_xor_sync(0xffffffffu, value, reach);
    return value;
}

__device__ float warp_max(float value) {
    for (int reach = 16; reach > 0; reach /= 2) value = fmaxf(value, __shfl_xor_sync(0xffffffffu, value, reach));
    return value;
}

__device__ float of_lane(float value, int lane) { return __shfl_sync(0xffffffffu, value, lane); }

__device__ float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }

// The logarithm of the sum of a row's exponentials, for a whole warp.
__device__ float log_mass(const float* row, u64 cols) {
    float peak = NEVER, mass = 0.0f;
    FOR_LANES(at, cols) peak = fmaxf(peak, row[at]);
    peak = warp_max(peak);
    FOR_LANES(at, cols) mass += expf(row[at] - peak);
    return peak + logf(warp_sum(mass));
}

// The generator of noise.rs, so that both devices drop the same values.
struct Mask {
    u32 keys[2], drop_below;
    float kept_scale;

    __device__ float at(u64 position) const {
        u32 bits = (u32)position + keys[0];
        bits = (bits ^ (bits >> 16)) * 0x7feb352du;
        bits = (bits ^ (bits >> 15) ^ keys[1]) * 0x846ca68bu;
        return bits < drop_below ? 0.0f : kept_scale;
    }
};
