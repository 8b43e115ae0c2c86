#include "chunk.h"

#include "folds.h"

bool next_chunk(const task *t, void *spare, chunk *c) {
  const grouping *all = &t->grouping;
  const size_t member = c->member + c->grouping.members;
  if (member == all->members) return false;
  *c = (chunk){.task = t, .member = member, .grouping = *all, .spare = spare};
  if (!all->starts) {
    c->grouping.members = es_min(chunk_members(all->width), all->members - member);
    c->bounds[1] = (uint32_t)c->grouping.members;
    c->grouping.starts = c->bounds;
    if (all->slots) c->grouping.slots += member;
  }
  c->count = c->grouping.members * all->width;
  return true;
}

/* Where the chunk lies in a tensor of reals, if it is contiguous there; or else NULL. */
static real *chunk_within(const chunk *c, const void *tensor) {
  const task *t = c->task;
  const size_t inner = t->job->plan->descriptor.inner;
  if (t->order || t->grouping.width != inner) return NULL;
  return (real *)tensor + t->first + c->member * inner;
}

real *chunk_output(const chunk *c) {
  const es_job *job = c->task->job;
  return job->plan->output.type == REAL_TYPE ? chunk_within(c, job->output) : NULL;
}

/* The place of one member of a chunk with an `order`. */
static block row_of(const chunk *c, size_t i) {
  const task *t = c->task;
  return flat_block(t->first + t->order[c->member + i] * t->job->plan->descriptor.inner,
                    c->grouping.width);
}

/* `bytes` is from `unit` to twice that, and `unit` is a constant. */
INLINE void copy_ends(char *to, const char *from, size_t bytes, size_t unit) {
  memcpy(to, from, unit);
  memcpy(to + bytes - unit, from + bytes - unit, unit);
}

/* Rows are too short to pay for a call to memcpy. */
INLINE void copy_row(char *to, const char *from, size_t bytes) {
  if (bytes >= 32) {
    for (size_t at = 0; at + 32 < bytes; at += 32) memcpy(to + at, from + at, 32);
    memcpy(to + bytes - 32, from + bytes - 32, 32);
  } else if (bytes >= 16) {
    copy_ends(to, from, bytes, 16);
  } else if (bytes >= 8) {
    copy_ends(to, from, bytes, 8);
  } else if (bytes >= 4) {
    copy_ends(to, from, bytes, 4);
  } else if (bytes >= 2) {
    copy_ends(to, from, bytes, 2);
  } else {
    *to = *from;
  }
}

/* Copies the stored rows of a chunk with an `order` from `tensor` to `rows`, or back. */
INLINE void move_rows(const chunk *c, es_type type, char *tensor, char *rows, bool gathers) {
  const task *t = c->task;
  const size_t size = es_type_size(type), bytes = c->grouping.width * size;
  const size_t stride = t->job->plan->descriptor.inner * size, members = c->grouping.members;
  const uint32_t *order = t->order + c->member;
  tensor += t->first * size;
  for (size_t i = 0; i < members; i++, rows += bytes) {
    char *row = tensor + order[i] * stride;
    copy_row(gathers ? rows : row, gathers ? row : rows, bytes);
  }
}

static void *gather(const chunk *c, es_type type, const void *tensor, void *rows) {
  move_rows(c, type, (char *)tensor, rows, true);
  return rows;
}

/* The place in the tensor of a chunk without an `order`. */
static block block_of(const chunk *c) {
  const size_t inner = c->task->job->plan->descriptor.inner, width = c->grouping.width;
  const size_t first = c->task->first + c->member * inner;
  return width == inner ? flat_block(first, c->count)
                        : (block){first, width, c->grouping.members, inner, width};
}

/* The tensor's own reals, if the slack after them lies inside it and no thread is writing there. */
static const real *borrow(const chunk *c, const void *tensor) {
  const es_job *job = c->task->job;
  const es_descriptor *d = &job->plan->descriptor;
  const real *within = chunk_within(c, tensor);
  if (!within || (tensor == job->output && d->threads > 1)) return NULL;
  return block_of(c).first + c->count + SLACK <= job->outer * d->length * d->inner ? within : NULL;
}

static void decode_channels(const chunk *c, const es_tensor_info *info, real *buffer) {
  const void *input = c->task->job->input;
  if (!c->task->order)
    decode_block(info, input, block_of(c), buffer);
  else
    for (size_t i = 0; i < c->grouping.members; i++)
      decode_block(info, input, row_of(c, i), buffer + i * c->grouping.width);
}

static void read_channels(const chunk *c, const real *shifts, real *buffer) {
  real *other = c->spare;
  decode_channels(c, &c->task->split->head, buffer);
  if (shifts) {
    spread(&c->grouping, shifts, other);
    for (size_t i = 0; i < c->count; i++) buffer[i] -= other[i];
  }
  decode_channels(c, &c->task->split->tail, other);
  for (size_t i = 0; i < c->count; i++) buffer[i] += other[i];
}

const real *read_logits(const chunk *c, const real *shifts, real *buffer) {
  es_job job = *c->task->job;
  const es_type type = job.plan->input.type;
  const real *borrowed = is_staged(&job) ? borrow(c, job.input) : NULL;
  if (borrowed) return borrowed;
  if (job.plan->input.channels) {
    read_channels(c, shifts, buffer);
  } else if (!c->task->order) {
    stage_block(&job, block_of(c), buffer);
  } else if (is_staged(&job)) {
    gather(c, type, job.input, buffer);
  } else {
    job.input = gather(c, type, job.input, c->spare);
    stage_block(&job, flat_block(0, c->count), buffer);
  }
  return buffer;
}

const real *read_gradient(const chunk *c, real *buffer) {
  const es_job *job = c->task->job;
  const es_tensor_info *info = &job->plan->input;
  const real *borrowed = info->type == REAL_TYPE ? borrow(c, job->data[ES_GRADIENT]) : NULL;
  if (borrowed) return borrowed;
  if (!c->task->order)
    decode_block(info, job->data[ES_GRADIENT], block_of(c), buffer);
  else
    decode_block(info, gather(c, info->type, job->data[ES_GRADIENT], c->spare),
                 flat_block(0, c->count), buffer);
  return buffer;
}

void write_results(const chunk *c, const real *results, size_t done) {
  const es_job *job = c->task->job;
  const es_tensor_info *info = &job->plan->output;
  if (done) {
    memcpy((void *)(chunk_output(c) + done), results + done, (c->count - done) * sizeof(real));
  } else if (!c->task->order) {
    encode_block(info, job->output, block_of(c), results);
  } else if (info->channels) {
    for (size_t i = 0; i < c->grouping.members; i++)
      encode_block(info, job->output, row_of(c, i), results + i * c->grouping.width);
  } else {
    if (info->type != REAL_TYPE) encode_block(info, c->spare, flat_block(0, c->count), results);
    move_rows(c, info->type, job->output, info->type == REAL_TYPE ? (void *)results : c->spare,
              false);
  }
}
