# Each target does all its own set-up. The lab needs root, so those steps ask sudo for it.
PYTHON ?= python3
BIN := .venv/bin
UV := $(BIN)/uv
INSTALL := $(UV) pip install -q -c requirements/lock.txt --python
ifneq ($(shell id -u),0)
SUDO := sudo
# Root must leave no files in a user's checkout.
AS_ROOT := sudo env PYTHONDONTWRITEBYTECODE=1 CI=$(CI) \
	HYPOTHESIS_STORAGE_DIRECTORY=/var/cache/flids-hypothesis
endif
PYTEST := $(AS_ROOT) $(BIN)/pytest -p no:cacheprovider

# The steps of set-up overlap. Several goals, such as `make demo test`, must not.
ifeq ($(MAKELEVEL)$(word 2,$(MAKECMDGOALS)),0)
MAKEFLAGS += --jobs=4
endif

# Ubuntu's Chromium is a snap, which Playwright cannot drive, so Playwright fetches its own there.
ifeq ($(shell grep -sE '^ID(_LIKE)?=.*ubuntu' /etc/os-release),)
BROWSER_PACKAGE := chromium
else
FETCHED_BROWSER := .venv-browser/.installed
endif

LAB_PACKAGES := openvswitch-switch mininet ethtool iproute2 iputils-ping net-tools sudo \
	python-is-python3
TEST_PACKAGES := $(BROWSER_PACKAGE) tcpdump curl hping3 nmap slowhttptest iperf3 nginx \
	dnsmasq-base busybox
BENCH_PACKAGES := $(BROWSER_PACKAGE) tcpdump time

# The GB of disk that each step still to come takes, with uv's cache and a fetched Python.
DISK := $(if $(wildcard .venv/.installed),,3)
ifneq ($(filter test test-setup soak deployments bench lint,$(MAKECMDGOALS)),)
DISK += $(if $(wildcard .venv/.dev-installed),,1)
endif
ENVIRONMENT := .venv/pyvenv.cfg

.PHONY: setup test-setup venv controller-venv demo test soak deployments bench lint lock
.PHONY: machine kernels lab-packages test-packages bench-packages

# For the tests of the kernel datapath. They skip on other systems.
ifeq ($(shell uname -m) $(shell grep -sx ID=debian /etc/os-release),x86_64 ID=debian)
TEST_PACKAGES += user-mode-linux kmod
endif

define install_packages
	missing=$$(for name in $(1); do \
		dpkg-query -W -f='$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	if [ -z "$$missing" ]; then :; \
	elif command -v apt-get >/dev/null; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; \
	else echo "There is no apt-get here, so see that your system has the like of:" $$missing; fi
endef

setup: lab-packages venv

test-setup: setup test-packages .venv/.dev-installed .venv-os-ken/.installed

venv: .venv/.bytecode kernels

demo: setup
	$(AS_ROOT) $(BIN)/flids demo

# A lab needs both cores to itself, so only the other tests run two at a time.
test: test-setup
ifdef PYTEST_ARGS
	$(PYTEST) $(PYTEST_ARGS)
else
	$(PYTEST) -m 'not lab and not soak' --numprocesses 2 --dist loadfile --no-loadscope-reorder
	$(PYTEST) -m 'lab and not soak'
endif

soak: test-setup
	@$(call install_packages,keepalived)
	$(PYTEST) -m 'soak and not deployment' -s

# The systemd units and the images, in a guest that reboots.
deployments: test-setup
	@$(call install_packages,debootstrap debian-archive-keyring buildah e2fsprogs)
	$(PYTEST) -m deployment -v tests/guest

# PARTS names the parts to run, and DATA the folder of public tables.
bench: setup bench-packages .venv/.dev-installed
	@$(BIN)/python -m benchmarks --install
	@$(AS_ROOT) env DATA="$(DATA)" $(BIN)/python -m benchmarks $(PARTS)

lint: .venv/.dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint --config docker/hadolint.yaml docker/*.Dockerfile

lock: $(ENVIRONMENT)
	$(UV) pip compile -q setup.py --extra dev --extra ray --universal --python-version 3.11 \
		--overrides requirements/lock-overrides.txt --no-header --no-annotate -o requirements/lock.txt

# Nothing is fetched for a machine that cannot run flids. The controller alone runs on any.
machine:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 8) and \
		"flids: Set-up needs Python 3.8 or later. Name one, as in: make setup PYTHON=python3.12")'
ifneq ($(MAKECMDGOALS),controller-venv)
	@$(PYTHON) -B -m bootstrap.machine $(DISK)
endif

# The recipe always runs, and renews this file only when it makes .venv afresh.
$(ENVIRONMENT): machine
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || { $(call install_packages,python3-venv); }
	@$(PYTHON) -B -m bootstrap.environment $(if $(filter file,$(origin PYTHON)),,--chosen)

# Only one apt-get can run at a time.
lab-packages: $(ENVIRONMENT)
	@$(call install_packages,$(LAB_PACKAGES))

test-packages: lab-packages $(FETCHED_BROWSER)
	@$(call install_packages,$(TEST_PACKAGES))

bench-packages: lab-packages $(FETCHED_BROWSER)
	@$(call install_packages,$(BENCH_PACKAGES))

# TensorFlow's C++ headers and libclang serve only to build new operations, and take 340 MB.
.venv/.installed: $(ENVIRONMENT) setup.py requirements/lock.txt requirements/controller.txt
	$(INSTALL) .venv --reinstall-package flids -e . setuptools
	@rm -rf .venv/lib/*/site-packages/tensorflow/include
	@$(UV) pip uninstall -q --python .venv libclang
	@touch $@

# Ryu comes after flids, so that ryu-manager is its own.
.venv/.ryu-installed: .venv/.installed requirements/ryu.txt
	$(INSTALL) .venv --reinstall-package ryu -b requirements/ryu-build.txt -r requirements/ryu.txt
	@touch $@

.venv/.bytecode: .venv/.ryu-installed
	$(BIN)/python -W ignore -m bootstrap.bytecode
	@touch $@

kernels: .venv/.installed
	$(BIN)/flids compile

# What the tests, the benchmarks and the linters add.
.venv/.dev-installed: .venv/.installed
	$(INSTALL) .venv --no-deps -r requirements/lock.txt
	@touch $@

.venv-browser/.installed: .venv/.dev-installed | lab-packages
	@PLAYWRIGHT_BROWSERS_PATH="$(CURDIR)/$(@D)" $(BIN)/playwright install --with-deps --only-shell \
		chromium && touch $@ || echo "No browser was fetched, so the dashboard's tests need chromium on PATH."

# The controller and the operating commands, without TensorFlow.
controller-venv: INTO ?= .venv-controller
controller-venv: $(ENVIRONMENT)
	$(UV) venv -q --clear --python $(BIN)/python $(INTO)
	$(INSTALL) $(INTO) -r requirements/controller.txt
	$(INSTALL) $(INTO) --no-deps -e .

# For the tests: the controller as pip installs it, without Ryu's own package.
.venv-os-ken/.installed: .venv/.installed
	@$(MAKE) --no-print-directory controller-venv INTO=$(@D)
	@touch $@
