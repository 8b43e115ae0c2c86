#include "addends.h"

/* Not memcmp, which some C libraries do byte by byte. */
static bool are_same_bytes(const char *a, const char *b, size_t count) {
  if (count < sizeof(vreal)) return !memcmp(a, b, count);
  const size_t last = count - sizeof(vreal);
  vbits differences = v_bits(v_load(a + last)) ^ v_bits(v_load(b + last));
  for (size_t i = 0; i < last; i += sizeof(vreal))
    differences |= v_bits(v_load(a + i)) ^ v_bits(v_load(b + i));
  return !has_any_bit(differences);
}

/* Models often expand a row of padding to every query, so strides alone would not tell. */
bool is_same_for_queries(const key_head *h, const es_heads *operand, const char *start,
                         size_t first, size_t end) {
  const es_attention *a = h->run;
  if (!start || (!operand->token_stride && (a->sharing == 1 || !operand->head_stride))) return true;
  const size_t size = es_type_size(operand->type), bytes = a->keys * size;
  if (operand->item_stride != (ptrdiff_t)size) return false;
  const char *row = query_in(h, operand, start, first);
  if (!are_same_bytes(row, query_in(h, operand, start, end - 1), bytes)) return false;
  if (operand->token_stride == (ptrdiff_t)bytes && (a->sharing == 1 || !operand->head_stride))
    return are_same_bytes(row, row + bytes, (size_t)(query_in(h, operand, start, end - 1) - row));
  while (++first < end)
    if (!are_same_bytes(row, query_in(h, operand, start, first), bytes)) return false;
  return true;
}

/* At least a vector of them, and -inf up to the end of the last. */
INLINE void copy_addends(const real *from, size_t count, real *to) {
  v_store(to + (count - 1) / LANES * LANES, v_set(-INFINITY));
  EACH_VECTOR (j, count) {
    const size_t at = es_min(j, count - LANES);
    v_store(to + at, v_load(from + at));
  }
}

addend_rows read_addend_rows(const key_head *h, const tile *t, size_t first, size_t keys,
                             real *buffer) {
  if (!has_addends(h)) return (addend_rows){0};
  const size_t count = has_one_row_of_addends(h) ? 1 : t->vectors * LANES;
  const size_t pitch = h->mask ? 0 : pitch_in_place(h, &h->run->bias, h->bias);
  if (pitch && keys == BLOCK && t->count == t->vectors * LANES)
    return (addend_rows){(const real *)query_in(h, &h->run->bias, h->bias, t->first) + first, pitch,
                         count};
  for (size_t i = 0; i < count; i++) {
    real *row = buffer + i * BLOCK;
    const size_t query = t->first + es_min(i, t->count - 1);
    if (pitch && keys >= LANES)
      copy_addends((const real *)query_in(h, &h->run->bias, h->bias, query) + first, keys, row);
    else
      read_addends(h, query, first, keys, row);
  }
  return (addend_rows){buffer, BLOCK, count};
}

INLINE addends_kind classify(addend_rows rows, size_t keys) {
  const size_t whole = keys / LANES * LANES;
  const vmask is_past = v_less(v_set((real)(keys - whole) - 1), v_lane_numbers());
  vbits any_bits = v_bits(v_set(0)), excluded = any_bits;
  for (const real *row = rows.data; rows.count && row < rows.data + rows.count * rows.pitch;
       row += rows.pitch)
    EACH_VECTOR (i, keys) {
      const vreal addends = i < whole ? v_load(row + i) : v_clear(is_past, v_load(row + i));
      any_bits |= v_bits(addends);
      excluded = v_tally(excluded, v_equal(addends, v_set(-INFINITY)));
    }
  if (v_count(v_equal(v_from_bits(any_bits), v_set(0))) == LANES) return ALL_ZERO;
  const size_t total = (size_t)v_reduce_sum(v_from_counts(excluded));
  return total == rows.count * keys ? ALL_EXCLUDED : total ? SOME_EXCLUDED : NONE_EXCLUDED;
}

addends_kind spread_addends(addend_rows rows, size_t keys, bool only_added, real *lines) {
  const bool is_dense = only_added && rows.count && *rows.data && isfinite(*rows.data);
  const addends_kind kind = is_dense        ? NONE_EXCLUDED
                            : keys == BLOCK ? classify(rows, BLOCK)
                                            : classify(rows, keys);
  if (kind == ALL_ZERO || kind == ALL_EXCLUDED) return kind;
  if (rows.count == 1)
    for (size_t j = 0; j < keys; j++)
      EACH (u, TILE_VECTORS) v_store(line_of(lines, j, u), v_set(rows.data[j]));
  else
    transpose(rows.data, rows.pitch, rows.count, es_round_up(keys, 4), lines, TILE_LANES);
  return kind;
}
