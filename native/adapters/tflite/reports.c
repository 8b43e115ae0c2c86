/* What the delegate tells of itself: a log for people, and its decisions for programs. */
#include <stdarg.h>
#include <stdio.h>

#include "delegate.h"

void es_log(const es_options *options, const char *format, ...) {
  if (!options->verbose && !*options->log) return;
  char line[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line, sizeof line, format, arguments);
  va_end(arguments);
  if (options->verbose) fprintf(stderr, "edgesoftmax: %s\n", line);
  FILE *file = *options->log ? fopen(options->log, "a") : NULL;
  if (!file) return;
  fprintf(file, "edgesoftmax: %s\n", line);
  fclose(file);
}

/* The reasons are our own sentences, in ASCII. */
static void write_reason(FILE *file, const char *key, const char *reason) {
  fprintf(file, ", \"%s\": \"", key);
  for (; reason && *reason; reason++)
    fprintf(file, *reason == '"' || *reason == '\\' ? "\\%c" : "%c", *reason);
  fputc('"', file);
}

void es_report(const es_options *options, const es_decision *d) {
  char list[ES_MAX_MEMBERS * sizeof ", 2147483647"] = "";
  for (size_t i = 0, used = 0; d->fused && i < d->fused->count; i++)
    used += (size_t)snprintf(list + used, sizeof list - used, i ? ", %d" : "%d",
                             d->fused->list[i]->index);

  if (d->fused) ES_LOG_NODE(options, d->node, "fused: nodes %s", list);
  if (d->not_fused) ES_LOG_NODE(options, d->node, "not fused: %s", d->not_fused);
  ES_LOG_NODE(options, d->node, "%s%s", d->declined ? "declined: " : "taken",
              d->declined ? d->declined : "");

  FILE *file = *options->decisions ? fopen(options->decisions, "a") : NULL;
  if (!file) return;
  fprintf(file, "{\"subgraph\": %d, \"node\": %d, \"operator\": \"%s\", \"fused\": [%s]",
          d->subgraph, d->node->index, d->node->name, list);
  write_reason(file, "not_fused", d->not_fused);
  write_reason(file, "declined", d->declined);
  fputs("}\n", file);
  fclose(file);
}
