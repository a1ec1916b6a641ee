# MindSpore: a simulated job and dumps that the tests write; and, outside `make test`, a dump by the real one.
MINDSPORE_VENV := build/venv-mindspore
MINDSPORE_PYTHON ?= $(MINDSPORE_VENV)/bin/python

$(MINDSPORE_VENV)/.installed: tests/mindspore/real/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet -r $<
	@touch $@

.PHONY: test test-mindspore test-real-mindspore
test: test-mindspore
test-mindspore: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/mindspore --ignore tests/mindspore/real

test-real-mindspore: $(BUILD)/graphstep | $(PYTHON_READY) \
    $(if $(filter $(MINDSPORE_VENV)/%,$(MINDSPORE_PYTHON)),$(MINDSPORE_VENV)/.installed)
	GRAPHSTEP=$< MINDSPORE_PYTHON=$(MINDSPORE_PYTHON) $(PYTHON) -m pytest -q tests/mindspore/real
