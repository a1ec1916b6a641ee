# The server under load.
.PHONY: bench bench-load

LOAD_HELPERS := $(BUILD)/tests/bench/crowd $(BUILD)/tests/bench/pacer
$(LOAD_HELPERS): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/libgraphstep.a
	$(call link)

bench: bench-load
bench-load: $(BUILD)/graphstep $(LOAD_HELPERS) | $(PYTHON_READY)
	GRAPHSTEP=$< PYTHONPATH=tests:tests/e2e $(PYTHON) tests/bench/load.py $(LOAD_HELPERS)
