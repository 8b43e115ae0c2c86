// Devices, memory and streams. No stream waits for another unless told to, and none does any work
// until something waits for it, so a missing dependency gives a wrong result or a use after free.
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "shim.h"

using Work = std::function<void()>;

struct Stream {
  std::deque<Work> queue;
  size_t queued = 0, done = 0;
  bool destroyed = false;

  void run_to(size_t count) {
    while (done < count) {
      const Work work = std::move(queue.front());
      queue.pop_front(), ++done;
      work();
    }
  }
};

struct Event {
  Stream *stream;
  size_t count;
  bool is_captured;
};

struct Pool {};

// The tests read and set these.
#pragma GCC visibility push(default)
extern "C" {
int shim_fail_in = -1; // calls until one fails
int shim_allocations, shim_live_allocations, shim_device_waits, shim_stream_waits, shim_loads;
unsigned shim_threads, shim_bytes_copied;
}
#pragma GCC visibility pop

namespace {

constexpr size_t MEMORY = size_t{1} << 30, ALIGNMENT = 256;

int setting(const char *name, int fallback) {
  const char *text = std::getenv(name);
  return text ? std::atoi(text) : fallback;
}

const int driver = setting("SHIM_DRIVER", CUDART_VERSION), devices = setting("SHIM_DEVICES", 2);

// Device 0 is like an H100. Device 1 has neither clusters nor a memory pool.
int capability(int device) { return setting("SHIM_CAPABILITY", device == 0 ? 90 : 87); }

std::recursive_mutex mutex;
thread_local int current_device;
std::map<cudaStream_t, Stream> streams;
cudaStream_t capturing;
std::set<cudaStream_t> captured; // that stream, and those that have waited for it since
std::set<void *> of_graph;       // memory that was allocated in the capture
std::vector<Work> graph;

Stream &stream_of(cudaStream_t handle) {
  shim::require(!streams[handle].destroyed, "a stream is used after it was destroyed");
  return streams[handle];
}

void enqueue(cudaStream_t handle, Work work) {
  if (captured.count(handle)) return graph.push_back(work);
  Stream &stream = stream_of(handle);
  stream.queue.push_back(work), ++stream.queued;
}

void finish(cudaStream_t handle) { stream_of(handle).run_to(stream_of(handle).queued); }

void run_everything() {
  for (auto &[handle, stream] : streams) stream.run_to(stream.queued);
}

cudaError_t allocate(void **memory, size_t size) {
  if (size > MEMORY || posix_memalign(memory, ALIGNMENT, size)) return cudaErrorMemoryAllocation;
  std::memset(*memory, shim::POISON, size);
  return ++shim_allocations, ++shim_live_allocations, cudaSuccess;
}

void release(void *memory) { std::free(memory), --shim_live_allocations; }

cudaError_t standing_error(bool in_graphs) {
  if (!driver) return cudaErrorInsufficientDriver;
  if (!devices) return cudaErrorNoDevice;
  if (shim_fail_in >= 0 && shim_fail_in-- == 0) return cudaErrorLaunchFailure;
  return capturing && !in_graphs ? cudaErrorStreamCaptureUnsupported : cudaSuccess;
}

constexpr bool IN_GRAPHS = true, NOT_IN_GRAPHS = false;

} // namespace

#define ENTER(in_graphs)                                                                           \
  const std::lock_guard<std::recursive_mutex> lock(mutex);                                         \
  if (const cudaError_t status = standing_error(in_graphs)) return status

const char *cudaGetErrorString(cudaError_t) { return "reported by the shim"; }

cudaError_t cudaDriverGetVersion(int *version) { return *version = driver, cudaSuccess; }

