/* The part of ONNX Runtime's binary interface that custom operators need. Its table of functions
 * only grows at the end, so each has a fixed slot: that of onnxruntime_c_api.h. */
#ifndef ES_ONNXRUNTIME_ORT_ABI_H
#define ES_ONNXRUNTIME_ORT_ABI_H

#include <stddef.h>
#include <stdint.h>

/* That of ONNX Runtime 1.17, the first to lend its threads. */
#define ORT_API_VERSION 17

enum { ORT_ANY_TYPE = 0, ORT_FLOAT32 = 1, ORT_UINT8 = 2, ORT_INT8 = 3, ORT_BOOL = 9 };
enum { ORT_FAIL = 1 };
enum { ORT_REQUIRED = 0, ORT_OPTIONAL = 1 };

typedef struct ort_status ort_status; /* NULL for success */
typedef struct ort_options ort_options;
typedef struct ort_domain ort_domain;
typedef struct ort_node ort_node;       /* OrtKernelInfo */
typedef struct ort_context ort_context; /* OrtKernelContext */
typedef struct ort_value ort_value;
typedef struct ort_type ort_type;     /* OrtTypeInfo */
typedef struct ort_layout ort_layout; /* OrtTensorTypeAndShapeInfo */
typedef struct ort_operator ort_operator;

/* X(slot, the runtime's name, result, parameters) */
#define ORT_EACH_FUNCTION(X)                                                                       \
  X(0, CreateStatus, ort_status *, (int, const char *))                                            \
  X(26, CreateCustomOpDomain, ort_status *, (const char *, ort_domain **))                         \
  X(27, CustomOpDomain_Add, ort_status *, (ort_domain *, const ort_operator *))                    \
  X(28, AddCustomOpDomain, ort_status *, (ort_options *, ort_domain *))                            \
  X(51, GetTensorMutableData, ort_status *, (ort_value *, void **))                                \
  X(55, CastTypeInfoToTensorInfo, ort_status *, (const ort_type *, const ort_layout **))           \
  X(60, GetTensorElementType, ort_status *, (const ort_layout *, int *))                           \
  X(61, GetDimensionsCount, ort_status *, (const ort_layout *, size_t *))                          \
  X(62, GetDimensions, ort_status *, (const ort_layout *, int64_t *, size_t))                      \
  X(65, GetTensorTypeAndShape, ort_status *, (const ort_value *, ort_layout **))                   \
  X(85, KernelInfoGetAttribute_float, ort_status *, (const ort_node *, const char *, float *))     \
  X(86, KernelInfoGetAttribute_int64, ort_status *, (const ort_node *, const char *, int64_t *))   \
  X(88, KernelContext_GetInputCount, ort_status *, (const ort_context *, size_t *))                \
  X(90, KernelContext_GetInput, ort_status *, (const ort_context *, size_t, ort_value **))         \
  X(91, KernelContext_GetOutput, ort_status *,                                                     \
    (ort_context *, size_t, const int64_t *, size_t, ort_value **))                                \
  X(93, ReleaseStatus, void, (ort_status *))                                                       \
  X(98, ReleaseTypeInfo, void, (ort_type *))                                                       \
  X(99, ReleaseTensorTypeAndShapeInfo, void, (ort_layout *))                                       \
  X(163, KernelInfoGetAttributeArray_int64, ort_status *,                                          \
    (const ort_node *, const char *, int64_t *, size_t *))                                         \
  X(230, KernelInfo_GetInputCount, ort_status *, (const ort_node *, size_t *))                     \
  X(231, KernelInfo_GetOutputCount, ort_status *, (const ort_node *, size_t *))                    \
  X(234, KernelInfo_GetInputTypeInfo, ort_status *, (const ort_node *, size_t, ort_type **))       \
  X(249, KernelInfoGetConstantInput_tensor, ort_status *,                                          \
    (const ort_node *, size_t, int *, ort_value **))                                               \
  X(274, KernelContext_ParallelFor, ort_status *,                                                  \
    (const ort_context *, void (*)(void *, size_t), size_t, size_t, void *))

typedef void (*const ort_api)(void); /* the first of the table's slots */

#define ORT_DECLARE(slot, name, result, parameters)                                                \
  typedef result ort_##name parameters;                                                            \
  enum { ORT_SLOT_##name = slot };
ORT_EACH_FUNCTION(ORT_DECLARE)

/* As in ORT(api, ReleaseStatus)(status). */
#define ORT(api, name) ((ort_##name *)(api)[ORT_SLOT_##name])

typedef struct ort_api_base {
  ort_api *(*get_api)(uint32_t version); /* NULL for one that is too new */
  const char *(*get_version)(void);
} ort_api_base;

/* OrtCustomOp. The runtime calls the optional ones too, unless it is said otherwise here. */
struct ort_operator {
  uint32_t version;
  void *old_create; /* unused, beside `create` */
  const char *(*name)(const ort_operator *);
  const char *(*provider)(const ort_operator *);
  int (*input_type)(const ort_operator *, size_t);
  size_t (*input_count)(const ort_operator *);
  int (*output_type)(const ort_operator *, size_t);
  size_t (*output_count)(const ort_operator *);
  void *old_compute; /* unused, beside `compute` */
  void (*destroy)(void *kernel);
  int (*input_need)(const ort_operator *, size_t);
  int (*output_need)(const ort_operator *, size_t);
  int (*input_memory)(const ort_operator *, size_t);
  int (*variadic_inputs)(const ort_operator *), (*inputs_are_alike)(const ort_operator *);
  int (*variadic_outputs)(const ort_operator *), (*outputs_are_alike)(const ort_operator *);
  ort_status *(*create)(const ort_operator *, ort_api *, const ort_node *, void **kernel);
  ort_status *(*compute)(void *kernel, ort_context *);
  void *infer_shapes; /* may be NULL */
  int (*first_opset)(const ort_operator *), (*last_opset)(const ort_operator *);
};

#endif
