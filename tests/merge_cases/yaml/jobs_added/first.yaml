jobs:
  one:
    steps:
      - run: 1
  two:
    run: 2
  three:
    run: 3
