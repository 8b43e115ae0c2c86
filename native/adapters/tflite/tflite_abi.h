/* The part of TFLite's binary interface that a delegate needs. The order and types of the fields
 * are those of tflite/core/c/common.h, and the same from tflite-runtime 2.13 to LiteRT 2, but for
 * the last field of a registration. */
#ifndef ES_DELEGATE_TFLITE_ABI_H
#define ES_DELEGATE_TFLITE_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef int tfl_status;
enum { TFL_OK = 0, TFL_ERROR = 1 };
enum {
  TFL_FLOAT32 = 1,
  TFL_INT32 = 2,
  TFL_UINT8 = 3,
  TFL_BOOL = 6,
  TFL_INT16 = 7,
  TFL_INT8 = 9,
  TFL_FLOAT16 = 10
};
enum {
  TFL_ADD = 0,
  TFL_CONV_2D = 3,
  TFL_DEPTHWISE_CONV_2D = 4,
  TFL_DEQUANTIZE = 6,
  TFL_FULLY_CONNECTED = 9,
  TFL_LOGISTIC = 14,
  TFL_MUL = 18,
  TFL_RELU = 19,
  TFL_RESHAPE = 22,
  TFL_SOFTMAX = 25,
  TFL_TRANSPOSE = 39,
  TFL_MEAN = 40,
  TFL_SUB = 41,
  TFL_DIV = 42,
  TFL_LOG_SOFTMAX = 50,
  TFL_DELEGATE = 51,
  TFL_SELECT = 64,
  TFL_TRANSPOSE_CONV = 67,
  TFL_SUM = 74,
  TFL_RSQRT = 76,
  TFL_SQUARE = 92,
  TFL_SQUARED_DIFFERENCE = 99,
  TFL_QUANTIZE = 114,
  TFL_SELECT_V2 = 123,
  TFL_BATCH_MATMUL = 126,
  TFL_GELU = 150
};
enum { TFL_ACTIVATIONS = 4 }; /* those that clamp: none, RELU, RELU_N1_TO_1 and RELU6, from 0 on */
enum { TFL_RELU_ACTIVATION = 1 };
enum { TFL_CONSTANT = 1, TFL_IN_ARENA = 2 }; /* allocation types */
enum { TFL_AFFINE = 1 };                     /* a quantization type */
enum { TFL_NO_BUFFER_HANDLE = -1 };
enum { TFL_ALLOW_DYNAMIC_TENSORS = 1 };

typedef struct tfl_context tfl_context;
typedef struct tfl_delegate tfl_delegate;

/* One that is handed to the interpreter must come from malloc. */
typedef struct tfl_ints {
  int size;
  int data[];
} tfl_ints;

typedef struct tfl_floats {
  int size;
  float data[];
} tfl_floats;

/* Each array has one entry, or one for each position along the axis. */
typedef struct tfl_affine_quantization {
  tfl_floats *scales;
  tfl_ints *zero_points;
  int32_t axis;
} tfl_affine_quantization;

typedef struct tfl_tensor {
  int type;
  void *data;
  tfl_ints *dims;
  float scale; /* 0 unless the tensor has exactly one */
  int32_t zero_point;
  int allocation_type;
  size_t bytes;
  const void *allocation;
  const char *name;
  tfl_delegate *delegate; /* whose partition has it as an output */
  int buffer_handle;
  bool data_is_stale, is_variable;
  int quantization_type;
  void *quantization;
  void *sparsity;
  const tfl_ints *dims_signature;
} tfl_tensor;

/* Only its first fields: the interpreter owns every node. */
typedef struct tfl_node {
  tfl_ints *inputs, *outputs, *intermediates, *temporaries;
  void *user_data;
  /* SOFTMAX: a float, beta. ADD, SUB, MUL, DIV: an int, the activation. GELU: a bool, whether it is
   * approximate. MEAN, SUM: a bool, whether they keep their axes. */
  void *builtin_data;
} tfl_node;

typedef struct tfl_matmul_options {
  bool adjoint_left, adjoint_right;
} tfl_matmul_options;

/* Only its first fields. */
typedef struct tfl_fully_connected_options {
  int activation, weights_format;
  bool keeps_axes;
} tfl_fully_connected_options;

typedef struct tfl_reshape_options {
  int shape[8], rank;
} tfl_reshape_options;

/* Passed by value, so it must be complete. */
typedef struct tfl_registration {
  void *(*init)(tfl_context *context, const char *buffer, size_t length);
  void (*free)(tfl_context *context, void *user_data);
  tfl_status (*prepare)(tfl_context *context, tfl_node *node);
  tfl_status (*invoke)(tfl_context *context, tfl_node *node);
  void *profiling_string;
  int32_t builtin_code;
  const char *custom_name;
  int version;
  void *registration_external, *async_kernel;
  uint64_t inplace_operator; /* from 2.14 on; see replace_nodes.c */
} tfl_registration;

/* A partition: the `buffer` of a delegate kernel's init, and its node's `builtin_data`. */
typedef struct tfl_delegate_params {
  tfl_delegate *delegate;
  tfl_ints *nodes, *inputs, *outputs;
} tfl_delegate_params;

struct tfl_delegate {
  void *data;
  tfl_status (*prepare)(tfl_context *context, tfl_delegate *delegate);
  void *copy_from_buffer_handle, *copy_to_buffer_handle, *free_buffer_handle;
  int64_t flags;
  void *opaque_delegate_builder;
};

/* Only its first fields. */
struct tfl_context {
  size_t tensors_size;
  tfl_status (*get_execution_plan)(tfl_context *context, tfl_ints **nodes);
  tfl_tensor *tensors; /* may move whenever the interpreter has had control */
  void *impl;
  tfl_status (*resize_tensor)(tfl_context *context, tfl_tensor *tensor, tfl_ints *given_dims);
  void (*report_error)(tfl_context *context, const char *format, ...);
  tfl_status (*add_tensors)(tfl_context *context, int count, int *first_index);
  /* Works in the delegate's prepare and a kernel's init, but not later. */
  tfl_status (*get_node)(tfl_context *context, int index, tfl_node **node,
                         tfl_registration **registration);
  tfl_status (*replace_nodes)(tfl_context *context, tfl_registration kernel, const tfl_ints *nodes,
                              tfl_delegate *delegate);
  int recommended_num_threads;
  void *get_external_context, *set_external_context;
  bool allow_float16;
  void *profiler, *allocate_persistent, *allocate_for_eval, *request_scratch, *get_scratch,
      *resize_explicit;
  /* What replace_nodes would do. The result lasts until the next call. */
  tfl_status (*preview_partitions)(tfl_context *context, const tfl_ints *nodes,
                                   tfl_delegate_params **partitions, int *count);
};

_Static_assert(sizeof(tfl_tensor) == (sizeof(void *) == 8 ? 112 : 64), "TfLiteTensor");
_Static_assert(sizeof(tfl_registration) == (sizeof(void *) == 8 ? 88 : 48), "TfLiteRegistration");

#endif
