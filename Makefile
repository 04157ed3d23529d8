# Each target first installs what it needs and is missing: see scripts/setup.
# Everything uses the release profile, so that the dependencies are built once.

export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
BINARY := $(or $(CARGO_TARGET_DIR),target)/release/spectuner-mpi
CARGO_FLAGS := --release --locked
PREFIX ?= $(HOME)/.local
RANKS ?= 2
# Reference surveys and tools, which are not part of the project.
SHARED := ../shared

.PHONY: build demo install test test-nodes test-slurm test-install lint accuracy bench bench-scaling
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

test:
	@scripts/setup build test
	cargo test $(CARGO_FLAGS) --no-fail-fast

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
	cargo fmt --check
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings
	cargo clippy $(CARGO_FLAGS) --no-default-features -- -D warnings
	shellcheck .ci/run scripts/* jobscripts/*.sh
	git ls-files '*.py' | xargs -r target/lint/bin/ruff check --no-cache
	git ls-files '*.py' ':!tests' | xargs -r target/lint/bin/mypy --strict --ignore-missing-imports --cache-dir target/mypy

accuracy: build
	python3 $(SHARED)/tools/check.py $(BINARY) $(SHARED)/surveys/* --method paper
	python3 $(SHARED)/tools/check.py $(BINARY) $(SHARED)/surveys/* $(SHARED)/observed/*/ --blind
	python3 $(SHARED)/tools/check.py $(BINARY) $(SHARED)/surveys/* $(SHARED)/observed/*/ --blind --mirror

bench:
	@scripts/setup build $(if $(wildcard $(SHARED)/tools/peer.py),peer radex)
	cargo bench --locked --bench kernel --bench excitation --bench commands

bench-scaling:
	@scripts/setup build
	cargo bench --locked --bench scaling
