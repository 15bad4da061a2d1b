# Each target does all its own set-up. The lab needs root, so those steps ask sudo for it.
PYTHON ?= python3
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
BIN := .venv/bin
UV := $(BIN)/uv
# Root must leave no files in the checkout.
AS_ROOT := $(SUDO) env PYTHONDONTWRITEBYTECODE=1 CI=$(CI) \
	HYPOTHESIS_STORAGE_DIRECTORY=/var/cache/flids-hypothesis
PYTEST := $(AS_ROOT) $(BIN)/pytest -p no:cacheprovider

LAB_PACKAGES := openvswitch-switch mininet ethtool iproute2 iputils-ping net-tools sudo \
	python3-venv python-is-python3
TEST_PACKAGES := chromium tcpdump curl hping3 nmap slowhttptest iperf3 nginx dnsmasq-base busybox
BENCH_PACKAGES := chromium tcpdump time

.PHONY: setup venv controller-venv demo test soak bench lint lock

# For the tests of the kernel datapath. They skip on other systems.
ifeq ($(shell uname -m) $(shell grep -sx ID=debian /etc/os-release),x86_64 ID=debian)
TEST_PACKAGES += user-mode-linux kmod
endif

define install_packages
	@missing=$$(for name in $(1); do \
		dpkg-query -W -f='$${Status}' $$name 2>/dev/null | grep -q 'ok installed' || echo $$name; done); \
	if [ -z "$$missing" ]; then :; \
	elif command -v apt-get >/dev/null; then \
		$(SUDO) apt-get update -qq && \
		$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $$missing; \
	else echo "There is no apt-get here, so see that your system has the like of:" $$missing; fi
endef

setup:
	$(call install_packages,$(LAB_PACKAGES))
	@$(MAKE) --no-print-directory venv

venv: .venv/.installed
	@$(BIN)/flids compile

demo: setup
	$(AS_ROOT) $(BIN)/flids demo

# A lab needs both cores to itself, so only the other tests run two at a time.
test: setup
	$(call install_packages,$(TEST_PACKAGES))
	@$(MAKE) --no-print-directory .venv-os-ken/.installed
ifdef PYTEST_ARGS
	$(PYTEST) $(PYTEST_ARGS)
else
	$(PYTEST) -m 'not lab and not soak' --numprocesses 2 --dist loadfile
	$(PYTEST) -m 'lab and not soak'
endif

soak: setup
	$(call install_packages,$(TEST_PACKAGES))
	$(PYTEST) -m soak -s

# PARTS names the parts to run, and DATA the folder of public tables.
bench: setup
	$(call install_packages,$(BENCH_PACKAGES))
	@$(BIN)/python -m benchmarks --install
	@$(AS_ROOT) DATA="$(DATA)" $(BIN)/python -m benchmarks $(PARTS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/hadolint --config docker/hadolint.yaml docker/*.Dockerfile

lock: setup
	$(UV) pip compile -q setup.py --extra dev --extra ray --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements/lock.txt

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"flids needs Python 3.11 or later: name one, as in make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c requirements/lock.txt uv

# TensorFlow takes four times as long to import without bytecode.
.venv/.installed: requirements/lock.txt requirements/ryu.txt setup.py | $(UV)
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -r requirements/lock.txt
	$(UV) pip install -q --python $(BIN)/python --no-deps --reinstall -e .
	$(UV) pip install -q --python $(BIN)/python --compile-bytecode -c requirements/lock.txt \
		-b requirements/ryu-build.txt -r requirements/ryu.txt
	touch $@

# The controller and the operating commands, without TensorFlow.
controller-venv: INTO ?= .venv-controller
controller-venv: | $(UV)
	$(UV) venv -q --clear --python $(BIN)/python $(INTO)
	$(UV) pip install -q --python $(INTO) -c requirements/lock.txt -r requirements/controller.txt
	$(UV) pip install -q --python $(INTO) --no-deps -e .

# For the tests: the controller as pip installs it, without Ryu's own package.
.venv-os-ken/.installed: .venv/.installed requirements/controller.txt
	@$(MAKE) --no-print-directory controller-venv INTO=.venv-os-ken
	touch $@
