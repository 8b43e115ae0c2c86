/* edgesoftmax: the softmax family and the layers of a transformer. This is the whole C interface.
 *
 * Create a plan once, then run it as often as you like. A plan never changes, so threads may
 * share it, each with its own workspace. Nothing here prints or aborts, and running never
 * allocates. Buffers are in C order and need no alignment.
 *
 * Each struct that you fill starts with its own size: set it to `sizeof` the struct and leave
 * unused fields zero. The library refuses any other size, so recompile when its soname rises.
 */
#ifndef EDGESOFTMAX_H
#define EDGESOFTMAX_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

/* BEGIN DECLARATIONS: cffi reads from here to the end mark, so no directives in between. */

/* Enumerations travel as int32_t, since the size of an enum differs between Arm ABIs. */

typedef int32_t es_status;
enum {
  ES_OK = 0,
  ES_ERROR_NULL = 1,        /* a required pointer is NULL */
  ES_ERROR_STRUCT_SIZE = 2, /* a struct's `size` is not its sizeof in this library */
  ES_ERROR_DESCRIPTOR = 3,  /* op, mode, k, threads, epsilon, activation or a depth of 0 */
  ES_ERROR_TYPE = 4,        /* unknown, or not allowed for this operation */
  ES_ERROR_BETA = 5,
  ES_ERROR_QUANTIZATION = 6, /* a scale, a zero point or the channel layout */
  ES_ERROR_TOO_LARGE = 7,    /* bytes pass PTRDIFF_MAX, a depth 512, or inputs 131,072 */
  ES_ERROR_OVERLAP = 8,      /* an output partly overlaps another buffer */
  ES_ERROR_MASK = 9,
  ES_ERROR_GROUPS = 10,      /* an index out of range, or offsets that fall or overrun */
  ES_ERROR_MEMORY = 11,      /* allocation failed, or the caller's memory is too small */
  ES_ERROR_ISA = 12,         /* this CPU or build lacks the instruction set */
  ES_ERROR_UNSUPPORTED = 13, /* valid, but no kernel in this build or mode does it */
  ES_ERROR_ENTRY = 14,       /* the plan's operands belong to another es_run function */
  ES_ERROR_OPERAND = 15,     /* one is missing, repeated, not taken, or has a wrong shape */
  ES_ERROR_INDEX = 16,       /* an operand holds a position that is outside its row */
  ES_ERROR_SETTINGS = 17,    /* a field of an es_sampling is out of range */
  ES_ERROR_ROW = 18,         /* a row to draw from holds NaN or +inf, or all of it is excluded */
  ES_ERROR_INNER = 19,       /* `inner` is 0 */
  ES_ERROR_RULES = 20,       /* a field of an es_chain_rules, or rules where they do not apply */
  ES_ERROR_WEIGHT = 21,      /* a weight is NaN, infinite or too large for float32 */
  ES_ERROR_PACKED = 22       /* the bytes are not whole packed weights of a known version */
};

typedef int32_t es_type;
enum {
  ES_FLOAT64 = 1,
  ES_FLOAT32 = 2,
  ES_FLOAT16 = 3,
  ES_BFLOAT16 = 4,
  ES_INT8 = 5,
  ES_UINT8 = 6,
  ES_INT16 = 7,
  ES_INT32 = 8, /* from here on they hold positions, never real values */
  ES_INT64 = 9,
  ES_UINT16 = 10,
  ES_UINT32 = 11,
  ES_UINT64 = 12
};

