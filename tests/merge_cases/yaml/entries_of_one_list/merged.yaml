jobs:
  one:
    steps:
      - run: 0
      - run: 10
  two:
    run: 2
