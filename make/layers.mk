# The order of layers, and a test that its check can fail.
.PHONY: lint lint-layers
lint: lint-layers
lint-layers: | $(PYTHON_READY)
	$(PYTHON) tests/lint/layers.py
	$(PYTHON) -m pytest -q tests/lint