/* What an operand is to its operation. */
typedef int32_t es_role;
enum {
  ES_INPUT = 1,    /* the logits x, or attention's queries */
  ES_OUTPUT = 2,   /* the result */
  ES_MASK = 3,     /* strided bytes: one that is not 0 keeps its entry */
  ES_BIAS = 4,     /* strided floats, added to beta * x; -inf excludes an entry. Or see ES_LINEAR */
  ES_GRADIENT = 5, /* that of the forward output */
  ES_INDICES = 6,  /* positions that the operation writes */
  ES_TARGETS = 7,  /* a position in each row */
  ES_KEYS = 8,     /* these two are attention's */
  ES_VALUES = 9,
  ES_SETTINGS = 10, /* an es_sampling for each row; its type is ES_FLOAT64 */
  ES_PREVIOUS = 11, /* int32 or int64 tokens, as many for each row as the last size in `shape` */
  ES_WEIGHTS = 12,  /* an es_weights. Only creating a plan takes it, and it needs no `info` */
  ES_RESIDUAL = 13, /* added to the result, which may overwrite it */
  ES_FACTORS = 14   /* a norm's weight for each position in a row */
};

/* Each takes an input and an output. On dense rows, all but the gradients also take a mask and a
 * bias. The sizes are those for one row. */
typedef int32_t es_op;
enum {
  ES_SOFTMAX = 1,          /* `length` outputs of any real type, which may overwrite the input */
  ES_LOG_SOFTMAX = 2,      /* likewise */
  ES_LOGSUMEXP = 3,        /* one float32 or float64 */
  ES_TOP_K = 4,            /* the k best probabilities in any real type, and their indices */
  ES_LOG_TOP_K = 5,        /* likewise, with log-probabilities */
  ES_SOFTMAX_GRAD = 6,     /* a gradient, input and output of one float type; may work in place */
  ES_LOG_SOFTMAX_GRAD = 7, /* likewise */
  ES_CROSS_ENTROPY = 8,    /* an int32 or int64 target, and one float32 or float64 loss */
  ES_ATTENTION = 9,        /* keys and values too; described after es_operand */
  ES_SAMPLE = 10,     /* settings, perhaps previous tokens, and one int64 token; `inner` is 1 */
  ES_QUANTIZE = 11,   /* as es_quantize does; it has no rows, and takes no beta, mask or bias */
  ES_DEQUANTIZE = 12, /* likewise */
  /* From here on, `inner` is 1, there is no mask, and all operands are float32 in C order. A bias
   * has one entry for each result in a row. */
  ES_LINEAR = 13, /* activation(x * weights' + bias) + residual; `length` is the inputs */
  ES_LAYER_NORM =
      14,          /* (x - mean) / sqrt(variance + epsilon) * factors + bias; may work in place */
  ES_RMS_NORM = 15 /* x / sqrt(mean of x * x + epsilon) * factors; likewise */
};

typedef int32_t es_activation;
enum {
  ES_NO_ACTIVATION = 0,
  ES_RELU = 1,
  ES_GELU = 2,
  ES_GELU_TANH = 3, /* the approximation of GELU by tanh */
  ES_SILU = 4
};

typedef int32_t es_mode;
enum {
  ES_MODE_ACCURATE = 0, /* within the bounds of docs/numerics.md */
  ES_MODE_TFLITE = 1    /* the very integers of TFLite's reference kernels */
};

typedef int32_t es_isa;
enum {
  ES_ISA_DEFAULT = 0, /* EDGESOFTMAX_ISA if it is set, or else the best that the CPU has */
  ES_ISA_SCALAR = 1,
  ES_ISA_AVX2 = 2,
  ES_ISA_AVX512 = 3,
  ES_ISA_NEON = 4,
  ES_ISA_HELIUM = 5
};

/* How a tensor is stored. An integer q stands for (q - zero_point) * scale; floats ignore the rest.
 */
typedef struct es_tensor_info {
  size_t size;
  es_type type;
  int32_t zero_point;
  double scale; /* from 1e-100 to 1e100 */
  /* Per-channel quantization, if `channels` is not 0: element i of the buffer uses entry
   * (i / channel_stride) % channels of the two arrays, which the plan copies. */
  size_t channels;
  size_t channel_stride;
  const double *scales;
  const int32_t *zero_points;
} es_tensor_info;

