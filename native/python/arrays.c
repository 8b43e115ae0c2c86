#include "arrays.h"

#include <stdbool.h>

/* What follows an ndarray's header. NumPy's binary interface fixes this for every extension, in
 * versions 1 and 2 alike. */
typedef struct ndarray {
  void *data;
  int rank;
  const ptrdiff_t *shape, *strides;
  const void *base;
  uintptr_t dtype;
  int flags;
} ndarray;

/* Likewise, the start of a dtype. */
typedef struct element_type {
  uintptr_t scalar_type;
  char kind, letter, byte_order;
} element_type;

enum { C_ORDER = 0x1, WRITABLE = 0x400 };

/* Enough for the plan of any dense kernel. */
#define PLAN_BYTES 10240

/* A shorter run takes less time than another thread could gain from it. */
#define ELEMENTS_WORTH_UNLOCKING 1024

static es_environment env;

/* An object's type is the last field of its header. */
static uintptr_t type_of(uintptr_t object) {
  return ((const uintptr_t *)(object + env.object_header))[-1];
}

/* NULL unless `object` is exactly a tuple, of `count` items. */
static const uintptr_t *items_of(uintptr_t object, size_t count) {
  if (type_of(object) != env.tuple_type) return NULL;
  const bool fits = *(const size_t *)(object + env.object_header) == count;
  return fits ? (const uintptr_t *)(object + env.tuple_header) : NULL;
}

/* NumPy's `long` is a type of its own, though it is as wide as `int` or `long long`. */
static char letter_of_integer(const element_type *type) {
  return type->letter != 'l' ? type->letter : sizeof(long) == sizeof(int) ? 'i' : 'q';
}

/* Most arrays of a type share one object for it, but an unpickled array has its own. */
static bool is_same_type(uintptr_t one, uintptr_t other) {
  const element_type *a = (const element_type *)(one + env.object_header),
                     *b = (const element_type *)(other + env.object_header);
  if (a == b) return true;
  const bool integers = a->kind == 'i' && b->kind == 'i';
  return a->byte_order == b->byte_order && (integers ? letter_of_integer(a) == letter_of_integer(b)
                                                     : a->scalar_type == b->scalar_type);
}

/* NULL unless `object` is exactly an ndarray, of that type. */
static const ndarray *array_of(uintptr_t object, uintptr_t dtype) {
  if (type_of(object) != env.ndarray_type) return NULL;
  const ndarray *array = (const ndarray *)(object + env.object_header);
  return is_same_type(array->dtype, dtype) ? array : NULL;
}

static bool is_of_kind(const ndarray *array, const es_array_kind *kind, const ndarray *x) {
  if ((size_t)array->rank != kind->rank || !(array->flags & C_ORDER)) return false;
  for (size_t axis = 0; axis < kind->rank; axis++) {
    const ptrdiff_t size = kind->sizes[axis];
    if (size != ES_ANY_SIZE && array->shape[axis] != (size < 0 ? x->shape[~size] : size))
      return false;
  }
  return true;
}

/* Gives `operand` the shape of `x`, if `array` broadcasts to it. */
static bool broadcast(const ndarray *array, const ndarray *x, ptrdiff_t *strides,
                      es_operand *operand) {
  const int lacking = x->rank - array->rank;
  if (lacking < 0) return false;
  for (int axis = 0; axis < x->rank; axis++) {
    const bool repeats = axis < lacking || array->shape[axis - lacking] == 1;
    if (!repeats && array->shape[axis - lacking] != x->shape[axis]) return false;
    strides[axis] = repeats ? 0 : array->strides[axis - lacking];
  }
  operand->rank = (size_t)x->rank;
  operand->shape = (const size_t *)x->shape;
  operand->strides = strides;
  return true;
}

static size_t product(const ndarray *x, size_t first, size_t end) {
  size_t count = 1;
  for (size_t axis = first; axis < end; axis++) count *= (size_t)x->shape[axis];
  return count;
}

static size_t run(const es_plan *plan, size_t outer, size_t elements, const es_operand *operands,
                  size_t count, const ndarray *workspace) {
  const size_t needed = env.workspace_size(plan);
  if (needed > (size_t)workspace->shape[0]) return needed;
  void *scratch = workspace->data;
  void *thread = elements >= ELEMENTS_WORTH_UNLOCKING ? env.release_lock() : NULL;
  const es_status status = env.run(plan, outer, operands, count, scratch);
  if (thread) env.take_lock(thread);
  return status == ES_OK;
}

