/* A run straight on a caller's NumPy arrays. Private to the Python package.
 *
 * For a small tensor, asking Python for the shapes, types and buffers costs more than the run, and
 * so does a call through cffi. This is therefore a builtin function of CPython's, yet compiled
 * without its headers, so that one wheel serves every version. */
#ifndef ES_PYTHON_ARRAYS_H
#define ES_PYTHON_ARRAYS_H

#include "edgesoftmax.h"

#pragma GCC visibility push(default)
/* BEGIN DECLARATIONS */

enum { ES_MAX_ARRAYS = 8, ES_MAX_ARRAY_RANK = 32, ES_ANY_SIZE = -64, ES_ANY_RANK = 64 };

/* What this library would otherwise have to link: the main one, and Python. Objects travel as
 * their addresses. */
typedef struct es_environment {
  es_status (*create)(const es_descriptor *, const es_operand *, size_t, void *, size_t,
                      es_plan **);
  size_t (*workspace_size)(const es_plan *);
  es_status (*run)(const es_plan *, size_t, const es_operand *, size_t, void *);
  void *(*int_to_pointer)(uintptr_t); /* PyLong_AsVoidPtr */
  uintptr_t (*size_to_int)(size_t);   /* PyLong_FromSize_t */
  void *(*release_lock)(void);        /* PyEval_SaveThread */
  void (*take_lock)(void *);          /* PyEval_RestoreThread */
  size_t object_header, tuple_header; /* the bytes before an object's own fields, and the items */
  uintptr_t ndarray_type, tuple_type, none, bool_dtype;
} es_environment;

/* What the main library is told of an array. */
typedef int es_array_form;
enum {
  ES_IN_C_ORDER, /* its data alone */
  ES_WITH_SHAPE, /* its shape too */
  ES_BROADCAST,  /* the strides that broadcast it to the lead */
  ES_AS_IT_LIES  /* its own shape and strides, for the library to check; then all arrays are so */
};

/* What an array must be. */
typedef struct es_array_kind {
  uintptr_t dtype; /* the address of NumPy's usual instance of it */
  es_array_form form;
  size_t rank;                        /* or ES_ANY_RANK, for one that the library broadcasts */
  ptrdiff_t sizes[ES_MAX_ARRAY_RANK]; /* or ES_ANY_SIZE, or ~axis for the lead's size there */
} es_array_kind;

typedef struct es_direct_call {
  const es_plan *plan;
  const es_descriptor *descriptor; /* these two made the plan */
  const es_operand *operands;      /* the inputs, then the outputs */
  size_t inputs, outputs;
  size_t lead;                 /* which input sets the shapes of the others */
  size_t first_axis, end_axis; /* of the lead, which `length` spans */
  es_array_form mask_form;
  /* Where these allow other rows than the plan's, each run makes a plan of its own. */
  es_array_kind kinds[ES_MAX_ARRAYS];
} es_direct_call;

/* Keeps `environment`, and returns the PyMethodDef of `try_arrays`. It returns NULL instead if the
 * ndarray `booleans` shows that NumPy has changed its layout.
 *
 * `try_arrays` takes the address of an es_direct_call, a tuple of inputs, an output or a tuple of
 * them, a mask or None, and an array of bytes for a workspace. It returns 1 if it ran. Otherwise it
 * has written nothing, and returns the size of the workspace that it needs, or 0 if it does not
 * take the call. */
const void *es_define_try_arrays(const es_environment *environment, uintptr_t booleans);

/* END DECLARATIONS */
#pragma GCC visibility pop

#endif
