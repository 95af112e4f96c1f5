jobs:
  one:
    steps:
      - run: 0
      - run: 1
  two:
    run: 2
