# The operators: how they are compiled, and their tests.

# Nothing reads the floating-point flags, and saying so lets loops with conditions vectorise. No value changes.
$(BUILD)/obj/runtime/ops/%.o: GS_CFLAGS += -fno-trapping-math

CONFORMANCE := $(BUILD)/tests/conformance

$(CONFORMANCE)/run_cases: $(call objects,$(addprefix tests/conformance/,run_cases.c interpreter.c abuse.c sources.c)) \
    $(BUILD)/libgraphstep.a
	$(call link)

$(CONFORMANCE)/list_operators: $(call objects,tests/conformance/list_operators.c) $(BUILD)/libgraphstep.a
	$(call link)

.PHONY: test test-operators operators-doc
test: test-operators
test-operators: $(CONFORMANCE)/run_cases $(CONFORMANCE)/list_operators
	CONFORMANCE=$(CONFORMANCE) $(PYTHON) -m pytest -q tests/conformance

# Rewrites the table at the end of docs/reference/operators.md.
operators-doc: $(CONFORMANCE)/list_operators
	sed -i '/^| Operator |/,$$d' docs/reference/operators.md
	$< >> docs/reference/operators.md
