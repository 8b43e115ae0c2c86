/* What the attention kernels have in common. They differ only in the products that tiles use. */
#ifndef ES_KERNELS_ATTENTION_PLANNING_H
#define ES_KERNELS_ATTENTION_PLANNING_H

#include "tile.h"

#define accepts_any ES_NAME(attention_accepts_any)
bool accepts_any(const es_plan *plan, es_needs *needs);

/* Where q, k and v all have 8 bits. */
#define accepts_integers ES_NAME(attention_accepts_integers)
bool accepts_integers(const es_plan *plan, es_needs *needs);

/* Where the caller allows floats to be rounded. */
#define accepts_rounding ES_NAME(attention_accepts_rounding)
bool accepts_rounding(const es_plan *plan, es_needs *needs);

#define prepare_with ES_NAME(prepare_attention_with)
es_status prepare_with(es_plan *plan, const products *chosen, bool rounds);

#define run_attention ES_NAME(run_attention)
void run_attention(const es_job *job);

#endif
