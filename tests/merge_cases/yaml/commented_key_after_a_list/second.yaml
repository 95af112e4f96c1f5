jobs:
  one:
    steps:
      - run: 1
  # Runs last.
  two:
    run: 2
