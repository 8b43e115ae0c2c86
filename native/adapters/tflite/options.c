/* The delegate's options, which arrive as text. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "delegate.h"

/* Each reader returns NULL, or else the values that it takes. */

static const char *read_mode(const char *text, es_mode *mode) {
  *mode = strcmp(text, "tflite") ? ES_MODE_ACCURATE : ES_MODE_TFLITE;
  return *mode == ES_MODE_TFLITE || !strcmp(text, "accurate") ? NULL : "accurate or tflite";
}

static const char *read_flag(const char *text, bool *flag) {
  *flag = !strcasecmp(text, "true") || !strcmp(text, "1");
  return *flag || !strcasecmp(text, "false") || !strcmp(text, "0") ? NULL : "true, false, 1 or 0";
}

static const char *read_threads(const char *text, int32_t *threads) {
  char *rest;
  long count = strtol(text, &rest, 10);
  if (*rest || count < 1 || count > ES_OPTIONS_MAX_THREADS) return "a whole number from 1 to 256";
  *threads = (int32_t)count;
  return NULL;
}

static const char *read_file_name(const char *text, char name[ES_NAME_BYTES]) {
  FILE *file = strlen(text) < ES_NAME_BYTES ? fopen(text, "a") : NULL;
  if (!file) return "a file that can be written, with a name under 1,024 bytes";
  fclose(file);
  strcpy(name, text);
  return NULL;
}

/* How much of the user's text a message quotes. Python drops one that ends inside a character. */
static int quoted_length(const char *text) {
  int length = (int)strnlen(text, 100);
  while (length && (text[length] & 0xc0) == 0x80) length--;
  return length;
}

bool es_options_set(es_options *options, const char *key, const char *value, char *message,
                    size_t message_size) {
  const char *wanted;
  if (!strcmp(key, "mode"))
    wanted = read_mode(value, &options->mode);
  else if (!strcmp(key, "threads"))
    wanted = read_threads(value, &options->threads);
  else if (!strcmp(key, "skip_float"))
    wanted = read_flag(value, &options->skip_float);
  else if (!strcmp(key, "verbose"))
    wanted = read_flag(value, &options->verbose);
  else if (!strcmp(key, "fuse"))
    wanted = read_flag(value, &options->fuse);
  else if (!strcmp(key, "all_nodes"))
    wanted = read_flag(value, &options->all_nodes);
  else if (!strcmp(key, "int8"))
    wanted = read_flag(value, &options->int8);
  else if (!strcmp(key, "log"))
    wanted = read_file_name(value, options->log);
  else if (!strcmp(key, "decisions"))
    wanted = read_file_name(value, options->decisions);
  else {
    snprintf(message, message_size,
             "edgesoftmax: unknown option '%.*s'; use mode, threads, skip_float or verbose, "
             "or int8, fuse, all_nodes, log or decisions",
             quoted_length(key), key);
    return false;
  }
  if (wanted)
    snprintf(message, message_size, "edgesoftmax: the option %s must be %s, not '%.*s'", key,
             wanted, quoted_length(value), value);
  return !wanted;
}

const char *es_options_clash(const es_options *options) {
  if (options->int8 && options->mode == ES_MODE_TFLITE)
    return "edgesoftmax: int8 changes the results that mode=tflite keeps; leave one of them out";
  if (options->int8 && options->skip_float)
    return "edgesoftmax: int8 takes the nodes that skip_float leaves; leave one of them out";
  return NULL;
}

int32_t es_thread_count(const tfl_context *context, const es_options *options) {
  const int count = options->threads ? options->threads : context->recommended_num_threads;
  return count < 1 ? 1 : count < ES_OPTIONS_MAX_THREADS ? count : ES_OPTIONS_MAX_THREADS;
}
