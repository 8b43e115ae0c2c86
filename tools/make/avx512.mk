# Runs the AVX-512 and VNNI kernels on a CPU that has only AVX2. On Debian this needs clang-19 and libsimde-dev.
EMULATED_AVX512 := -DCMAKE_PROJECT_INCLUDE="$(abspath tests/native/simde/emulate_avx512.cmake)"
# With the flags of any other build by clang, ccache has the scalar and AVX2 kernels already.
AS_RELEASED = -DCMAKE_C_COMPILER=$(CLANG) -DEDGESOFTMAX_WERROR=ON
IN_BYTES := tests/layers/test_linear_kernels.py tests/attention/test_int8.py

.PHONY: test-avx512
test-avx512: $(VENV)/tools ## Run the case table on the AVX-512 kernels through SIMDe
	$(call build_variant,avx512,$(AS_RELEASED) $(EMULATED_AVX512))
	PYTHONPATH=build/avx512 EDGESOFTMAX_ISA=avx512 $(PYTHON) -m pytest -q -n auto --no-reference -k "not hugging" \
	  tests/dense/test_table.py tests/dense/test_same_bits.py tests/native/test_guard_pages.py \
	  tests/dense/test_bias.py tests/dense/test_cross_entropy.py tests/attention/test_table.py \
	  tests/grouped/test_contract.py tests/gradients/test_definition.py \
	  tests/native/test_chain_rules.py tests/dense/test_top_k.py tests/sampling/test_draws.py $(IN_BYTES) \
	  tests/layers/test_norms.py $(PYTEST_ARGS)
	PYTHONPATH=build/avx512 EMULATED_VNNI=1 $(PYTHON) -m pytest -q -n auto -k "cpu-avx" $(IN_BYTES) $(PYTEST_ARGS)
