# The manual's commands, output and links. It links a host as users would, which a sanitized library cannot be.
.PHONY: test test-docs
test: $(if $(SAN),,test-docs)
test-docs: $(BUILD)/graphstep $(BUILD)/libgraphstep.a | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/docs
