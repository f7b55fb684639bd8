# Checked with actionlint, but not yet run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04 # its image has Chromium
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: pyproject.toml
      - name: Install TeX, for the test of the LaTeX table
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends texlive-latex-base
      - name: Allow the user namespaces that Chromium's sandbox needs
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: make lint
      - run: make demo
      - run: make test-all
      - run: make test-encoder TORCH='torch --index-url https://download.pytorch.org/whl/cpu'
      - run: make dist-check
      - name: The checks left the working tree as it was
        run: git status --short && test -z "$(git status --porcelain)"

  demo:
    name: Demo on ${{ matrix.os }} (not yet run)
    runs-on: ${{ matrix.os }}
    timeout-minutes: 20
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
          cache: pip
          cache-dependency-path: pyproject.toml
      - run: python -m pip install .
      # The commands of `make demo`, whose paths do not suit Windows.
      - run: pacda run configs/moons.yaml --out build/demo
      - run: pacda run configs/gaussians.yaml --out build/demo
      - run: pacda table build/demo
