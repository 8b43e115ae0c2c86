/* The CUDA library's interface, private to edgesoftmax.backends.cuda.
 *
 * An int result is a cudaError_t. Work is queued on `stream` of `device`, and the calling thread's
 * current device stays as it was. */
#ifndef ES_CUDA_LIBRARY_H
#define ES_CUDA_LIBRARY_H

#include "edgesoftmax.h"

#pragma GCC visibility push(default)
extern "C" {
/* BEGIN DECLARATIONS */

enum { ES_CUDA_MAX_RANK = 32, ES_CUDA_SURVEY_WORKSPACE = 12288 /* bytes */ };

/* Maps an index, counted in C order over one or more `sizes`, to an offset in elements. */
typedef struct {
  int32_t rank;
  int64_t sizes[ES_CUDA_MAX_RANK], strides[ES_CUDA_MAX_RANK];
} es_cuda_walk;

/* A contiguous array in the device's memory. */
typedef struct {
  uintptr_t address;
  int64_t count;
  int32_t item_size, is_signed;
} es_cuda_integers;

/* What some integers hold. They count as uint64_t, so a negative one is larger than any other. */
typedef struct {
  uint64_t first, largest;
  int32_t falls, differs;
} es_cuda_survey;

/* Groups of `length` positions. These are seen as any number x `line` x `after`, and a group lies
 * along `line`. An index comes line after line; offsets divide a single line. */
typedef struct {
  es_cuda_integers entries;
  int32_t are_offsets;
  int64_t length, line, after;
  /* Arranging fills in the rest. It ranks the `present` groups that have members, and puts the
   * positions in that order. Each array has `length` of uint32_t: the positions in order, their
   * ranks in that order, and the rank of each position. Where the positions are in order as they
   * stand, `order` is 0 and the other two are one array. */
  uintptr_t order, ordered_ranks, ranks;
  int64_t present;
} es_cuda_groups;

/* The arguments of es_run_operands, less the addresses. The tensor is not empty. No size of a mask
 * or a bias reaches across an end of the rows, and a bias has one stride along them. */
typedef struct {
  size_t outer;
  const es_operand *operands;
  size_t operand_count;
  const es_cuda_groups *groups; /* arranged, if the plan's descriptor has groups */
} es_cuda_call;

typedef struct es_cuda_plan es_cuda_plan;

typedef struct {
  char name[256];
  int32_t major, minor;
  size_t memory;
} es_cuda_device;

const char *es_cuda_message(int status);
int es_cuda_versions(int *driver, int *runtime); /* the driver's is 0 if there is none */
int es_cuda_current_device(int *device);
int es_cuda_describe(int device, es_cuda_device *description);

int es_cuda_allocate(int device, uintptr_t stream, size_t size, uintptr_t *address);
/* With `everywhere`, work on any stream may still use the memory. */
int es_cuda_free(int device, uintptr_t stream, uintptr_t address, int everywhere);
/* Makes what `stream` gets from now on wait for what `earlier` has. */
int es_cuda_wait(int device, uintptr_t stream, uintptr_t earlier);
int es_cuda_is_capturing(int device, uintptr_t stream, int *capturing);
/* Copies bytes to, from or within the device. With `finish`, returns once that is done. */
int es_cuda_copy(int device, uintptr_t stream, uintptr_t to, uintptr_t from, size_t size,
                 int finish);
/* Loads the kernel of the next function, whose first launch may be in a graph's capture. */
int es_cuda_load_strided_copy(int device, int item_size);
int es_cuda_copy_strided(int device, uintptr_t stream, uintptr_t to, const es_cuda_walk *to_walk,
                         uintptr_t from, const es_cuda_walk *from_walk, int64_t count,
                         int item_size);

/* Waits for the result. `largest` leaves out any `ignored` value, and `differs` compares with as
 * many integers at the address `other`, unless that is 0. There is at least one integer. */
int es_cuda_survey_integers(int device, uintptr_t stream, const es_cuda_integers *integers,
                            const int64_t *ignored, uintptr_t other, uintptr_t workspace,
                            es_cuda_survey *survey);

/* Waits for the result. The entries are valid. `bits` is the width of the largest, or 0 if they are
 * offsets or never fall. */
int es_cuda_arrange(int device, uintptr_t stream, es_cuda_groups *groups, int bits,
                    uintptr_t workspace);
size_t es_cuda_arrange_workspace_size(int64_t length, int bits);

/* As es_create_operands. It loads the kernels, and of any groups reads only `count` and `epsilon`.
 */
int es_cuda_create(int device, const es_descriptor *descriptor, const es_operand *operands,
                   size_t count, es_cuda_plan **plan);
void es_cuda_destroy(es_cuda_plan *plan);
/* Such as "block_rows". */
const char *es_cuda_family(const es_cuda_plan *plan);
size_t es_cuda_workspace_size(const es_cuda_plan *plan, const es_cuda_call *call);
/* `addresses` has one for each operand. A target outside its row gives NaN. */
int es_cuda_run(const es_cuda_plan *plan, uintptr_t stream, const es_cuda_call *call,
                const uintptr_t *addresses, uintptr_t workspace);

/* The memory layout of DLPack 1's DLTensor, DLManagedTensor and DLManagedTensorVersioned. */
typedef struct {
  uintptr_t data;
  int32_t device_type, device, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *shape, *strides;
  uint64_t byte_offset;
} es_dlpack_tensor;

typedef struct {
  es_dlpack_tensor tensor;
  void *owner;
  void (*deleter)(void *self);
} es_dlpack_legacy;

typedef struct {
  uint32_t major, minor;
  void *owner;
  void (*deleter)(void *self);
  uint64_t flags;
  es_dlpack_tensor tensor;
} es_dlpack_versioned;

/* Each deleter drops one reference to `owner`, a Python object that holds the struct itself.
 * They take void *, since cffi can abort on a function type that leads back to itself. */
void es_dlpack_delete_legacy(void *managed);
void es_dlpack_delete_versioned(void *managed);
void es_dlpack_destroy_capsule(void *capsule);
const char *es_dlpack_capsule_name(int versioned);

/* END DECLARATIONS */
}
#pragma GCC visibility pop

#endif
