site_name: ddenn
site_description: Search without gradients, on a laptop or an MPI cluster
site_dir: build/site
strict: true
use_directory_urls: false # so that the site also opens from a disk
hooks: [docs/mkdocs_hooks.py]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme: readthedocs
extra_css: [docs/site.css]

nav:
  - Home: README.md
  - docs/getting-started.md
  - Train a network:
      - docs/train.md
      - docs/estimators.md
  - Minimise a simulator:
      - docs/simulator.md
      - docs/fit.md
      - docs/minimize.md
      - docs/goals.md
  - Get a circuit from a table:
      - docs/tutorial.md
      - docs/circuits.md
      - docs/export.md
  - Reproduce a paper:
      - docs/dde.md
      - docs/cpso.md
      - docs/reproduction.md
  - For every job:
      - docs/cluster.md
      - docs/analysis.md
      - docs/own-data.md
  - Methods:
      - docs/search.md
      - docs/tuned.md
  - Measurements:
      - docs/measurements/index.md
      - docs/measurements/trainers.md
      - docs/measurements/integer-networks.md
      - docs/measurements/train.md
      - docs/measurements/tuned.md
      - docs/measurements/estimators.md
      - docs/measurements/search.md
      - docs/measurements/goals.md
      - docs/measurements/circuits.md
      - docs/measurements/exports.md
      - docs/measurements/performance.md
      - docs/measurements/report.md
  - Change the code:
      - docs/architecture.md
      - CONTRIBUTING.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/format.md
      - docs/glossary.md
      - docs/upgrading.md
