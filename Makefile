# make install [PREFIX=DIR]   build, and install into DIR
# make stage                  install into target/stage, where the tests look
# make test                   install what the tests lack, then run them all
# make models                 check the lock-free code with loom; `make test` does so too
# make soak                   simulate SEEDS jobs, then run checked traffic for SOAK_SECONDS
# make race                   time Weft beside other MPI libraries; ARGS=--help tells how
# make docs                   regenerate docs/parameters.md from the code
# make conformance            run outside suites; ARGS=--help tells how to choose among them
# make dist                   build target/dist/weft-VERSION-ARCH.tar.gz, which works anywhere
# PROFILE=dev builds quickly, with no optimisation.

PREFIX ?= /usr/local
PROFILE ?= release
CARGO ?= cargo
SEEDS ?= 100000
SOAK_SECONDS ?= 600
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
BUILT := $(TARGET)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
DIST := weft-$(VERSION)-$(shell uname -m)
ROOT = $(DESTDIR)$(PREFIX)

HAS_CLANG := $(or $(LIBCLANG_PATH),$(shell /sbin/ldconfig -p | grep -E 'libclang(-[0-9]+)?\.so'))
HAS_VERBS := $(and $(HAS_CLANG),$(shell pkg-config --exists libibverbs librdmacm 2>/dev/null && echo yes))

BUILD = $(CARGO) build --profile $(PROFILE) -p weft-cli -p weft-mpi $(if $(HAS_VERBS),-p weft-btl-openib)
# Where the C library's build script has written, which only cargo can tell.
GENERATED = $(shell $(BUILD) --quiet --message-format json | sed -n '/weft-mpi@/s/.*"out_dir":"\([^"]*\)".*/\1/p')

.PHONY: race conformance build install stage test models soak docs dist

build:
	$(BUILD)

install: build
	@install -D "$(BUILT)/weft" "$(ROOT)/bin/weft"
	@for name in mpirun mpiexec mpicc mpicxx; do ln -sf weft "$(ROOT)/bin/$$name"; done
	@install -D -C -m 644 "$(GENERATED)/mpi.h" "$(ROOT)/include/mpi.h"
	@install -D -m 644 "$(GENERATED)/mpi-functions.md" "$(ROOT)/share/doc/weft/mpi-functions.md"
	@install -D "$(BUILT)/libmpi_abi.so" "$(ROOT)/lib/libmpi_abi.so.1"
	@ln -sf libmpi_abi.so.1 "$(ROOT)/lib/libmpi_abi.so"
ifdef HAS_VERBS
	@install -D "$(BUILT)/libweft_btl_openib.so" "$(ROOT)/lib/weft/mca_btl_openib.so"
else
	@echo "Left out the openib transport: it needs libibverbs-dev, librdmacm-dev and libclang-dev."
endif
	@install -d "$(ROOT)/etc" "$(ROOT)/lib/pkgconfig" "$(ROOT)/share/bash-completion/completions"
	@for file in $(wildcard etc/*); do [ -e "$(ROOT)/$$file" ] || install -m 644 $$file "$(ROOT)/etc"; done
	@sed 's/@VERSION@/$(VERSION)/' packaging/weft.pc.in > "$(ROOT)/lib/pkgconfig/weft.pc"
	@for name in mpi mpi-c mpi-cxx; do ln -sf weft.pc "$(ROOT)/lib/pkgconfig/$$name.pc"; done
	@"$(BUILT)/weft" completions bash > "$(ROOT)/share/bash-completion/completions/weft"
	@echo "Installed Weft in $(ROOT)"

stage:
	rm -rf "$(TARGET)/stage/etc"
	$(MAKE) --no-print-directory install PREFIX="$(TARGET)/stage"

# Every job has its own time limit; the one here catches a test that hangs by itself.
test:
	tests/set-up
	$(MAKE) --no-print-directory stage
	$(CARGO) test --workspace --no-run
	PROFILE=$(PROFILE) timeout --foreground 30m $(CARGO) test --workspace --no-fail-fast
	CARGO=$(CARGO) tests/verbs
	$(MAKE) --no-print-directory models

models:
	$(CARGO) test -p weft-pml -p weft-btl-sm --lib --features loom -- models::

soak: stage
	WEFT_SEEDS=0..$(SEEDS) $(CARGO) test --profile soak -p weft-pml --test simulator
	WEFT_SOAK_SECONDS=$(SOAK_SECONDS) $(CARGO) test -p weft-tests --test progress -- --nocapture threads_mix

docs: stage
	"$(TARGET)/stage/bin/weft" info --markdown > docs/parameters.md
	cp "$(GENERATED)/mpi-functions.md" docs

conformance:
	tests/set-up
	$(MAKE) --no-print-directory stage
	$(CARGO) run --quiet -p weft-tests --bin conformance -- $(ARGS)

race: stage
	$(CARGO) run --quiet -p weft-tests --bin race -- $(ARGS)

dist:
	rm -rf "$(TARGET)/dist/$(DIST)"
	$(MAKE) --no-print-directory install PREFIX="$(TARGET)/dist/$(DIST)"
	tar -C "$(TARGET)/dist" --owner=0 --group=0 -czf "$(TARGET)/dist/$(DIST).tar.gz" $(DIST)
	@echo "Made $(TARGET)/dist/$(DIST).tar.gz"
