jobs:
  one:
    steps:
      - run: 10
  two:
    run: 2
