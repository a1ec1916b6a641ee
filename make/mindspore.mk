# MindSpore: a simulated job and dumps that the tests write; and, outside `make test`, the real thing. A current
# release writes a dump, and release 2.0, which needs an older Python, runs as a job.
MINDSPORE_VENV := build/venv-mindspore
MINDSPORE_JOB_VENV := build/venv-mindspore-job
MINDSPORE_PYTHON ?= $(MINDSPORE_VENV)/bin/python
MINDSPORE_JOB_PYTHON ?= $(MINDSPORE_JOB_VENV)/bin/python
PYTHON_3_9 ?= python3.9

$(MINDSPORE_VENV)/.installed: tests/mindspore/real/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

$(MINDSPORE_JOB_VENV)/.installed: tests/mindspore/real/requirements-job.txt
	$(PYTHON_3_9) -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

build/tests/pretend_gpu.so: tests/mindspore/real/pretend_gpu.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O1 -Wall -Wextra -Werror -shared -fPIC $< -o $@ -ldl

.PHONY: test test-mindspore test-real-mindspore
test: test-mindspore
test-mindspore: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/mindspore --ignore tests/mindspore/real

test-real-mindspore: $(BUILD)/graphstep build/tests/pretend_gpu.so | $(PYTHON_READY) \
    $(if $(filter $(MINDSPORE_VENV)/%,$(MINDSPORE_PYTHON)),$(MINDSPORE_VENV)/.installed) \
    $(if $(filter $(MINDSPORE_JOB_VENV)/%,$(MINDSPORE_JOB_PYTHON)),$(MINDSPORE_JOB_VENV)/.installed)
	GRAPHSTEP=$< PRETEND_GPU=$(word 2,$^) MINDSPORE_PYTHON=$(MINDSPORE_PYTHON) \
	  MINDSPORE_JOB_PYTHON=$(MINDSPORE_JOB_PYTHON) $(PYTHON) -m pytest -q tests/mindspore/real
