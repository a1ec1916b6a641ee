# Tests, linters and benchmarks. The other fragments add theirs to `test`, `lint` and `bench`.
.PHONY: test test-unit test-runtime test-threads lint lint-format lint-python bench bench-runtime

build/venv/.installed: tests/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

test-runtime test-operators test-e2e test-web test-web-unit build/web-tests/models/.written lint-python \
  bench-runtime bench-server bench-web: | $(PYTHON_READY)

# ---- Tests

UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(shell find tests -name '*_test.c'))
C_HOSTS := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/c/*.c) $(wildcard tests/runtime/api/*.c))

$(BUILD)/libsupport.a: $(call objects,$(wildcard tests/support/*.c))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/runtime/%_test: $(BUILD)/obj/tests/runtime/%_test.o $(BUILD)/libsupport.a $(BUILD)/libgraphstep.a
	$(call link,-lcmocka)

$(BUILD)/tests/server/%_test: $(BUILD)/obj/tests/server/%_test.o $(BUILD)/libsupport.a $(BUILD)/libserver.a \
    $(BUILD)/libgraphstep.a
	$(call link,-lcmocka $(SERVER_LIBS))

# They see the public header alone.
$(BUILD)/obj/examples/%.o $(BUILD)/obj/tests/runtime/api/%.o: INCLUDES := -Iruntime/api
$(C_HOSTS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libgraphstep.a
	$(call link)

test: test-unit test-runtime
test-unit: $(UNIT_TESTS)
	@for test in $^; do echo "$$test"; $$test || exit 1; done

test-runtime: $(BUILD)/graphstep $(C_HOSTS) | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/runtime

# For `make SAN=thread test-threads`. gRPC and oneDNN are not instrumented, and would be reported falsely.
export TSAN_OPTIONS ?= ignore_noninstrumented_modules=1 halt_on_error=1 atexit_sleep_ms=0
test-threads: test-unit $(BUILD)/graphstep $(C_HOSTS) | $(PYTHON_READY)
	GRAPHSTEP=$(BUILD)/graphstep $(PYTHON) -m pytest -q tests/runtime/exec/test_scheduler.py tests/runtime/api

# ---- Linters

C_FILES := $(shell find runtime server tests examples -name '*.[ch]' -o -name '*.inc' -o -name '*.cc')
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

lint: lint-format lint-python $(TIDY_STAMPS)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-python:
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

# The analyzer's own bound on each function's paths is 225000, which takes four times as long.
TIDY_NODES ?= 20000
$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h %.inc,$(C_FILES)) | $(GENERATED) $(SERVER_GENERATED)
	@echo "tidy $<"
	@clang-tidy --quiet $< -- $(GS_CFLAGS) -Iruntime/api -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) \
	  2>&1 | sed '/warnings\? generated/d' | (! grep .)
	@mkdir -p $(@D) && touch $@

# ---- Benchmarks, which need the machine to themselves

ifneq ($(filter bench%,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

$(BUILD)/tests/bench/map: tests/bench/map.cc $(BUILD)/libgraphstep.a
	@mkdir -p $(@D)
	$(CXX) $(CFLAGS) -Wall -Wextra -Werror -Iruntime -o $@ $^

$(BUILD)/obj/tests/bench/summary.o: TUNING := -O3
$(BUILD)/tests/bench/summary.so: $(call objects,tests/bench/summary.c) $(BUILD)/libgraphstep.a
	$(call link,-shared)

bench: bench-runtime
bench-runtime: $(BUILD)/graphstep $(BUILD)/tests/bench/stepper $(BUILD)/tests/bench/map $(BUILD)/tests/bench/summary.so
	@$(BUILD)/tests/bench/map
	@$(PYTHON) tests/bench/summary.py $(BUILD)/tests/bench/summary.so
	@GRAPHSTEP=$(BUILD)/graphstep PYTHONPATH=tests $(PYTHON) tests/bench/scheduler.py $(BUILD)/tests/bench/stepper
	@GRAPHSTEP=$(BUILD)/graphstep PYTHONPATH=tests $(PYTHON) tests/bench/past.py
