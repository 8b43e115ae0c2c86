/* The operations of this build. */
#ifndef ES_OPS_OPERATIONS_H
#define ES_OPS_OPERATIONS_H

#include "runtime/operation.h"

/* Sets the request's operation from its descriptor. */
es_status es_find_operation(es_request *request);

#endif