typedef int32_t es_group_kind;
enum {
  ES_GROUP_INDEX = 1,  /* `length` entries in any order: the group of each position */
  ES_GROUP_OFFSETS = 2 /* `count` + 1 entries that run from 0 to `length` and never fall */
};

/* Rows that are groups of the `length` positions, of which there may be at most 2^32 - 2. Creating
 * a plan checks the entries and keeps what it needs of them. Softmax, log-softmax, their gradients
 * and logsumexp take groups. That logsumexp is outer x count x inner, with -inf for an empty group.
 */
typedef struct es_groups {
  size_t size;
  es_group_kind kind;
  int32_t entry_size; /* 4 for int32_t entries, 8 for int64_t */
  const void *entries;
  /* The number of groups, empty ones included: below 2^31 for logsumexp. To the other operations
   * it only bounds an index, at no cost, so INT64_MAX will do. */
  int64_t count;
  double epsilon; /* ES_SOFTMAX only: from 0 to 1e30, added to each sum of exp(z - max z) */
} es_groups;

/* Makes attention compute what a model's own nodes would, but for their rounding:
 *
 *   z = clamp(clamp(beta * q * k', product range) + bias, score range)
 *   result = min(softmax(softmax_beta * z), weight_high) * v
 *
 * No key is excluded, so infinities and NaN spread as they do through those nodes. A bias of -inf
 * is clamped like any other, and NaN passes a clamp. A query whose z holds NaN or +inf, or is all
 * -inf, has weights of NaN. A value that is not finite makes its channel NaN, even at a weight of
 * 0. `causal` is refused, and a mask needs `mask_keeps_bias`, which drops the clamped product. */
typedef struct es_chain_rules {
  size_t size;
  double product_low, product_high; /* each low is below its high; infinite for no limit */
  double score_low, score_high;
  double softmax_beta; /* from 1e-30 to 1e30, and usually 1. Unlike beta, it overflows no bias */
  int64_t clears_nans; /* if not 0, weights of NaN become 0, as in Where(IsNaN(w), 0, w) */
  double weight_high;  /* 0 for no limit, or from 0.5 to 1, so that at most one weight passes it */
} es_chain_rules;

/* What to compute on z = beta * x + bias. The tensor is outer x length x inner, and a row runs
 * along `length`. `outer` comes with each run, so a changing batch needs no new plan. */
typedef struct es_descriptor {
  size_t size;
  es_op op;
  es_mode mode;
  size_t length;
  size_t inner;            /* 1 for the last axis, and never 0 */
  double beta;             /* 1 for the plain operation; from 1e-30 to 1e30 in size, or see below */
  size_t k;                /* top-k only: at most `length` */
  const es_groups *groups; /* NULL for dense rows */
  int32_t threads;         /* at most 256; 0 and 1 both mean the calling thread alone */
  es_isa isa;
  int32_t has_ignore_index; /* cross-entropy only: if not 0, a target of `ignore_index` gives 0 */
  int64_t ignore_index;
  size_t value_depth; /* attention only */
  size_t causal;      /* attention only: if not 0, query i of L sees the keys up to i + S - L */
  /* Attention with a bias only: if not 0, the mask excludes nothing. Where it is 0, z is the bias
   * alone, as when a model fills masked scores with a constant. */
  size_t mask_keeps_bias;
  int64_t allows_zero_beta;    /* set it to mean a `beta` of 0, which is otherwise an error */
  const es_chain_rules *rules; /* attention only; NULL for none */
  es_type quotient;            /* ES_QUANTIZE only: see es_quantize */
  int32_t int8;                /* attention only: if not 0, it may compute floats in 8 bits */
  es_activation activation;    /* ES_LINEAR only */
  double epsilon;              /* the norms only: from 0 to 1e30 */
} es_descriptor;

/* One tensor of a call. Creating a plan reads `role` and `info`, and running reads all but `info`,
 * so one array of these can serve both. Their order does not matter. */
