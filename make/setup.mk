# `make setup` installs what building and testing need on Debian 12, and then makes any other goals.
PACKAGES := build-essential ca-certificates libgrpc-dev grpc-proto libprotobuf-c-dev protobuf-c-compiler \
  protobuf-compiler libprotobuf-dev libwebsockets-dev libdnnl-dev libjansson-dev libzip-dev libxxhash-dev \
  libsqlite3-dev libcmocka-dev libonnx-testdata python3-venv chromium fonts-dejavu-core fonts-inter \
  python3-dev libc-ares-dev libre2-dev libabsl-dev libssl-dev zlib1g-dev git \
  libedit-dev clang libclang-rt-dev pkg-config man-db zsh \
  clang-format clang-tidy iproute2 time nginx-light openssl \
  $(if $(shell command -v npm),,nodejs npm)
MISSING := $(foreach package,$(PACKAGES),\
  $(if $(filter installed,$(shell dpkg-query -Wf '$${db:Status-Status}' $(package) 2>/dev/null)),,$(package)))
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
OTHER_GOALS := $(filter-out setup,$(MAKECMDGOALS))

.PHONY: setup $(OTHER_GOALS)
setup:
ifneq ($(strip $(MISSING)),)
	$(SUDO) apt-get update
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(strip $(MISSING))
endif
	$(if $(OTHER_GOALS),$(MAKE) $(OTHER_GOALS),@echo "Everything is installed.")

$(OTHER_GOALS): setup
	@:
