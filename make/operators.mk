# The operators: how they are compiled, and their tests.

# Nothing reads the floating-point flags, and saying so lets loops with conditions vectorise. No value changes.
$(BUILD)/obj/runtime/ops/%.o: GS_CFLAGS += -fno-trapping-math
