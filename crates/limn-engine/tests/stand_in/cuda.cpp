// Just enough of the CUDA driver, NVRTC, cuBLASLt and NCCL for limn's own GPU code to run, unchanged, on a CPU.
// Fresh memory is filled with NaNs, and a write past an allocation's end aborts.

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <type_traits>
#include <utility>

#include "threads.hpp"
// `build` joins the kernels into this.
#include "kernels.cu"

static std::mutex device;
static std::map<char*, size_t> allocations;
static thread_local bool has_context;
static const u64 FENCE = 0x5ca1ab1e5ca1ab1e;

static std::unique_lock<std::mutex> enter() {
    require(has_context, "this thread has no current context");
    return std::unique_lock(device);
}

static void expect_inside(const void* address, size_t bytes) {
    auto after = allocations.upper_bound((char*)address);
    require(after != allocations.begin(), "an address is not the device's");
    auto [start, size] = *--after;
    require((char*)address + bytes <= start + size, "an address lies outside its allocation");
    require(!memcmp(start + size, &FENCE, 8), "a kernel has written past an allocation");
}

template <typename T>
static T argument(void* pointer) {
    T value = *(T*)pointer;
    if constexpr (std::is_pointer_v<T>) {
        if (value) expect_inside(value, 1);
    }
    return value;
}

template <typename... T, size_t... at>
static void launch(void (*kernel)(T...), unsigned blocks, unsigned threads, void** pointers, std::index_sequence<at...>) {
    [&](T... values) { run_grid(blocks, threads, [&] { kernel(values...); }); }(argument<T>(pointers[at])...);
    (argument<T>(pointers[at]), ...);
}

typedef std::function<void(unsigned, unsigned, void**)> Launcher;

template <typename... T>
static Launcher* launcher(void (*kernel)(T...)) {
    return new Launcher([=](unsigned blocks, unsigned threads, void** pointers) {
        launch(kernel, blocks, threads, pointers, std::index_sequence_for<T...>());
    });
}

struct Layout {
    int format;
    u64 rows, cols, stride;

    // Column-major. 0 is f32 and 14 is bf16.
    float at(const void* values, bool transposed, u64 row, u64 col) const {
        u64 index = transposed ? row * stride + col : col * stride + row;
        u32 bits = format == 0 ? ((const u32*)values)[index] : ((const unsigned short*)values)[index] << 16;
        float value;
        memcpy(&value, &bits, sizeof value);
        return value;
    }
};

struct Product {
    int transposed[2];
};

#define API extern "C" int
#define SUCCEEDS(name) API name() { return 0; }
#define GIVES(name, value) API name(int* out) { return *out = value, 0; }
#define OPENS(name) API name(void** out) { return *out = &device, 0; }

SUCCEEDS(cuInit) SUCCEEDS(cuStreamSynchronize) GIVES(cuDeviceGetCount, 1) GIVES(cuDeviceGet, 0)
OPENS(cuDevicePrimaryCtxRetain) OPENS(cuModuleLoadData)
API cuCtxSetCurrent(void*) { return has_context = true, 0; }
API cuDeviceGetName(char* name, int size) { return strncpy(name, "stand-in", size), 0; }
// 75 is the major compute capability.
API cuDeviceGetAttribute(int* out, int which) { return *out = which == 75 ? 9 : 0, 0; }

