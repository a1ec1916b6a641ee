# The Python package. `make python` lays it out in build/python, and pip calls that.
TORCH_VENV := build/venv-torch
TORCH_PYTHON ?= $(TORCH_VENV)/bin/python
TORCH_READY := $(if $(filter $(TORCH_VENV)/%,$(TORCH_PYTHON)),$(TORCH_VENV)/.installed)
PYTHON_INCLUDE ?= $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')
NATIVE_SOURCES := $(wildcard runtime/python/native/*.c)
PACKAGE := $(BUILD)/python/graphstep
PACKAGE_FILES := $(patsubst runtime/python/%,$(BUILD)/python/%,$(shell find runtime/python/graphstep -name '*.py' -o -name '*.pyi')) \
  $(PACKAGE)/_native.abi3.so

$(call objects,$(NATIVE_SOURCES)) $(NATIVE_SOURCES:%=$(BUILD)/tidy/%.ok): INCLUDES += -isystem $(PYTHON_INCLUDE)

# gRPC goes inside and is hidden: a shared one and grpcio's would bind to each other's singletons, and crash.
# Debian's Abseil cannot go into a shared object.
NATIVE_GRPC_LIBS ?= -Wl,-Bstatic,--start-group -lgrpc -lgpr -lupb -laddress_sorting -Wl,--end-group,-Bdynamic \
  $(filter -labsl_%,$(shell pkg-config --libs grpc)) -lre2 -lcares -lz -lssl -lcrypto -lstdc++

# oneDNN and OpenMP stay out: see native/backends.c.
$(PACKAGE)/_native.abi3.so: $(call objects,$(NATIVE_SOURCES)) $(BUILD)/libgraphstep.a runtime/python/native/exports.map
	@echo "ld $@" && mkdir -p $(@D)
	@$(CC) -shared -pthread $(SAN_FLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) \
	  -Wl,--version-script=$(filter %.map,$^),--exclude-libs,ALL,--as-needed \
	  $(NATIVE_GRPC_LIBS) -lprotobuf-c -ljansson -lzip -lm

$(PACKAGE)/%: runtime/python/graphstep/%
	@mkdir -p $(@D) && cp $< $@

OLDEST_VENV := build/venv-torch-oldest
$(TORCH_VENV)/.installed: tests/python/requirements.txt
$(OLDEST_VENV)/.installed: tests/python/requirements-oldest.txt
$(TORCH_VENV)/.installed $(OLDEST_VENV)/.installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

.PHONY: python version test test-python test-inference lint lint-package bench bench-python bench-inference
python: $(PACKAGE_FILES)
version:
	@echo $(VERSION)

PACKAGE_VARIABLES = GRAPHSTEP=$(BUILD)/graphstep PYTHONPATH=$(abspath $(BUILD)/python):tests
WITH_PACKAGE = $(PACKAGE_VARIABLES) $(TORCH_PYTHON)

test-python: python $(BUILD)/graphstep | $(TORCH_READY)
	$(WITH_PACKAGE) -m pytest -q -n auto --dist worksteal tests/python

# Those that touch PyTorch's private functions most, and start no processes.
OLDEST_TESTS := compiled devices errors faults health jobs mistakes replay spikes steps tensors
.PHONY: test-python-oldest
test-python-oldest: python $(BUILD)/graphstep | $(OLDEST_VENV)/.installed
	$(PACKAGE_VARIABLES) $(OLDEST_VENV)/bin/python -m pytest -q -n auto --dist worksteal \
	  $(OLDEST_TESTS:%=tests/python/test_%.py)

# A sanitized extension cannot be loaded by an ordinary Python.
test: $(if $(SAN),,test-inference)
test-inference: python $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$(BUILD)/graphstep PYTHONPATH=$(abspath $(BUILD)/python) $(PYTHON) -m pytest -q tests/inference

lint: lint-package
lint-package: | $(TORCH_READY)
	$(TORCH_PYTHON) -m mypy runtime/python/graphstep runtime/python/setup.py examples/pytorch/train.py

bench: bench-python
bench-python: python $(BUILD)/graphstep | $(TORCH_READY)
	$(WITH_PACKAGE) tests/bench/pytorch.py

bench: bench-inference
bench-inference: python $(MODELS)/minilm.onnx | $(PYTHON_READY)
	MODELS=$(MODELS) PYTHONPATH=$(abspath $(BUILD)/python):tests $(PYTHON) tests/bench/inference.py
