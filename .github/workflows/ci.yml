name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - name: Install torch's CPU build, and not its several GB of CUDA libraries
        run: python -m venv .venv && pipx run uv pip install --torch-backend=cpu torch==2.13.0
      - run: .ci/run
