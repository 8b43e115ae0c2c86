// Plans: an operation's constants and kernels, chosen once, and the way from a call to its
// launches.
#include <cstdio>
#include <memory>

#include "grouped.cuh"
#include "tensors.cuh"
#include "top_k.cuh"

namespace es {
namespace {

bool is_top_k(es_op op) { return op == ES_TOP_K || op == ES_LOG_TOP_K; }

// Neither 0 nor infinite, since it will multiply both 0 and -inf.
float as_rate(double rate) {
  return static_cast<float>(std::clamp<double>(rate, FLT_MIN, FLT_MAX));
}

double scale_of(const es_tensor_info &info) { return is_quantized(info.type) ? info.scale : 1; }

// As a uint8.
int zero_point_of(const es_tensor_info &info) {
  return is_quantized(info.type) ? info.zero_point - (info.type == ES_INT8 ? INT8_MIN : 0) : 0;
}

void set_constants(double beta, const es_tensor_info &input, const es_tensor_info &output,
                   Parameters *params) {
  constexpr double LOG2_E = 1.4426950408889634;
  const double span = is_quantized(output.type) ? UINT8_MAX : 1;
  const double unit = scale_of(output) * span; // the encoder takes it as 1
  const double gain = beta * scale_of(input);
  params->beta = static_cast<float>(beta);
  params->input_zero = Byte::BASE + zero_point_of(input);
  // Only integers have a gain that a float cannot hold. Multiplied first, their least step
  // overflows, as it would at the true gain.
  if (params->bias.type) {
    params->orientation = std::fabs(gain) > FLT_MAX ? 4 : 1;
    params->bias_gain =
        static_cast<float>(std::clamp<double>(gain / params->orientation, -FLT_MAX, FLT_MAX));
    params->gain = 1;
  } else {
    params->gain = gain == 0 ? 1 : std::fabs(gain);
    if (params->gain / unit > FLT_MAX) params->gain /= 2;
    params->orientation = static_cast<float>(gain / params->gain);
  }
  params->exp2_rate = as_rate(params->gain * LOG2_E);
  params->log_rate = as_rate(params->gain / unit);
  params->output_gain = as_rate(1 / unit);
  params->output_zero = static_cast<float>(zero_point_of(output) / span);
}

// False for what the kernels do not take.
bool read_descriptor(const es_descriptor &d, const es_operand *operands, size_t count,
                     Parameters *params) {
  const es_tensor_info *input = nullptr, *output = nullptr;
  for (const es_operand *operand = operands; operand < operands + count; ++operand) {
    Tensor *tensor = tensor_for(operand->role, params);
    if (!tensor) return false;
    tensor->type = operand->info->type;
    tensor->signs = tensor->type == ES_INT8 ? 0x80808080u : 0;
    if (operand->role == ES_INPUT) input = operand->info;
    if (operand->role == ES_OUTPUT) output = operand->info;
  }
  if (!input || !output || !d.length || !d.inner || d.k > MAX_K) return false;
  params->op = d.op;
  params->length = d.length;
  params->inner = d.inner;
  params->k = static_cast<int>(d.k);
  params->has_ignore_index = d.has_ignore_index;
  params->ignore_index = d.ignore_index;
  params->epsilon = d.groups ? static_cast<float>(d.groups->epsilon) : 0;
  set_constants(d.beta, *input, *output, params);
  return true;
}

cudaError_t choose_kernels(const es_descriptor &d, es_cuda_plan *plan) {
  static const char *const VARIANTS[] = {"subwarp", "warp", "block", "cluster", "split"};
  if (d.groups) {
    plan->width = 1;
    plan->group_count = d.groups->count;
    std::snprintf(plan->family, sizeof plan->family, "groups");
    return plan_grouped(*plan);
  }
  ES_TRY(is_top_k(d.op) ? plan_top_k(plan) : plan_dense(plan));
  std::snprintf(plan->family, sizeof plan->family, "%s_%s",
                VARIANTS[static_cast<int>(plan->params.layout.variant)],
                d.inner == 1 ? "rows" : "columns");
  return cudaSuccess;
}

// Gives `use` the run of a call, which has taken its part of `workspace`.
template <class Use>
cudaError_t with_run(const es_cuda_plan &plan, const es_cuda_call &call, const uintptr_t *addresses,
                     Workspace *workspace, Use use) {
  Parameters params = plan.params;
  if (!read_call(call, addresses, plan.width, &params) || !plan.kernel != !!call.groups)
    return cudaErrorInvalidValue;
  if (call.groups) return use(GroupedRun(plan, params, *call.groups, workspace));
  if (is_top_k(params.op)) return use(TopKRun(plan, params, workspace));
  return use(DenseRun(plan, params, workspace));
}

} // namespace
} // namespace es

using namespace es;

int es_cuda_create(int device, const es_descriptor *descriptor, const es_operand *operands,
                   size_t count, es_cuda_plan **plan) {
  std::unique_ptr<es_cuda_plan> made(new (std::nothrow) es_cuda_plan{});
  if (!made) return cudaErrorMemoryAllocation;
  made->device = device;
  if (!read_descriptor(*descriptor, operands, count, &made->params)) return cudaErrorInvalidValue;
  ES_TRY(on_device(device, [&] { return choose_kernels(*descriptor, made.get()); }));
  *plan = made.release();
  return cudaSuccess;
}

void es_cuda_destroy(es_cuda_plan *plan) { delete plan; }

const char *es_cuda_family(const es_cuda_plan *plan) { return plan->family; }

size_t es_cuda_workspace_size(const es_cuda_plan *plan, const es_cuda_call *call) {
  Workspace workspace = {0};
  with_run(*plan, *call, nullptr, &workspace, [](const auto &) { return cudaSuccess; });
  return workspace.size;
}

int es_cuda_run(const es_cuda_plan *plan, uintptr_t stream, const es_cuda_call *call,
                const uintptr_t *addresses, uintptr_t scratch) {
  Workspace workspace = {scratch};
  return with_run(*plan, *call, addresses, &workspace, [&](auto &&run) {
    if (workspace.size && !workspace.address) return cudaErrorInvalidValue;
    return on_device(plan->device, [&] { return run.queue(stream); });
  });
}
