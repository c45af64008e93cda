# The front door; CMake does the work.
#
#   make           build $(BUILD)/bin/hither and its libraries in $(BUILD)/lib
#   make demo      run one job on slow storage, without and with hither
#   make install   install in PREFIX, by default ~/.local, and for root /usr/local
#   make dist      build a tarball that runs on any glibc from 2.17 on (needs micromamba)
#   make deb       build a Debian package
#   make test      run the quick tests, or some: make test CTEST_FLAGS='-L unit'
#   make test-asan, make test-tsan  run the main suites under a sanitizer, in $(BUILD)/asan or tsan
#   make test-install  try each way to install, on what is committed (as root)
#   make test-long all of those, lint, real network file systems and other projects' tests (as root)
#   make bench     time hither beside the other ways, or: make bench BENCH_FLAGS='why --help'
#   make bench-programs  time real programs (needs micromamba), or some: PROGRAMS_FLAGS='h5py zarr'
#   make lint      check format and run the linters
#   make format    reformat the C and C++ sources
#   make clean     remove $(BUILD)

BUILD ?= build
# Not from the environment, where conda and others set it for ends of their own.
PREFIX = $(if $(filter 0,$(shell id -u)),/usr/local,~/.local)
CMAKE_FLAGS ?=
CTEST_FLAGS ?=
BENCH_FLAGS ?= compare
PROGRAMS_FLAGS ?=
JOBS ?= $(shell nproc)
# Tests mostly wait for slow storage, so more of them than cores can run at once.
TEST_JOBS ?= 6

MAKEFLAGS += --no-print-directory
configure = cmake -S . -B '$(BUILD)' --log-level=WARNING $(CMAKE_FLAGS)
compile = cmake --build '$(BUILD)' --parallel $(JOBS)

.PHONY: all install dist deb demo test test-asan test-tsan test-install test-long bench \
	bench-programs lint format clean
.NOTPARALLEL:

all:
	@scripts/deps build
	@$(configure) >/dev/null
	@$(compile) --target hither

install: export INSTALL_PREFIX = $(PREFIX)
install: all
	@$(compile) --target manual >/dev/null
	@scripts/install '$(BUILD)' "$$INSTALL_PREFIX"

dist:
	@scripts/deps dist
	@scripts/dist '$(BUILD)'

deb: all
	@scripts/deps deb
	@$(compile) --target manual >/dev/null
	@cd '$(BUILD)' && cpack

demo:
	@scripts/deps build demo
	@scripts/deps fuse || true
	@$(configure) >/dev/null
	@$(compile) --target hither >/dev/null
	@if pkg-config --exists fuse3 2>/dev/null; then $(compile) --target slowfs >/dev/null; fi
	@demo/run '$(BUILD)'

test:
	@scripts/deps build fuse test
	@$(configure) -DHITHER_TESTS=ON >/dev/null
	@$(compile)
	@cd '$(BUILD)' && ctest --output-on-failure --parallel $(TEST_JOBS) -LE 'long|install' \
		$(CTEST_FLAGS)

# The suites that are left out spend their time in other people's programs, or measure speed.
SANITIZED_SUITES = unit|run|stage|pack|savings|served|freshness|traps|differential|output|faults
test-asan: SANITIZERS = address,undefined
test-tsan: SANITIZERS = thread
test-asan test-tsan: test-%:
	@scripts/deps sanitizers
	@$(MAKE) test BUILD='$(BUILD)/$*' CMAKE_FLAGS="$(CMAKE_FLAGS) -DHITHER_SANITIZE=$(SANITIZERS)" \
		CTEST_FLAGS="-L '$(SANITIZED_SUITES)' $(CTEST_FLAGS)"

test-install:
	@scripts/deps build fuse test dist deb install
	@$(configure) -DHITHER_TESTS=ON >/dev/null
	@$(compile) --target slowfs >/dev/null
	@cd '$(BUILD)' && CI=true ctest --output-on-failure -L install $(CTEST_FLAGS)

test-long: export CI = true
test-long:
	@scripts/deps build fuse test long dist deb install
	@$(configure) -DHITHER_TESTS=ON >/dev/null
	@$(compile)
	@cd '$(BUILD)' && ctest --output-on-failure --parallel $(JOBS) $(CTEST_FLAGS)
# Who chooses tests does not want two more builds and the linters.
ifeq ($(CTEST_FLAGS),)
	@$(MAKE) --keep-going test-asan test-tsan lint
endif

bench: NEEDS = bench
bench: RUN = $(BENCH_FLAGS)
bench-programs: NEEDS = programs
bench-programs: RUN = programs $(PROGRAMS_FLAGS)
bench bench-programs:
	@scripts/deps build fuse $(NEEDS)
	@$(configure) >/dev/null
	@$(compile) --target hither slowfs >/dev/null
# The real file systems, and the wire to them, come with the long tests.
ifneq ($(filter moosefs cephfs,$(subst =, ,$(BENCH_FLAGS) $(PROGRAMS_FLAGS))),)
	@scripts/deps test long
	@$(configure) -DHITHER_TESTS=ON >/dev/null
	@$(compile) --target delayline >/dev/null
endif
	@BUILD_DIR='$(BUILD)' bench/run $(RUN)

lint:
	@scripts/deps build fuse test lint
	@$(configure) -DHITHER_TESTS=ON >/dev/null
	@scripts/lint '$(BUILD)'

format:
	@scripts/deps lint
	@scripts/sources c | xargs clang-format -i

clean:
	rm -rf '$(BUILD)'