API cuModuleGetFunction(Launcher** out, void*, const char* name) {
#define KERNEL_NAMED(kernel) \
    if (!strcmp(name, #kernel)) return *out = launcher(kernel), 0;
#include "names.inc"
    return 500;
}

API cuLaunchKernel(Launcher* kernel, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned, unsigned, unsigned,
                   void*, void** pointers) {
    auto lock = enter();
    return (*kernel)(blocks, threads, pointers), 0;
}

API cuMemAlloc_v2(char** out, size_t bytes) {
    auto lock = enter();
    *out = (char*)memset(malloc(bytes + 8), 0xff, bytes);
    memcpy(*out + bytes, &FENCE, 8);
    return allocations[*out] = bytes, 0;
}

API cuMemFree_v2(char* address) {
    auto lock = enter();
    require(allocations.erase(address), "that is not an allocation");
    return free(address), 0;
}

API cuMemcpyHtoDAsync_v2(char* to, const char* from, size_t bytes) {
    auto lock = enter();
    return expect_inside(to, bytes), memcpy(to, from, bytes), 0;
}

API cuMemcpyDtoH_v2(char* to, const char* from, size_t bytes) {
    auto lock = enter();
    return expect_inside(from, bytes), memcpy(to, from, bytes), 0;
}

API cuMemsetD8Async(char* to, unsigned char value, size_t bytes) {
    auto lock = enter();
    return expect_inside(to, bytes), memset(to, value, bytes), 0;
}

OPENS(nvrtcCreateProgram) SUCCEEDS(nvrtcCompileProgram) SUCCEEDS(nvrtcDestroyProgram) SUCCEEDS(nvrtcGetCUBIN)
API nvrtcGetCUBINSize(void*, size_t* size) { return *size = 1, 0; }

OPENS(cublasLtCreate) OPENS(cublasLtMatmulPreferenceCreate) SUCCEEDS(cublasLtMatmulPreferenceSetAttribute)
API cublasLtMatmulDescCreate(Product** out) { return *out = new Product(), 0; }
API cublasLtMatmulDescDestroy(Product* product) { return delete product, 0; }
// 3 and 4 are TRANSA and TRANSB.
API cublasLtMatmulDescSetAttribute(Product* product, int which, const int* value) { return product->transposed[which - 3] = *value, 0; }
API cublasLtMatrixLayoutDestroy(Layout* layout) { return delete layout, 0; }

API cublasLtMatrixLayoutCreate(Layout** out, int format, u64 rows, u64 cols, u64 stride) {
    require(rows > 0 && cols > 0 && stride >= rows && (format == 0 || format == 14), "a layout is not valid");
    return *out = new Layout{format, rows, cols, stride}, 0;
}

API cublasLtMatmulAlgoGetHeuristic(void*, Product*, Layout*, Layout*, Layout*, Layout*, void*, int, char* found, int* count) {
    return memset(found, 0, 96), *count = 1, 0;
}

API cublasLtMatmul(void*, Product* product, const float* alpha, const void* a, Layout* of_a, const void* b, Layout* of_b,
                   const float* beta, const float* c, Layout* of_c, float* d, Layout* of_d) {
    auto lock = enter();
    auto [turn_a, turn_b] = product->transposed;
    u64 inner = turn_a ? of_a->rows : of_a->cols;
    require(of_d->rows == (turn_a ? of_a->cols : of_a->rows) && of_d->cols == (turn_b ? of_b->rows : of_b->cols) &&
                inner == (turn_b ? of_b->cols : of_b->rows) && of_a->format == of_b->format && of_d->format == 0,
            "the layouts of a product do not agree");
    for (auto [values, own] : {std::pair(a, of_a), {b, of_b}, {d, of_d}}) expect_inside(values, own->cols * own->stride * (own->format ? 2 : 4));
    for (u64 col = 0; col < of_d->cols; col++) {
        for (u64 row = 0; row < of_d->rows; row++) {
            float sum = 0;
            for (u64 at = 0; at < inner; at++) sum += of_a->at(a, turn_a, row, at) * of_b->at(b, turn_b, at, col);
            d[col * of_d->stride + row] = *alpha * sum + (*beta == 0 ? 0 : *beta * of_c->at(c, false, row, col));
        }
    }
    return 0;
}

struct UniqueId {
    char bytes[128];
};

SUCCEEDS(ncclGroupStart) SUCCEEDS(ncclGroupEnd)
API ncclGetUniqueId(UniqueId* id) { return strcpy(id->bytes, "the first rank's"), 0; }
API ncclCommInitRank(void** out, int size, UniqueId id, int rank) { return *out = &device, strcmp(id.bytes, "the first rank's") || rank >= size; }

// By way of the Open MPI that the process has. Its MPI_IN_PLACE is the address 1.
API ncclAllReduce(const float* from, float* to, size_t count, int format, int operation) {
    auto lock = enter();
    require(from == to && format == 7 && operation == 0, "only a sum of floats in place is stood in for");
    expect_inside(to, 4 * count);
    auto find = [](const char* name) { return dlsym(RTLD_DEFAULT, name); };
    return ((int (*)(void*, void*, int, void*, void*, void*))find("MPI_Allreduce"))(
        (void*)1, to, count, find("ompi_mpi_float"), find("ompi_mpi_op_sum"), find("ompi_mpi_comm_world"));
}
