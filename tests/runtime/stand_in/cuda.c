/* A pretend GPU: just enough of CUDA's driver and runtime for ONNX Runtime to place a graph and run it.
 *
 * Device memory is host memory and copies are real, inside captured graphs too. Kernels do nothing.
 * Every CUDA function that is not defined here succeeds and does nothing.
 * STAND_IN_GPUS and STAND_IN_DRIVER set the number of GPUs and the driver's CUDA version.
 */
#include <stdlib.h>
#include <string.h>

enum { HOST_TO_DEVICE = 1, DEVICE_TO_HOST = 2, ILLEGAL_WHILE_CAPTURING = 900, STALE = 999 };

/* A graph is a list of copies. `first` is set while this thread captures one. */
struct Copy { void *to; const void *from; size_t bytes; int direction; void *captured; struct Copy *next; };
static __thread struct Copy *first, *last;

/* Read and reset by the tests. */
struct { long uploads, downloads, kernels, captures, replays; } stand_in_counts;

static int setting(const char *name, int otherwise) {
    const char *text = getenv(name);
    return text ? atoi(text) : otherwise;
}

/* The driver. */

int cuDeviceGetCount(int *count) { *count = setting("STAND_IN_GPUS", 1); return 0; }
int cuDriverGetVersion(int *version) { *version = setting("STAND_IN_DRIVER", 13000); return 0; }
int cuDeviceGetName(char *name, int room) { strncpy(name, "Stand-in GPU", room); return 0; }
int cuDeviceGetAttribute(int *value, int attribute) { *value = attribute == 75 ? 8 : 6; return 0; }
int cuMemGetInfo_v2(size_t *available, size_t *total) { *available = *total = (size_t)4 << 30; return 0; }

/* The device. */

struct Properties { /* The start of cudaDeviceProp, which CUDA 12 and 13 lay out alike up to `minor`. */
    char name[256], identifiers[32];
    size_t memory, shared_memory;
    int registers, warp;
    size_t pitch;
    int threads, block[3], grid[3], clock;
    size_t constant_memory;
    int major, minor;
    size_t alignments[2];
    int processors_in_13, processors_in_12;
    char limits[320];
};

int cudaGetDeviceProperties(struct Properties *device) {
    *device = (struct Properties){
        .name = "Stand-in GPU", .shared_memory = 48 << 10, .warp = 32, .threads = 1024,
        .block = {1024, 1024, 64}, .grid = {0x7fffffff, 65535, 65535}, .major = 8, .minor = 6,
        .processors_in_13 = 16, .processors_in_12 = 16,
    };
    return 0;
}
int cudaGetDeviceProperties_v2(struct Properties *device) { return cudaGetDeviceProperties(device); }
int cudaGetDeviceCount(int *count) { return cuDeviceGetCount(count); }
int cudaGetDevice(int *index) { *index = 0; return 0; }
int cudaMemGetInfo(size_t *available, size_t *total) { return cuMemGetInfo_v2(available, total); }
int cudaStreamCreateWithFlags(void **stream) { *stream = malloc(1); return 0; }
int cudnnCreate(void **handle) { *handle = malloc(1); return 0; }
int __cudaPushCallConfiguration(void) { stand_in_counts.kernels++; return 0; }

/* Memory. Zeroed, so that a kernel which did nothing always gives the same wrong result. */

int cudaMalloc(void **memory, size_t bytes) {
    if (first) return ILLEGAL_WHILE_CAPTURING;
    size_t start = (size_t)calloc(bytes + 512, 1);
    *memory = (void *)((start + 255) & ~(size_t)255);
    return start ? 0 : 2;
}
int cudaMallocHost(void **memory, size_t bytes) { return cudaMalloc(memory, bytes); }

int cudaMemcpy(void *to, const void *from, size_t bytes, int direction) {
    if (first) return ILLEGAL_WHILE_CAPTURING;
    stand_in_counts.uploads += direction == HOST_TO_DEVICE;
    stand_in_counts.downloads += direction == DEVICE_TO_HOST;
    memmove(to, from, bytes);
    return 0;
}

/* Graphs. As on a real GPU, a capture records addresses and runs nothing. */

int cudaStreamBeginCapture(void) {
    stand_in_counts.captures++;
    first = last = calloc(1, sizeof *first);
    return 0;
}
int cudaStreamIsCapturing(void *stream, int *status) { *status = first != NULL; return 0; }
int cudaStreamEndCapture(void *stream, struct Copy **graph) { *graph = first; first = NULL; return 0; }
int cudaGraphInstantiate(struct Copy **ready, struct Copy *graph) { *ready = graph; return 0; }

int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int direction) {
    if (!first) return cudaMemcpy(to, from, bytes, direction);
    last = last->next = malloc(sizeof *last);
    *last = (struct Copy){to, from, bytes, direction, memcpy(malloc(bytes), from, bytes), NULL};
    return 0;
}

int cudaGraphLaunch(struct Copy *graph) {
    stand_in_counts.replays++;
    for (struct Copy *copy = graph->next; copy; copy = copy->next) {
        /* Kernels upload their parameters from host memory. A real GPU would read whatever is there now. */
        if (copy->direction == HOST_TO_DEVICE && memcmp(copy->from, copy->captured, copy->bytes)) return STALE;
        cudaMemcpy(copy->to, copy->from, copy->bytes, copy->direction);
    }
    return 0;
}

/* A kernel that reads a result on the host must wait for it, and so cannot be captured. */
int cudaStreamSynchronize(void) { return first ? ILLEGAL_WHILE_CAPTURING : 0; }
int cudaDeviceSynchronize(void) { return first ? ILLEGAL_WHILE_CAPTURING : 0; }
const char *cudaGetErrorString(int status) { return "the stand-in GPU refused a call"; }