/* Here a negative size in a kind stands for any. */
static bool has_fixed_sizes(const ndarray *array, const es_array_kind *kind) {
  if ((size_t)array->rank != kind->rank) return false;
  for (size_t axis = 0; axis < kind->rank; axis++)
    if (kind->sizes[axis] >= 0 && kind->sizes[axis] != array->shape[axis]) return false;
  return true;
}

/* Completes `operand` for `array`, if that suits. `strides` is room for those of a broadcast. */
static inline bool describe(const ndarray *array, es_array_form form, const es_array_kind *kind,
                            const ndarray *x, ptrdiff_t *strides, es_operand *operand) {
  operand->data = array->data;
  if (form == ES_IN_C_ORDER) return is_of_kind(array, kind, x);
  if (form == ES_BROADCAST) return broadcast(array, x, strides, operand);
  operand->rank = (size_t)array->rank;
  operand->shape = (const size_t *)array->shape;
  if (form == ES_WITH_SHAPE) return is_of_kind(array, kind, x);
  operand->strides = array->strides;
  return !kind || kind->rank == ES_ANY_RANK || has_fixed_sizes(array, kind);
}

static size_t try_arrays(const es_direct_call *call, const uintptr_t given[4]) {
  const uintptr_t *inputs = items_of(given[0], call->inputs);
  const uintptr_t *outputs = call->outputs == 1 ? given + 1 : items_of(given[1], call->outputs);
  if (!inputs || !outputs) return 0;
  const ndarray *x = array_of(inputs[call->lead], call->kinds[call->lead].dtype);
  if (!x || (size_t)x->rank != call->kinds[call->lead].rank) return 0;

  es_operand operands[ES_MAX_ARRAYS + 1];
  ptrdiff_t strides[ES_MAX_ARRAYS + 1][ES_MAX_ARRAY_RANK];
  size_t count = 0;
  for (; count < call->inputs + call->outputs; count++) {
    const bool is_input = count < call->inputs;
    const es_array_kind *kind = call->kinds + count;
    const ndarray *array =
        array_of(is_input ? inputs[count] : outputs[count - call->inputs], kind->dtype);
    if (!array || !(is_input || array->flags & WRITABLE)) return 0;
    operands[count] = call->operands[count];
    if (!describe(array, kind->form, kind, x, strides[count], operands + count)) return 0;
  }
  if (given[2] != env.none) {
    const ndarray *mask = array_of(given[2], env.bool_dtype);
    operands[count] = (es_operand){.size = sizeof *operands, .role = ES_MASK};
    if (!mask || !describe(mask, call->mask_form, NULL, x, strides[count], operands + count))
      return 0;
    count++;
  }

  const ndarray *workspace = (const ndarray *)(given[3] + env.object_header);
  if (call->mask_form == ES_AS_IT_LIES)
    return run(call->plan, 1, SIZE_MAX, operands, count, workspace);
  const size_t outer = product(x, 0, call->first_axis);
  const size_t length = product(x, call->first_axis, call->end_axis);
  const size_t inner = product(x, call->end_axis, (size_t)x->rank);
  if (!outer || !length || !inner) return 0; /* the library checks less of an empty call */
  if (length == call->descriptor->length && inner == call->descriptor->inner)
    return run(call->plan, outer, outer * length * inner, operands, count, workspace);

  es_descriptor descriptor = *call->descriptor;
  descriptor.length = length;
  descriptor.inner = inner;
  char memory[PLAN_BYTES];
  es_plan *plan;
  if (env.create(&descriptor, operands, count, memory, sizeof memory, &plan) != ES_OK) return 0;
  return run(plan, outer, outer * length * inner, operands, count, workspace);
}

static uintptr_t builtin(uintptr_t self, const uintptr_t *arguments, ptrdiff_t count) {
  (void)self;
  return env.size_to_int(count == 5 ? try_arrays(env.int_to_pointer(*arguments), arguments + 1)
                                    : 0);
}

const void *es_define_try_arrays(const es_environment *environment, uintptr_t booleans) {
  enum { FAST_CALL = 0x80 }; /* the arguments come as an array */
  static const struct {
    const char *name;
    uintptr_t (*function)(uintptr_t, const uintptr_t *, ptrdiff_t);
    int flags;
    const char *doc;
  } definition = {"try_arrays", builtin, FAST_CALL, NULL};
  env = *environment;
  const ndarray *example = (const ndarray *)(booleans + env.object_header);
  return example->dtype == env.bool_dtype ? &definition : NULL;
}
