jobs:
  one:
    steps:
      - run: 1
  two:
    run: 2
  four:
    run: 4
