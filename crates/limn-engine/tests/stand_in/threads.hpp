// CUDA's threads and warp shuffles on a CPU, so that the kernels' own source can be tested without a GPU.
//
// Each lane of a warp is a coroutine. A shuffle is a barrier: it parks its lane until the other 31 have come, and it
// aborts if one has returned or has made another number of shuffles, which a GPU would not tolerate either.

#include <setjmp.h>
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>

#define __global__
#define __device__ inline

inline struct {
    unsigned x;
} threadIdx, blockIdx, blockDim;

inline void require(bool is_so, const char* problem) {
    if (!is_so) fprintf(stderr, "the CUDA stand-in: %s\n", problem), abort();
}

inline struct {
    jmp_buf scheduler, lanes[32];
    char stacks[32][1 << 16];
    // Two sets take turns, so that a lane which runs ahead does not overwrite what another has yet to read.
    float posted[2][32];
    int round, lane, ended;
    const std::function<void()>* kernel;
} warp;

// Unlike swapcontext, this makes no system call.
[[gnu::noinline]] inline void hand_over(jmp_buf from, jmp_buf to) {
    if (!_setjmp(from)) _longjmp(to, 1);
}

inline void live_as_lane() {
    for (;; warp.ended++) hand_over(warp.lanes[warp.lane], warp.scheduler), (*warp.kernel)();
}

inline bool start_lanes() {
    for (warp.lane = 0; warp.lane < 32; warp.lane++) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {warp.stacks[warp.lane], 0, sizeof warp.stacks[0]};
        makecontext(&context, live_as_lane, 0);
        if (!_setjmp(warp.scheduler)) setcontext(&context);
    }
    return true;
}

inline float __shfl_sync(unsigned, float value, int from) {
    int round = warp.round % 2;
    warp.posted[round][warp.lane] = value;
    hand_over(warp.lanes[warp.lane], warp.scheduler);
    return warp.posted[round][from];
}

inline float __shfl_xor_sync(unsigned mask, float value, int reach) { return __shfl_sync(mask, value, warp.lane ^ reach); }

inline unsigned __float_as_uint(float value) {
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

inline void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel) {
    require(blocks > 0 && threads % 32 == 0, "a launch needs a block of whole warps");
    [[maybe_unused]] static bool has_lanes = start_lanes();
    blockDim.x = threads, warp.kernel = &kernel;
    // Backwards, as no kernel may count on an order.
    for (blockIdx.x = blocks; blockIdx.x-- > 0;) {
        for (unsigned first = 0; first < threads; first += 32) {
            for (warp.round = warp.ended = 0; warp.ended < 32; warp.round++) {
                require(warp.ended == 0, "only part of a warp has reached a shuffle");
                for (warp.lane = 0; warp.lane < 32; warp.lane++) {
                    threadIdx.x = first + warp.lane;
                    hand_over(warp.scheduler, warp.lanes[warp.lane]);
                }
            }
        }
    }
}
