name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    strategy:
      fail-fast: false
      matrix:
        target: [check, test, test-browser, test-cluster, test-vllm]
    env:
      CHROMIUM: /usr/bin/google-chrome
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - if: matrix.target == 'test-cluster'
        uses: mamba-org/setup-micromamba@v2
      - if: matrix.target == 'test-cluster'
        run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
      - if: matrix.target != 'test'
        run: make "$TARGET"
      - if: matrix.target == 'test'
        name: Test, with coverage
        run: |
          make test ARGS="--cov --cov-report=xml"
          .venv/bin/coverage report --format=markdown >>"$GITHUB_STEP_SUMMARY"
      - if: matrix.target == 'test'
        uses: actions/upload-artifact@v4
        with:
          name: coverage
          path: coverage.xml
