name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  everything:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: .ci/run

  platforms:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: >
          sudo apt-get update && sudo apt-get install -y --no-install-recommends
          clang lld gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
          gcc-mingw-w64-x86-64-win32 wine wine64
      - run: ./run platforms
      - run: ./run platforms clang --pytest
      - run: ./run platforms free-threaded --pytest -k thread
