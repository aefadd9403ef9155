# On a version's tag: build the release, test it on each real system, and leave it as a draft.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    container:
      image: debian:12
      options: --privileged # The image's test makes namespaces.
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends bzip2 ca-certificates git make
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - run: git config --global --add safe.directory "$PWD"
      - run: make dist RELEASE_URL="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$GITHUB_REF_NAME"
      - name: Check that the tag names this version
        run: test "$(build/reference/trit --version)" = "trit ${GITHUB_REF_NAME#v}"
      - uses: actions/upload-artifact@v4
        with: {name: dist, path: build/dist}
      - uses: actions/upload-artifact@v4
        with: {name: fixtures, path: build/fixtures}

  native:
    needs: dist
    strategy:
      fail-fast: false
      matrix:
        include:
          - {runner: windows-2022, target: windows-x86_64}
          - {runner: macos-14, target: macos-arm64}
          - {runner: ubuntu-24.04-arm, target: linux-aarch64}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@v4
        with: {path: build}
      - run: python -m pip install -c tests/requirements.txt numpy pytest
      - run: python -m pytest -rsfE tests/dist/test_programs.py tests/dist/test_installs.py -k ${{ matrix.target }}
        env: {TRIT_FIXTURES: build/fixtures, PYTHONUTF8: "1"}

  homebrew:
    needs: dist
    runs-on: macos-14
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - uses: actions/download-artifact@v4
        with: {name: fixtures, path: build/fixtures}
      - run: make install PREFIX="$RUNNER_TEMP/trit"
      - run: python -m pip install -c tests/requirements.txt numpy pytest
      - run: python -m pytest -rsfE tests/e2e/test_logits.py -k 'bound or precision or no_bit'
        env: {TRIT_FIXTURES: build/fixtures}

  draft:
    needs: [native, homebrew]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with: {name: dist}
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --notes "See CHANGELOG.md." ./*
        env: {GH_TOKEN: "${{ github.token }}"}
