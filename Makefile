# A thin front for CMake. Each target installs the system packages that it lacks, and says so first.
#
#   make                    build build/trit
#   make run                chat with the default model; PROMPT="..." answers once, MODEL= picks another
#   make install            into PREFIX (/usr/local), under any DESTDIR; make uninstall undoes it
#   make package            a tarball, and on Debian a .deb, in build/dist
#   make dist               build and test a release for every system, in build/dist; see docs/releasing.md
#   make check              the quick unit tests and a few end-to-end ones, in a minute
#   make test               lint, build and test; docs/testing.md also covers the next four
#   make test-full, test-published, lint, format
#   make soak               ten minutes of 32 clients against one server; ARGS="--seconds N" for less
#   make fuzz               ten minutes of each fuzz target; ARGS= names some
#   make bench ARGS="..."   compare speed with llama.cpp
#   make bench-gpu          build trit and run `trit doctor`; MODEL= also times a model
#   make doctor-bundle      build/trit-doctor.tar.gz, which runs that on a bare Linux machine
#   make cuda-emulator      build/trit, and a libcuda.so.1 that runs its kernels without a card
#   make clean              remove what was compiled or generated

.PHONY: all run install uninstall package dist check test test-full test-published soak fuzz lint format bench bench-gpu doctor-bundle cuda-emulator clean
.NOTPARALLEL:

# These travel in the environment, unexpanded, so that neither make nor a shell reads them.
override TRIT_PROMPT := $(value PROMPT)
override TRIT_MODEL := $(if $(filter command,$(origin MODEL)),$(value MODEL))
override PREFIX := $(value PREFIX)
override DESTDIR := $(value DESTDIR)
override RELEASE_URL := $(value RELEASE_URL)
export TRIT_PROMPT TRIT_MODEL PREFIX DESTDIR RELEASE_URL
unexport PROMPT MODEL
MAKEOVERRIDES :=

all:
	@scripts/build.sh

run:
	@scripts/run.sh

install:
	@scripts/install.sh

uninstall:
	@scripts/uninstall.sh

package:
	@scripts/package.sh

dist:
	@scripts/dist.sh

check:
	@scripts/test.sh check

test:
	@scripts/test.sh

test-full:
	@scripts/test.sh full

test-published:
	@scripts/test.sh published

soak:
	@scripts/test.sh soak $(ARGS)

fuzz:
	@scripts/test.sh fuzz $(ARGS)

lint:
	@scripts/lint.sh

format:
	@scripts/lint.sh fix

bench:
	@scripts/bench.sh $(ARGS)

bench-gpu:
	@scripts/bench-gpu.sh $(ARGS)

doctor-bundle:
	@scripts/test.sh bundle

cuda-emulator:
	@scripts/cuda-emulator.sh

clean:
	@scripts/clean.sh
