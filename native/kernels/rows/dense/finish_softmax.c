/* Softmax and log-softmax: a normaliser for each row, which the family then applies. */
#include "statistics.h"

static void finish_softmax(const statistics *s) {
  const real *totals = s->sums;
  real *reciprocals = s->normalisers;
  EACH_VECTOR (i, s->rows) v_store(reciprocals + i, v_set(1) / v_load(totals + i));
  s->write_rows(s);
}

static void finish_log_softmax(const statistics *s) {
  find_log_sums(s);
  s->write_rows(s);
}

const finisher softmax_finisher = {.finish = finish_softmax};
const finisher log_softmax_finisher = {.finish = finish_log_softmax};