cudaError_t cudaGetDevice(int *device) {
  ENTER(IN_GRAPHS);
  return *device = current_device, cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  ENTER(IN_GRAPHS);
  return device < devices ? (current_device = device, cudaSuccess) : cudaErrorInvalidDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *properties, int device) {
  ENTER(IN_GRAPHS);
  *properties = {"CPU shim", MEMORY, capability(device) / 10, capability(device) % 10, device == 0};
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int *value, int attribute, int device) {
  ENTER(IN_GRAPHS);
  *value = capability(device) >= 90;
  return attribute == cudaDevAttrClusterLaunch ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaDeviceSynchronize() {
  ENTER(NOT_IN_GRAPHS);
  return run_everything(), ++shim_device_waits, cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *pool, const cudaMemPoolProps *) {
  ENTER(NOT_IN_GRAPHS);
  static Pool only;
  return *pool = &only, cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, int, void *) {
  ENTER(NOT_IN_GRAPHS);
  return cudaSuccess;
}

cudaError_t cudaMalloc(void **memory, size_t size) {
  ENTER(NOT_IN_GRAPHS);
  return allocate(memory, size);
}

cudaError_t cudaMallocFromPoolAsync(void **memory, size_t size, cudaMemPool_t,
                                    cudaStream_t stream) {
  ENTER(captured.count(stream) ? IN_GRAPHS : NOT_IN_GRAPHS);
  const cudaError_t status = allocate(memory, size);
  if (!status && captured.count(stream)) of_graph.insert(*memory);
  return status;
}

cudaError_t cudaFree(void *memory) {
  ENTER(NOT_IN_GRAPHS);
  return release(memory), cudaSuccess;
}

// A graph may free only its own memory, which each replay has anew.
cudaError_t cudaFreeAsync(void *memory, cudaStream_t stream) {
  ENTER(captured.count(stream) ? IN_GRAPHS : NOT_IN_GRAPHS);
  if (!captured.count(stream)) return enqueue(stream, [=] { release(memory); }), cudaSuccess;
  if (!of_graph.erase(memory)) return cudaErrorInvalidValue;
  return graph.push_back([kept = std::shared_ptr<void>(memory, release)] {}), cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void *to, const void *from, size_t size, int, cudaStream_t stream) {
  ENTER(IN_GRAPHS);
  shim_bytes_copied += size;
  return enqueue(stream, [=] { std::memcpy(to, from, size); }), cudaSuccess;
}

cudaError_t cudaStreamIsCapturing(cudaStream_t handle, cudaStreamCaptureStatus *answer) {
  ENTER(IN_GRAPHS);
  *answer = captured.count(handle) ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t handle) {
  ENTER(NOT_IN_GRAPHS);
  return finish(handle), ++shim_stream_waits, cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned) {
  ENTER(IN_GRAPHS);
  if (event->is_captured) return captured.insert(stream), cudaSuccess; // a graph runs in order here
  if (captured.count(stream)) return cudaErrorStreamCaptureIsolation;
  return enqueue(stream, [mark = *event] { mark.stream->run_to(mark.count); }), cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned) {
  ENTER(IN_GRAPHS);
  return *event = new Event{}, cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t handle) {
  ENTER(IN_GRAPHS);
  *event = {&stream_of(handle), stream_of(handle).queued, captured.count(handle) > 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  ENTER(IN_GRAPHS);
  return cudaSuccess;
}

int shim::ptx_version() { return capability(current_device); }

int shim::max_cluster() { return capability(current_device) >= 90 ? 8 : 1; }

cudaError_t shim::load() {
  ENTER(IN_GRAPHS);
  return ++shim_loads, cudaSuccess;
}

cudaError_t shim::launch(const cudaLaunchConfig_t &config, Work kernel) {
  ENTER(IN_GRAPHS);
  shim_threads += config.gridDim.x * config.blockDim.x;
  const unsigned cluster = config.numAttrs ? config.attrs->val.clusterDim.x : 1;
  const Grid grid = {config.gridDim.x, config.blockDim.x, cluster, config.dynamicSmemBytes};
  if (grid.blocks < 1 || grid.blocks > INT32_MAX || grid.threads < 1 || grid.threads > 1024)
    return cudaErrorInvalidConfiguration;
  if (grid.shared_size > 48 << 10) return cudaErrorInvalidValue;
  if (cluster > static_cast<unsigned>(max_cluster()) || grid.blocks % cluster)
    return cudaErrorInvalidClusterSize;
  return enqueue(config.stream, [=] { run_grid(grid, kernel); }), cudaSuccess;
}

// What a test would otherwise ask of PyTorch.
#pragma GCC visibility push(default)
extern "C" {

void shim_set_device(int device) { current_device = device; }

void shim_synchronize() { run_everything(); }

void shim_finish(cudaStream_t handle) { finish(handle); }

void shim_destroy_stream(cudaStream_t handle) { stream_of(handle).destroyed = true; }

void shim_begin_capture(cudaStream_t handle) {
  capturing = handle, captured = {handle}, graph.clear();
}

void shim_end_capture() { capturing = nullptr, captured.clear(), of_graph.clear(); }

void shim_replay(cudaStream_t handle) {
  for (const Work &work : graph) enqueue(handle, work);
}
}
#pragma GCC visibility pop
