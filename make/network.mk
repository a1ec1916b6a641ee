# Apart from `make test`, as it waits for real timeouts. It needs root, for network namespaces.
.PHONY: test-network
test-network: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q -rs tests/network
