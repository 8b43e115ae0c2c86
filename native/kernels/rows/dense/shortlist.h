/* The k largest logits of a row, for a k that is too large for a heap. Logits that pass a threshold
 * join a list. When the list is full, all but the k best leave it and the threshold rises. */
#ifndef ES_KERNELS_SHORTLIST_H
#define ES_KERNELS_SHORTLIST_H

#include "kernels/rows/order/order.h"

typedef struct shortlist {
  entries list; /* in the row's order, with positions for tags */
  size_t k, count, capacity;
  cut entering;
  real *scratch; /* shared by the lists of all the rows */
} shortlist;

static inline bool can_shortlist(uint64_t length) { return length <= UINT32_MAX; }

/* The bytes for the lists of `rows` rows, or PTRDIFF_MAX if they are too many. */
#define shortlists_size ES_NAME(shortlists_size)
size_t shortlists_size(size_t rows, size_t k, size_t length);

/* `lists` is the start of those bytes. */
#define start_shortlists ES_NAME(start_shortlists)
void start_shortlists(shortlist *lists, size_t rows, size_t k, size_t length);

static inline bool could_enter(const shortlist *s, real logit) {
  return s->entering.ties || logit > s->entering.logit;
}

/* Adds logits that lie `step` apart and have the positions from `first` on, in rising order. */
#define add_to_shortlist ES_NAME(add_to_shortlist)
void add_to_shortlist(shortlist *s, const real *logits, size_t step, size_t first, size_t count);

/* At least the k best, best first, of a row that has a distribution. */
#define sort_shortlist ES_NAME(sort_shortlist)
entries sort_shortlist(shortlist *s);

#endif
