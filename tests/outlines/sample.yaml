# The pipeline.
name: ci
jobs:
  # Runs first.
  test: &test
    steps:
      - run: make
    script: |
      echo hello

  # Runs second.
  build:
    needs: [test]
---
name: other
