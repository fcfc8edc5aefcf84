# Each target installs what it lacks: Debian 12 packages by apt, and Python ones into .venv.

VENV := $(CURDIR)/.venv
JOBS ?= $(shell nproc)
export PATH := $(VENV)/bin:$(PATH)

.PHONY: build demo test conformance bench peers fuzz lint packages configure
.PHONY: wheel deb hardware-check outside-packages pytorch
.NOTPARALLEL:

build: configure
	cmake --build --preset default -j $(JOBS)

demo: packages
	cmake --preset default --log-level=WARNING
	cmake --build --preset default -j $(JOBS) --target lanewise
	build/bin/lanewise run 512x1024x1024 --rhs nk -t mi300x --check

test: build pytorch
	pip install --quiet --disable-pip-version-check $$(grep triton bench/requirements.txt) || \
	  echo "warning: going on without Triton"
	tools/fetch-hip.sh build/hip
	ctest --preset default -j $(JOBS)
	pytest
	pytest tests/pytorch

conformance: build peers outside-packages
	pytest tests/conformance

# Such as: make bench ARGS="--chip mi300x --row llm-decode"
bench: build peers pytorch
	python -m bench $(ARGS)

# A peer that cannot be installed is reported, and the others go on.
peers: $(VENV)/installed
	@for peer in $$(grep -v '^#' bench/requirements.txt); do \
	  pip install --quiet --disable-pip-version-check $$peer || echo "warning: going on without $$peer"; \
	done

pytorch: $(VENV)/installed
	pip install --quiet --disable-pip-version-check -r tests/pytorch/requirements.txt

# Published Triton kernels, and the packages that define the quantised formats. Of the last two, the
# tests load only one file each.
outside-packages: $(VENV)/installed
	pip install --quiet --disable-pip-version-check -r tests/conformance/requirements.txt
	test -d build/format-writers/awq || pip install --quiet --disable-pip-version-check --no-deps \
	  --target build/format-writers auto-gptq==0.7.1 autoawq==0.2.7.post3

# libMLIR is not built with AddressSanitizer, so poisoning by its headers would give false reports.
# With a quarter of a million counters, libFuzzer's entropic schedule takes much time from the parsers.
FUZZ_SECONDS ?= 60
FUZZ_PARSERS ?= $(notdir $(wildcard tests/fuzz/corpus/*))
fuzz: packages
	cmake --preset fuzz --log-level=WARNING
	cmake --build --preset fuzz -j $(JOBS)
	@failed=; for parser in $(FUZZ_PARSERS); do \
	  echo "fuzzing $$parser" && mkdir -p build-fuzz/corpus/$$parser && \
	  words=tests/fuzz/dictionaries/$$parser && \
	  ASAN_OPTIONS=allow_user_poisoning=0 LANEWISE_FUZZ=$$parser build-fuzz/bin/lanewise-fuzz \
	    -max_total_time=$(FUZZ_SECONDS) -timeout=20 -artifact_prefix=tests/fuzz/corpus/$$parser/ \
	    -print_final_stats=1 -print_funcs=0 -entropic=0 $$(test -f $$words && echo -dict=$$words) \
	    build-fuzz/corpus/$$parser tests/fuzz/corpus/$$parser || failed="$$failed $$parser"; \
	done; \
	test -z "$$failed" || { echo "error: fuzzing found a fault in:$$failed"; exit 1; }

wheel: packages $(VENV)/installed
	pip wheel --no-deps --wheel-dir dist .

deb: build
	cpack --config build/CPackConfig.cmake -B build/deb
	mkdir -p dist && mv build/deb/*.deb dist

hardware-check: build
	python -m bench.hardware_check

lint: build
	python tools/lint.py

configure: packages $(VENV)/installed
	cmake --preset default --log-level=WARNING

packages:
	@tools/install-packages.sh $$(cat tools/packages.txt)

$(VENV)/installed: tools/requirements.txt | packages
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
