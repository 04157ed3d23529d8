# Each target first installs what it needs and is missing: see scripts/setup.
# Everything uses the release profile, so that the dependencies are built once.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
BINARY := $(or $(CARGO_TARGET_DIR),target)/release/spectuner-mpi
WHEEL := target/wheels/spectuner_mpi-*.whl
CARGO_FLAGS := --release --locked
PREFIX ?= $(HOME)/.local
RANKS ?= 2
# Reference surveys and tools, which are not part of the project.
SHARED := ../shared

.PHONY: build demo install wheel test test-python test-nodes test-slurm test-install lint accuracy bench bench-python bench-scaling
.NOTPARALLEL:

build:
	@scripts/setup build
	cargo build $(CARGO_FLAGS)

demo: build
	scripts/mpirun-local -n $(RANKS) $(BINARY) run inputs/survey.toml --out results/demo --force

install: build
	install -D $(BINARY) $(PREFIX)/bin/spectuner-mpi
	$(BINARY) man --out $(PREFIX)/share/man/man1
	mkdir -p $(PREFIX)/share/bash-completion/completions
	$(BINARY) completions bash > $(PREFIX)/share/bash-completion/completions/spectuner-mpi

wheel:
	@scripts/setup wheel
	rm -f $(WHEEL)
	PATH="$(CURDIR)/target/packaging/bin:$$PATH" maturin build --release --out target/wheels

test:
	@scripts/setup build test
	cargo test $(CARGO_FLAGS) --no-fail-fast

test-python: build wheel
	scripts/test-python $(WHEEL) $(BINARY)

test-nodes:
	@scripts/setup build nodes
	cargo test $(CARGO_FLAGS) --test cli -- --ignored nodes::

test-slurm: build
	@scripts/setup slurm
	scripts/test-slurm $(BINARY)

test-install:
	@scripts/setup build
	scripts/test-install

lint:
	@scripts/setup build lint
	cargo fmt --all --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy $(CARGO_FLAGS) --package spectuner-mpi-python -- -D warnings
	shellcheck .ci/run scripts/* jobscripts/*.sh
	git ls-files '*.py' | xargs -r target/lint/bin/ruff check --no-cache
	git ls-files '*.py' ':!tests' | xargs -r target/lint/bin/mypy --strict --ignore-missing-imports --cache-dir target/mypy

accuracy: CHECK = python3 $(SHARED)/tools/check.py $(BINARY)
accuracy: PIECES = python3 $(SHARED)/tools/pieces.py $(BINARY)
accuracy: SIMULATED = $(SHARED)/surveys/* $(SHARED)/skies/*
accuracy: REAL = $(SHARED)/observed/*/ $(SHARED)/sources/*
accuracy: build
	$(CHECK) $(SHARED)/surveys/* --method paper
	$(CHECK) $(REAL) $(SIMULATED) --blind
	$(CHECK) $(REAL) $(SIMULATED) --blind --mirror
	for defect in spikes ripple; do $(CHECK) $(SHARED)/observed/*/ $(SIMULATED) --blind --spoil $$defect || exit; done
	$(PIECES) $(SIMULATED)
	$(PIECES) $(SIMULATED) --bare
	$(PIECES) $(SIMULATED) --mirror
	$(CHECK) $(SHARED)/observed/iras16293b-alma --blind --numbers

bench: bench-python
	@scripts/setup build $(if $(wildcard $(SHARED)/tools/peer.py),peer radex)
	cargo bench --locked --bench kernel --bench excitation --bench commands

bench-python: build wheel
	@scripts/setup $(if $(wildcard $(SHARED)/tools/peer.py),peer)
	target/packaging/bin/pip uninstall --quiet --yes spectuner-mpi
	target/packaging/bin/pip install --quiet --disable-pip-version-check $(WHEEL)
	target/packaging/bin/python benches/through_python.py $(BINARY) $(or $(PEER_PYTHON),target/peer/bin/python)

bench-scaling:
	@scripts/setup build
	cargo bench --locked --bench scaling
