# `make wheel` writes $(WHEEL). It is compiled against glibc 2.28, with a compiler and libraries from conda-forge.
WHEEL_BUILD := build/wheel
WHEEL_TOOLS := $(abspath $(WHEEL_BUILD)/tools)
WHEEL_LIBRARIES := $(abspath $(WHEEL_BUILD)/libraries)
WHEEL := build/graphstep-$(VERSION)-cp310-abi3-manylinux_2_28_x86_64.whl
MICROMAMBA ?= micromamba

# The libraries' own files, such as OpenSSL's settings, would else be looked for in the build's folder.
$(WHEEL_LIBRARIES)/.installed: RELOCATION := --relocate-prefix /usr
$(WHEEL_TOOLS)/.installed $(WHEEL_LIBRARIES)/.installed: $(abspath $(WHEEL_BUILD))/%/.installed: packaging/wheel/%.yml
	@command -v $(MICROMAMBA) > /dev/null || { echo "make wheel needs micromamba, or its path in MICROMAMBA"; exit 1; }
	rm -rf $(@D) $(WHEEL_BUILD)/obj $(WHEEL_BUILD)/gen
	CONDA_OVERRIDE_GLIBC=2.28 $(MICROMAMBA) create --quiet --yes --override-channels --channel conda-forge \
	  --file $< --prefix $(@D) $(RELOCATION)
	@touch $@

# They share a cache of packages.
$(WHEEL_LIBRARIES)/.installed: | $(WHEEL_TOOLS)/.installed

.PHONY: wheel test-wheel bench bench-wheel
wheel: $(WHEEL_TOOLS)/.installed $(WHEEL_LIBRARIES)/.installed $(WEB_FILES) | $(PYTHON_READY)
	$(MAKE) BUILD=$(WHEEL_BUILD) CC=$(WHEEL_TOOLS)/bin/x86_64-conda-linux-gnu-gcc \
	  CFLAGS='-O2 -isystem $(WHEEL_LIBRARIES)/include' \
	  LDFLAGS='-s -L$(WHEEL_LIBRARIES)/lib -Wl,-rpath,$(WHEEL_LIBRARIES)/lib' \
	  PYTHON_INCLUDE=$(WHEEL_TOOLS)/include/python3.10 NATIVE_GRPC_LIBS='-lgrpc -lgpr' \
	  $(WHEEL_BUILD)/graphstep.1 python
	$(PYTHON) packaging/wheel/pack.py $(WHEEL_BUILD) $(WHEEL)

test-wheel: wheel | $(TORCH_READY)
	WHEEL=$(abspath $(WHEEL)) TORCH_PYTHON=$(TORCH_PYTHON) OLDEST_PYTHON=$(WHEEL_TOOLS)/bin/python \
	  $(PYTHON) -m pytest -q tests/wheel

bench: bench-wheel
bench-wheel: wheel python $(BUILD)/graphstep $(MODELS)/minilm.onnx | $(MODELS_READY)
	$(WITH_MODELS) tests/bench/packaged.py $(WHEEL)
