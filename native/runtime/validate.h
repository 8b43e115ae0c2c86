/* Checks of what es_create is given. */
#ifndef ES_RUNTIME_VALIDATE_H
#define ES_RUNTIME_VALIDATE_H

#include "plan.h"

#define ES_MAX_THREADS 256

/* Copies the arguments into `plan` and works out its slabs, or says what is wrong with them. */
es_status es_validate(const es_descriptor *descriptor, const es_tensor_info *input,
                      const es_tensor_info *output, es_plan *plan);

#endif