typedef struct es_operand {
  size_t size;
  es_role role;
  const es_tensor_info *info; /* a mask needs none */
  const void *data;           /* a result is written through it */
  /* For a strided operand; any other is in C order and leaves these zero. `shape` is any factoring
   * of outer x length x inner into at most 32 sizes, and `strides` gives the bytes between
   * neighbours along each. A stride of 0 broadcasts. */
  size_t rank;
  const size_t *shape;
  const ptrdiff_t *strides;
} es_operand;

/* Attention is softmax(beta * q * k' + bias) * v. The descriptor's `length` is the depth D, and its
 * `inner` is 1. Each operand has a shape of its own in each run, and `outer` is not read:
 *
 *   ES_INPUT    ..., heads, L, D         ES_OUTPUT          ..., heads, L, value_depth
 *   ES_KEYS     ..., shared, S, D        ES_MASK, ES_BIAS   ..., heads, L, S, or 1 for any of them
 *   ES_VALUES   ..., shared, S, value_depth
 *
 * `shared` divides `heads`. A missing leading axis has size 1. `strides` may be NULL for C order;
 * otherwise only the last axis must be contiguous, and not even that of a mask or a bias. The
 * output's span of addresses must lie apart from every other. Any real type but int16 will do,
 * with one scale for a tensor. */

/* How to draw one row's token. The steps come in this order, after the mask and the bias. This is
 * the data of an operand, so it has no `size` and will not grow. */
typedef struct es_sampling {
  double repetition_penalty; /* 1e-30 to 1e30, once for each previous token that is not negative */
  double temperature;        /* 1e-30 to 1e30, or 0 to take the best */
  double top_k;              /* a whole number; 0 keeps all */
  double top_p;              /* 0 to 1; 1 keeps all */
  double min_p;              /* 0 to 1, as a share of the best probability */
  double uniform;            /* the random number: at least 0, and below 1 */
} es_sampling;

typedef struct es_plan es_plan;

/* The bytes of caller-owned memory that es_create_operands needs for these arguments. */
es_status es_plan_size_operands(const es_descriptor *descriptor, const es_operand *operands,
                                size_t count, size_t *bytes);

/* Checks the arguments, chooses a kernel and builds its tables. Only the bytes of packed
 * weights must outlive the call. The plan lives in `memory`, which must not move, or on the heap if
 * that is NULL; a build without an operating system has no heap. On failure *plan is NULL. */
es_status es_create_operands(const es_descriptor *descriptor, const es_operand *operands,
                             size_t count, void *memory, size_t memory_size, es_plan **plan);

/* Takes the operands that the plan was created for, with or without a mask. A result that may
 * overwrite an operand must be that very buffer, and of its size. A run that fails writes nothing.
 */
es_status es_run_operands(const es_plan *plan, size_t outer, const es_operand *operands,
                          size_t count, void *workspace);

/* Frees what creating the plan allocated, if anything. NULL is allowed. */
void es_destroy(es_plan *plan);

/* The bytes of scratch memory that a run needs, whatever its `outer`. For 0, pass NULL. */
size_t es_workspace_size(const es_plan *plan);

/* Such as "log_softmax_q8_rows_avx2"; valid while the plan is. */
const char *es_kernel_name(const es_plan *plan);

/* Shorthands for the three functions on operands, where there is no bias and there are no targets.
 */

es_status es_plan_size(const es_descriptor *descriptor, const es_tensor_info *input,
                       const es_tensor_info *output, size_t *bytes);

es_status es_create(const es_descriptor *descriptor, const es_tensor_info *input,
                    const es_tensor_info *output, void *memory, size_t memory_size, es_plan **plan);

/* The fields of an operand whose role is ES_MASK. Each `mask` below may be NULL. */
typedef struct es_mask {
  size_t size;
  const uint8_t *data;
  size_t rank;
  const size_t *shape;
  const ptrdiff_t *strides;
} es_mask;

/* Softmax, log-softmax or logsumexp. */
es_status es_run(const es_plan *plan, size_t outer, const void *input, void *output,
                 const es_mask *mask, void *workspace);

