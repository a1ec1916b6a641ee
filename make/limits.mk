.PHONY: bench bench-scale
bench: bench-scale
bench-scale: $(BUILD)/graphstep | $(PYTHON_READY)
	@GRAPHSTEP=$< PYTHONPATH=tests $(PYTHON) tests/bench/scale.py
