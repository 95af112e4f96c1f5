jobs:
  one:
    steps:
      - run: 1
  two:
    run: 2
