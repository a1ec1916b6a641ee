# Real models. They are downloaded and exported, so they stay out of `make test`.
MODELS ?= build/models
MODELS_VENV := build/venv-models
MODELS_PYTHON ?= $(MODELS_VENV)/bin/python
MODELS_READY := $(if $(filter $(MODELS_VENV)/%,$(MODELS_PYTHON)),$(MODELS_VENV)/.installed)
WITH_MODELS := GRAPHSTEP=$(BUILD)/graphstep MODELS=$(MODELS) PYTHONPATH=tests/models $(MODELS_PYTHON)

$(MODELS_VENV)/.installed: tests/models/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

$(MODELS)/%.onnx: | $(MODELS_READY)
	$(MODELS_PYTHON) tests/models/export.py $(MODELS) $*

.PHONY: test-models bench bench-models
test-models: $(BUILD)/graphstep | $(MODELS_READY)
	$(MODELS_PYTHON) tests/models/export.py $(MODELS)
	$(WITH_MODELS) -m pytest -q tests/models

$(BUILD)/tests/bench/stepper: $(call objects,tests/bench/stepper.c) $(BUILD)/libgraphstep.a
	$(call link)

.PHONY: bench-precision
bench: bench-precision
bench-precision: $(BUILD)/graphstep $(addprefix $(MODELS)/,kokoro.onnx flan_t5_encoder.onnx minilm.onnx) | $(MODELS_READY)
	$(WITH_MODELS) tests/bench/precision.py

bench: bench-models
bench-models: $(BUILD)/tests/bench/stepper $(BUILD)/graphstep $(MODELS)/minilm.onnx | $(MODELS_READY)
	$(WITH_MODELS) tests/bench/models.py $<
