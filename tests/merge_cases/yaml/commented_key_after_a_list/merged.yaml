jobs:
  one:
    steps:
      - run: 10
  # Runs last.
  two:
    run: 2
