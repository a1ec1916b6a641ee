# `make install` heeds PREFIX and DESTDIR. `make deb` writes build/graphstep_VERSION_ARCHITECTURE.deb.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/.*define GS_VERSION "\(.*\)"/\1/p' server/cmd/catalogue.h)
DEB_ROOT := $(BUILD)/deb/debian/graphstep
DEB_ARCHITECTURE = $(shell dpkg --print-architecture)
DEB = $(BUILD)/graphstep_$(VERSION)_$(DEB_ARCHITECTURE).deb

$(BUILD)/graphstep.1: $(BUILD)/graphstep
	$< manual > $@

# $(call install_under,FOLDER,PREFIX,ZSH_FOLDER)
define install_under
	install -D $(BUILD)/graphstep "$(1)$(2)/bin/graphstep"
	install -Dm644 -t "$(1)$(2)/lib" $(BUILD)/libgraphstep.a
	install -Dm644 -t "$(1)$(2)/include" runtime/api/graphstep.h
	sed 's|@PREFIX@|$(subst $() ,\\ ,$(2))|; s|@VERSION@|$(VERSION)|; s|@LIBS@|$(RUNTIME_LIBS)|' packaging/graphstep.pc \
	  | install -Dm644 /dev/stdin "$(1)$(2)/lib/pkgconfig/graphstep.pc"
	install -Dm644 -t "$(1)$(2)/share/man/man1" $(BUILD)/graphstep.1
	install -Dm644 packaging/graphstep.bash "$(1)$(2)/share/bash-completion/completions/graphstep"
	install -Dm644 packaging/graphstep.zsh "$(1)$(2)/share/zsh/$(3)/_graphstep"
	install -Dm644 -t "$(1)$(2)/share/graphstep/examples/gan" $(wildcard examples/gan/*.*)
	install -Dm644 -t "$(1)$(2)/share/graphstep/examples/c" $(wildcard examples/c/*.[ch])
	install -Dm644 -t "$(1)$(2)/share/graphstep/proto/graphstep/v1" $(wildcard proto/graphstep/v1/*.proto)
	install -Dm644 -t "$(1)$(2)/share/doc/graphstep" README.md CHANGELOG.md
	find docs -type f -exec install -Dm644 {} "$(1)$(2)/share/doc/graphstep/{}" \;
endef

.PHONY: install deb test test-package test-clone
install deb test-package: $(BUILD)/graphstep $(BUILD)/libgraphstep.a $(BUILD)/graphstep.1

install:
	$(call install_under,$(DESTDIR),$(PREFIX),site-functions)

# dpkg-shlibdeps wants to be run beside a debian/control, though it needs nothing from it.
deb:
	rm -rf $(BUILD)/deb
	$(call install_under,$(DEB_ROOT),/usr,vendor-completions)
	strip $(DEB_ROOT)/usr/bin/graphstep
	strip --strip-debug $(DEB_ROOT)/usr/lib/libgraphstep.a
	gzip -9n $(DEB_ROOT)/usr/share/man/man1/graphstep.1
	install -d $(DEB_ROOT)/DEBIAN
	touch $(BUILD)/deb/debian/control
	depends=$$(cd $(BUILD)/deb && dpkg-shlibdeps -O debian/graphstep/usr/bin/graphstep) && \
	  sed "s|@VERSION@|$(VERSION)|; s|@ARCHITECTURE@|$(DEB_ARCHITECTURE)|; s|@SIZE@|$$(du -sk $(DEB_ROOT) | cut -f1)|" \
	    packaging/control | sed "s/@DEPENDS@/$${depends#*=}/" > $(DEB_ROOT)/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB_ROOT) $(DEB)

# A sanitized library cannot be linked as users would link it.
test: $(if $(SAN),,test-package)
test-package: | $(PYTHON_READY)
	BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/package -k 'not clone'

# It builds all that is committed from nothing, so it stays out of `make test`.
test-clone: | $(PYTHON_READY)
	$(PYTHON) -m pytest -q tests/package -k clone
