/* Runs an accelerated text encoder through ONNX Runtime's C interface, on one text's token ids.
 * It prints the mean of the tokens' outputs, which is the text's embedding.
 *
 *   cc embed.c -lonnxruntime -o embed
 *   ./embed ./libedgesoftmax_onnxruntime.so fast.onnx 101 7592 2088 102 */
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TOKENS = 512, MAX_INPUTS = 3 };
static int64_t ids[MAX_TOKENS], ones[MAX_TOKENS], zeros[MAX_TOKENS];
static const OrtApi *ort;

static _Noreturn void fail(const char *problem, const char *detail) {
  fprintf(stderr, "embed: %s: %s\n", problem, detail);
  exit(1);
}

static void check(OrtStatus *status) {
  if (status) fail("ONNX Runtime failed", ort->GetErrorMessage(status));
}

static OrtSession *open_model(OrtEnv *environment, const char *library, const char *model) {
  OrtSessionOptions *options;
  OrtSession *session;
  check(ort->CreateSessionOptions(&options));
  /* This is the one call that an accelerated model adds. */
  check(ort->RegisterCustomOpsLibrary_V2(options, library));
  check(ort->CreateSession(environment, model, options, &session));
  ort->ReleaseSessionOptions(options);
  return session;
}

static OrtValue *make_input(const char *name, int tokens) {
  int64_t shape[] = {1, tokens};
  int64_t *values = !strcmp(name, "input_ids")        ? ids
                    : !strcmp(name, "attention_mask") ? ones
                    : !strcmp(name, "token_type_ids") ? zeros
                                                      : NULL;
  if (!values) fail("the model is no text encoder, since it has this input", name);

  OrtMemoryInfo *memory;
  OrtValue *input;
  check(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
  check(ort->CreateTensorWithDataAsOrtValue(memory, values, tokens * sizeof *values, shape, 2,
                                            ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64, &input));
  ort->ReleaseMemoryInfo(memory);
  return input;
}

/* Returns the model's first output. */
static OrtValue *run(OrtSession *session, int tokens) {
  OrtAllocator *allocator;
  char *input_names[MAX_INPUTS], *output_name;
  OrtValue *inputs[MAX_INPUTS], *output = NULL;
  size_t count;
  check(ort->GetAllocatorWithDefaultOptions(&allocator));
  check(ort->SessionGetInputCount(session, &count));
  if (count > MAX_INPUTS) fail("the model is no text encoder", "it has more than three inputs");
  for (size_t i = 0; i < count; i++) {
    check(ort->SessionGetInputName(session, i, allocator, &input_names[i]));
    inputs[i] = make_input(input_names[i], tokens);
  }
  check(ort->SessionGetOutputName(session, 0, allocator, &output_name));

  check(ort->Run(session, NULL, (const char *const *)input_names, (const OrtValue *const *)inputs,
                 count, (const char *const *)&output_name, 1, &output));

  for (size_t i = 0; i < count; i++) {
    ort->ReleaseValue(inputs[i]);
    allocator->Free(allocator, input_names[i]);
  }
  allocator->Free(allocator, output_name);
  return output;
}

static void print_mean(OrtValue *output, int tokens) {
  OrtTensorTypeAndShapeInfo *info;
  ONNXTensorElementDataType type;
  size_t rank;
  int64_t shape[3];
  check(ort->GetTensorTypeAndShape(output, &info));
  check(ort->GetTensorElementType(info, &type));
  check(ort->GetDimensionsCount(info, &rank));
  check(ort->GetDimensions(info, shape, 3));
  ort->ReleaseTensorTypeAndShapeInfo(info);
  if (type != ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT || rank != 3 || shape[0] != 1 ||
      shape[1] != tokens)
    fail("the model is no text encoder", "its first output is not float32 of 1 x tokens x width");

  void *values;
  check(ort->GetTensorMutableData(output, &values));
  for (int64_t channel = 0; channel < shape[2]; channel++) {
    double sum = 0;
    for (int token = 0; token < tokens; token++)
      sum += ((float *)values)[token * shape[2] + channel];
    printf("%g\n", sum / tokens);
  }
}

int main(int count, char **words) {
  int tokens = count - 3;
  if (tokens < 1 || tokens > MAX_TOKENS)
    fail("give 1 to 512 token ids", "embed ./libedgesoftmax_onnxruntime.so fast.onnx ID...");
  for (int i = 0; i < tokens; i++) {
    char *word = words[3 + i], *end;
    ids[i] = strtoll(word, &end, 10);
    ones[i] = 1;
    if (end == word || *end || ids[i] < 0) fail("this is no token id", word);
  }

  ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
  if (!ort) fail("ONNX Runtime is older than its header", OrtGetApiBase()->GetVersionString());
  OrtEnv *environment;
  check(ort->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "embed", &environment));
  OrtSession *session = open_model(environment, words[1], words[2]);
  OrtValue *output = run(session, tokens);
  print_mean(output, tokens);

  ort->ReleaseValue(output);
  ort->ReleaseSession(session);
  ort->ReleaseEnv(environment);
  return 0;
}
