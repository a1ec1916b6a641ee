# `make` builds build/graphstep. `make SAN=address,undefined` or `SAN=thread` builds in a folder of its own.
comma := ,
BUILD ?= build$(if $(SAN),/$(subst $(comma),-,$(SAN)))
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-builtin-rules --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))
.DELETE_ON_ERROR:
.SECONDARY:

ifneq ($(filter setup,$(MAKECMDGOALS)),)
include make/setup.mk
else

.PHONY: all demo clean
all: $(BUILD)/graphstep $(BUILD)/libgraphstep.a

PYTHON ?= build/venv/bin/python
PYTHON_READY := $(if $(filter build/venv/%,$(PYTHON)),build/venv/.installed)

include make/c.mk
include $(filter-out make/setup.mk make/c.mk make/check.mk,$(sort $(wildcard make/*.mk))) make/check.mk

demo: $(BUILD)/graphstep
	$< demo

clean:
	rm -rf build client-web/src/gen

endif
