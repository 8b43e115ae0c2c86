/* Packed weights. An interpreter may offer its nodes again after each resize, so the delegate keeps
 * what it has packed. Where a function returns text, that is what is wrong, or NULL. */
#ifndef ES_DELEGATE_WEIGHTS_H
#define ES_DELEGATE_WEIGHTS_H

#include "graph.h"

typedef struct es_packed es_packed;

/* Packs the constant `matrix`, whose rows are first multiplied by `factors`, from es_find_row. It
 * takes them from `*store` if it can, and otherwise adds them to it. */
const char *es_pack_constant(const tfl_context *context, int matrix, int factors, es_packed **store,
                             es_packed **packed);

const es_weights *es_weights_of(const es_packed *packed);

/* For each result of es_pack_constant. NULL is allowed. */
void es_release_packed(es_packed *packed);

/* Nodes may outlive the store. */
void es_release_store(es_packed *store);

#endif
