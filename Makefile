PYTHON ?= python3
VENV ?= .venv
RANKS ?= $(shell $(PYTHON) -c 'import os; print(min(os.cpu_count(), 16))')
TEST_PROCESSES ?= 2
QUICK = layers manual/docs kernels/philox kernels/vectors networks/de optimisers/de_plain functions/minimize \
	networks/threshold data/encoder data/tables report/statistics
BIN := $(VENV)/bin
export PATH := $(abspath $(BIN)):$(PATH)

.PHONY: run test test-quick coverage lint docs reference test-slurm test-install test-hosts test-openmpi test-avx2 \
	test-lowest bench bench-tuned bench-functions bench-scale bench-circuits bench-integer bench-train circuits \
	reproduce options

run: $(VENV)/.with-mpich
	$(BIN)/mpirun -n 16 $(BIN)/python -m ddenn.dde monk1

test: $(VENV)/.with-dev
	$(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadfile $(ARGS)

test-quick: $(VENV)/.with-dev
	$(BIN)/python -m pytest $(foreach name,$(QUICK),tests/$(dir $(name))test_$(notdir $(name)).py) $(ARGS)

# The test that is left out limits the size of files, and so of the record of coverage.
coverage: $(VENV)/.with-dev
	$(BIN)/python -m pytest --numprocesses $(TEST_PROCESSES) --dist loadfile --cov --cov-report term-missing \
		-k "not a_write_that_fails_half_way" $(ARGS)

docs: $(VENV)/.with-docs
	$(BIN)/mkdocs build

reference: $(VENV)/.with-sklearn
	$(BIN)/python docs/reference/generate.py

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test-slurm test-install test-hosts: test-%: $(VENV)/.with-dev
	$(BIN)/python -m pytest -m $* $(ARGS)

# Without the mpich wheel, mpi4py takes the system's Open MPI.
test-openmpi: $(VENV)-openmpi/.installed
	PATH="$(abspath $(VENV)-openmpi/bin):$(subst $(abspath $(BIN)):,,$(PATH))" \
		sh -c 'mpirun --version | grep "Open MPI" && python -m pytest -m mpi $(ARGS)'

test-avx2: $(VENV)/.with-dev
	NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma,+bmi2 $(BIN)/python -m pytest $(ARGS)

test-lowest: $(VENV)-lowest/.installed
	PATH="$(abspath $(VENV)-lowest/bin):$$PATH" python -m pytest $(ARGS)

benchmarks = for name in $(1); do $(BIN)/python benchmarks/$$name.py || exit; done

bench: $(VENV)/.with-bench
	$(call benchmarks,dde topologies cpso startup interfaces report)

bench-tuned: $(VENV)/.with-bench
	$(call benchmarks,mnist monks estimators)

bench-functions: $(VENV)/.with-bench
	$(call benchmarks,objectives asynchronous own_time bbob applied mountain_car waiting cooperation)
	$(call benchmarks,constraints fronts large_fits intervals)

bench-circuits: $(VENV)/.with-sklearn
	$(call benchmarks,circuit_speed microcontroller)

# PolyStep is installed without its dependencies, so that it leaves the build of PyTorch alone.
bench-integer: $(VENV)/.with-bench $(VENV)/.with-torch
	$(BIN)/python -m pip install --quiet --no-deps polystep==1.1.0
	$(BIN)/python benchmarks/circuit_tables.py results/tables
	for part in "images --polystep 1" shapes race "tables results/tables/tuned" "tables results/tables/new"; do \
		$(BIN)/python benchmarks/integer_networks.py $$part || exit; \
	done
	$(BIN)/python benchmarks/trainers.py results/tables/tuned/pendigits.csv
	$(BIN)/mpirun -n 2 $(BIN)/ddenn cpso mnist --preset tuned --image-size 28 --bits ternary --out results/ternary.h5
	$(BIN)/python benchmarks/exported_c.py results/ternary.h5 \
		"$$($(BIN)/python -c 'from ddenn.data.mnist import mnist_folder; print(mnist_folder())')"

bench-train: $(VENV)/.with-bench
	for part in "train.py accuracy" "train.py ranks" train_peers.py "many_variables.py network" \
		"many_variables.py swimmer" "many_variables.py cheetah" "many_variables.py starts"; \
		do $(BIN)/python benchmarks/$$part || exit; done
	$(BIN)/mpirun -n 2 $(BIN)/python benchmarks/train.py pairs

bench-scale: $(VENV)/.with-bench
	$(BIN)/mpirun -n 2 $(BIN)/python benchmarks/scaling.py --check
	$(BIN)/python benchmarks/scaling.py --ranks 16

circuits: $(VENV)/.with-sklearn
	$(call benchmarks,circuits)

reproduce: JOBS = dde-table1 dde-phi dde-networks cpso-table2-laptop
options: JOBS = cpso-options cpso-monks-bounds cpso-ablation
reproduce options: $(VENV)/.with-mpich
	for job in $(JOBS); do \
		$(BIN)/mpirun -n $(RANKS) $(BIN)/ddenn run jobs/$$job.toml --out-dir results/$@/$$job $(ARGS) && \
		$(BIN)/ddenn report results/$@/$$job --html results/$@/$$job.html || exit; \
	done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: setup.cfg | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[mpich,$*]'
	touch $@

$(VENV)-openmpi/.installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[dev]'
	touch $@

# Each lower bound in setup.cfg becomes a pin.
$(VENV)-lowest/.installed: setup.cfg
	$(PYTHON) -m venv $(@D)
	sed -nE 's/^ +([a-z0-9-]+)>=([0-9.]+).*/\1==\2/p' setup.cfg > $(@D)/lowest.txt
	echo 'pyparsing<3.3' >> $(@D)/lowest.txt  # the oldest matplotlib warns with later ones
	$(@D)/bin/python -m pip install --quiet --constraint $(@D)/lowest.txt --editable '.[mpich,dev]'
	touch $@
