# `make` builds build/graphstep. `make SAN=address,undefined` or `SAN=thread` builds in a folder of its own.
comma := ,
BUILD ?= build$(if $(SAN),/$(subst $(comma),-,$(SAN)))
CFLAGS ?= -O2 -g
MAKEFLAGS += --no-builtin-rules -j$(shell nproc)
.DELETE_ON_ERROR:
.SECONDARY:

.PHONY: all clean
all: $(BUILD)/graphstep $(BUILD)/libgraphstep.a

include make/setup.mk make/c.mk
include $(filter-out make/setup.mk make/c.mk,$(sort $(wildcard make/*.mk)))

clean:
	rm -rf build client-web/src/gen
