// The ends of an exported array's life. A consumer calls these from any thread, with an exception
// pending, or after Python has shut down, so they cannot be Python callbacks.
#include "library.h"

// From Python's stable ABI, which the interpreter supplies on loading; a build needs no headers.
#pragma GCC visibility push(default)
extern "C" {
int Py_IsInitialized(void);
int PyGILState_Ensure(void);
void PyGILState_Release(int state);
void Py_DecRef(void *object);
int PyCapsule_IsValid(void *capsule, const char *name);
void *PyCapsule_GetPointer(void *capsule, const char *name);
}
#pragma GCC visibility pop

namespace {

void release(void *owner) {
  if (!Py_IsInitialized()) return;
  const int state = PyGILState_Ensure();
  Py_DecRef(owner);
  PyGILState_Release(state);
}

// A consumer renames the capsule, and calls the deleter itself.
template <class Managed> void delete_if_unused(void *capsule, const char *name) {
  if (!PyCapsule_IsValid(capsule, name)) return;
  auto *managed = static_cast<Managed *>(PyCapsule_GetPointer(capsule, name));
  managed->deleter(managed);
}

} // namespace

void es_dlpack_delete_legacy(void *managed) {
  release(static_cast<es_dlpack_legacy *>(managed)->owner);
}

void es_dlpack_delete_versioned(void *managed) {
  release(static_cast<es_dlpack_versioned *>(managed)->owner);
}

void es_dlpack_destroy_capsule(void *capsule) {
  delete_if_unused<es_dlpack_legacy>(capsule, es_dlpack_capsule_name(false));
  delete_if_unused<es_dlpack_versioned>(capsule, es_dlpack_capsule_name(true));
}

const char *es_dlpack_capsule_name(int versioned) {
  return versioned ? "dltensor_versioned" : "dltensor";
}