/* Top-k: outer x k x inner values, best first, and as many indices. Those are int64_t, unless the
 * plan was created with an operand that names another integer type which holds them. */
es_status es_run_top_k(const es_plan *plan, size_t outer, const void *input, void *values,
                       void *indices, const es_mask *mask, void *workspace);

/* The gradient for `input`, from the gradient of the forward output. `mask` must be NULL. */
es_status es_run_grad(const es_plan *plan, size_t outer, const void *output_gradient,
                      const void *input, void *input_gradient, const es_mask *mask,
                      void *workspace);

/* Conversions of `count` elements between ES_FLOAT32 or ES_FLOAT64 `reals` and the integers that
 * `info` describes. They make their own plan, and the two buffers must lie apart. A small build
 * lacks them. */

/* Divides by the scale in double, rounds that to the type `quotient`, and then to the nearest step,
 * ties to even. ES_FLOAT32 gives ONNX's QuantizeLinear. Steps saturate, and NaN becomes the lowest.
 */
es_status es_quantize(es_type type, const void *reals, const es_tensor_info *info, void *steps,
                      size_t count, es_type quotient);

/* Multiplies in double, and rounds that to `type`. */
es_status es_dequantize(const es_tensor_info *info, const void *steps, es_type type, void *reals,
                        size_t count);

/* A matrix for ES_LINEAR, at about a byte for each weight. It borrows the caller's bytes, which
 * must outlive every plan that is made with it. They are the same on every CPU, so they can be
 * stored. They need no alignment, but are read most quickly from a multiple of 64. A small build
 * and a big-endian CPU refuse them. */
typedef struct es_weights {
  size_t outputs, inputs;
  const void *packed;
  size_t bytes;
} es_weights;

/* The bytes that such a matrix takes, once packed. `inputs` is from 1 to 131,072. */
es_status es_weights_size(size_t outputs, size_t inputs, size_t *bytes);

/* Packs `matrix` into `memory`. It has the shape outputs x inputs, any real type, and any strides
 * or NULL for C order. Channels count as in C order. Its `role` is not read, and nothing of it is
 * kept.
 */
es_status es_pack_weights(const es_operand *matrix, void *memory, size_t memory_size,
                          es_weights *weights);

/* Checks the header and the size of bytes that were packed before, and describes them. */
es_status es_open_weights(const void *packed, size_t bytes, es_weights *weights);

/* Threads that the caller has, in the place of the library's pool. `run` must call
 * `task(argument, i)` once for each i below `count`, on any threads, and return when all have. The
 * plan's `threads` then says into how many pieces the work may be cut. */
typedef struct es_lent_threads {
  size_t size;
  void (*run)(void *context, void (*task)(void *, size_t), size_t count, void *argument);
  void *context;
} es_lent_threads;

/* The arguments of es_run_operands that differ between layers. */
typedef struct es_layer {
  const es_plan *plan;
  const es_operand *operands;
  size_t count;
} es_layer;

enum { ES_MAX_JOINED_LAYERS = 4 };

/* Runs one to that many ES_LINEAR layers on the same input, which it rounds only once. Each gives
 * the bits that it would alone. Their plans must agree in `length`, `threads` and `isa`, and then
 * need one workspace of the same size. `threads` may be NULL. */
es_status es_run_linear_layers(const es_layer *layers, size_t count, size_t outer, void *workspace,
                               const es_lent_threads *threads);

/* A static sentence that says what is wrong. */
const char *es_status_message(es_status status);

/* What ES_ISA_DEFAULT stands for; an error if EDGESOFTMAX_ISA names one that is not supported. */
es_status es_isa_default(es_isa *isa);

/* Whether both this build and this CPU have the instruction set. */
int es_isa_supported(es_isa isa);

/* "scalar", "avx2", "avx512", "neon" or "helium"; "unknown" for anything else. */
const char *es_isa_name(es_isa isa);

/* The library's version, such as "0.1.0". */
const char *es_version(void);

/* END DECLARATIONS */

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
