/* The entry points of an external delegate. */
#include <stdio.h>
#include <stdlib.h>

#include "delegate.h"

typedef struct plugin {
  tfl_delegate delegate; /* first, so that its address is the allocation's */
  es_delegate data;
} plugin;

/* TfLiteExternalDelegateCreate, which C and C++ programs use, passes no `report_error`. */
static tfl_delegate *refuse(void (*report_error)(const char *), const char *message) {
  if (report_error)
    report_error(message);
  else
    fprintf(stderr, "%s\n", message);
  return NULL;
}

ES_EXPORT tfl_delegate *tflite_plugin_create_delegate(const char *const *keys,
                                                      const char *const *values, size_t count,
                                                      void (*report_error)(const char *)) {
  es_options options = {.mode = ES_MODE_ACCURATE, .fuse = true};
  char message[256];
  for (size_t i = 0; i < count; i++)
    if (!es_options_set(&options, keys[i], values[i], message, sizeof message))
      return refuse(report_error, message);
  const char *clash = es_options_clash(&options);
  if (clash) return refuse(report_error, clash);
  es_isa isa;
  es_status status = es_isa_default(&isa);
  if (status) return refuse(report_error, es_status_message(status));

  plugin *p = calloc(1, sizeof *p);
  if (!p) return refuse(report_error, "edgesoftmax: out of memory");
  p->data.options = options;
  p->delegate = (tfl_delegate){
      .data = &p->data, .prepare = es_claim_nodes, .flags = TFL_ALLOW_DYNAMIC_TENSORS};
  return &p->delegate;
}

/* Python passes NULL after a failed creation. */
ES_EXPORT void tflite_plugin_destroy_delegate(tfl_delegate *delegate) {
  if (delegate) es_release_store(((plugin *)delegate)->data.store);
  free(delegate);
}
