# The library and its adapters under clang's sanitizers, and the fuzzers.
# On Debian they need clang-19 and libclang-rt-19-dev.
CLANG ?= clang-19
FUZZ_RUNS ?= 20000
FUZZ_ATTENTION_RUNS ?= 3000
FUZZ_SEED ?= 1

ASAN := -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN := -fsanitize=thread
# Answers the build's platform checks with no, which leaves the scalar kernels.
SCALAR_ONLY := -DEDGESOFTMAX_X86_64=0 -DEDGESOFTMAX_AARCH64=0
# Kernels that this CPU cannot run would take a third of the build's time.
RUNNABLE_ONLY = -DEDGESOFTMAX_AVX512=$(if $(shell grep -m1 -w avx512vl /proc/cpuinfo),ON,OFF)
# The engines throw C++ exceptions, which the runtime can pass on only if it finds their library as it starts.
ASAN_PRELOAD = $(shell $(CLANG) -print-file-name=libclang_rt.asan-$(shell uname -m).so) libstdc++.so.6
ASAN_PYTEST = PYTHONPATH=build/asan LD_PRELOAD="$(ASAN_PRELOAD)" ASAN_OPTIONS=detect_leaks=0 \
  $(PYTHON) -m pytest -q -n auto --capture=sys --no-reference

# $(call build_variant,NAME,CMAKE OPTIONS) builds into build/NAME, which PYTHONPATH can then name.
build_variant = export PATH="$(abspath $(VENV))/bin:$$PATH"; \
  cmake -S . -B build/$1 -G Ninja --log-level=WARNING -DEDGESOFTMAX_PYTHON=ON -DPython_EXECUTABLE=$(PYTHON) $2 && \
  ninja -C build/$1 --quiet edgesoftmax edgesoftmax_static edgesoftmax_arrays cpu_ffi
checked = -DCMAKE_C_COMPILER=$(CLANG) -DCMAKE_BUILD_TYPE=Checked -DCMAKE_C_FLAGS="-O1 -gline-tables-only $1"

# $(call link_program,PROGRAM,VARIANT,FLAGS) builds tests/native/PROGRAM.c against that variant.
link_program = $(CLANG) -std=gnu11 -O1 -g -Wall -Wextra -Werror -I. -Inative/include $3 \
  tests/native/$1.c build/$2/native/libedgesoftmax.a -lm -pthread -o build/$2/$1

.PHONY: asan-library test-asan test-asan-core test-asan-adapters test-tsan fuzz fuzz-full

# One build serves the tests and the fuzzer: the coverage counters cost little.
ASAN_WITH_COVERAGE := $(ASAN) -fsanitize-coverage=inline-8bit-counters,pc-table
asan-library: $(VENV)/tools
	$(call build_variant,asan,$(call checked,$(ASAN_WITH_COVERAGE)) $(RUNNABLE_ONLY)) && \
	  ninja -C build/asan --quiet edgesoftmax_delegate edgesoftmax_onnxruntime

FAILING_CALLS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=pthread_create
test-asan: test-asan-core test-asan-adapters ## Run the case table and the adapters under AddressSanitizer and UBSan

test-asan-core: asan-library
	$(call link_program,failing_allocations,asan,$(ASAN) $(FAILING_CALLS))
	build/asan/failing_allocations
	$(ASAN_PYTEST) tests/dense/test_table.py tests/dense/test_bias.py tests/dense/test_cross_entropy.py \
	  tests/attention/test_table.py tests/attention/test_interface.py tests/native/test_attention.py \
	  tests/native/test_statuses.py tests/native/test_operands.py tests/interface/test_direct_call.py \
	  tests/dense/test_top_k.py tests/layers/test_linear_kernels.py tests/layers/test_joined_layers.py tests/layers/test_norms.py \
	  tests/attention/test_int8.py tests/attention/test_padding.py tests/sampling -k "not hugging" $(PYTEST_ARGS)

# What is left out spends its time in Python, in PyTorch, in new processes, or in kernels that the fuzzer covers.
test-asan-adapters: asan-library
	$(call link_program,cmsis_calls,asan,$(ASAN) -Inative native/adapters/cmsis/softmax.c)
	build/asan/cmsis_calls
	$(ASAN_PYTEST) -p tests.support.exact_buffers tests/tflite tests/onnxruntime \
	  --ignore=tests/onnxruntime/test_exports.py --ignore=tests/tflite/test_processes.py \
	  --ignore=tests/tflite/test_bit_exact.py -k "not rewritten_or_refused and not work_on_branches" $(PYTEST_ARGS)

test-tsan: $(VENV)/tools ## Run the pool and shared plans under ThreadSanitizer
	$(call build_variant,tsan,$(call checked,$(TSAN)) $(SCALAR_ONLY))
	$(call link_program,shared_plans,tsan,$(TSAN))
	TSAN_OPTIONS=halt_on_error=1 build/tsan/shared_plans

# $(call run_fuzzer,PROGRAM,RUNS). The search does not use comparisons, and tracing them is slow.
run_fuzzer = $(call link_program,$1,asan,$(ASAN) -fsanitize=fuzzer -fno-sanitize-coverage=trace-cmp) && \
  build/asan/$1 -seed=$(FUZZ_SEED) -runs=$2 -max_len=400 -len_control=0 -use_cmp=0 -verbosity=0 -print_funcs=0 \
  -print_final_stats=1 -artifact_prefix=build/asan/

fuzz: asan-library ## Fuzz the C interface for FUZZ_RUNS inputs, and attention for FUZZ_ATTENTION_RUNS, from FUZZ_SEED
	$(call run_fuzzer,fuzz_interface,$(FUZZ_RUNS))
	$(call run_fuzzer,fuzz_attention,$(FUZZ_ATTENTION_RUNS))

fuzz-full: ## Fuzz them for a million inputs and for 200,000
	$(MAKE) fuzz FUZZ_RUNS=1000000 FUZZ_ATTENTION_RUNS=200000
