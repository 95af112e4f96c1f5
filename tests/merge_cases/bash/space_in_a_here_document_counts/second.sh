#!/bin/sh
one() {
  echo 1
}

two() {
  tac <<END
2
END
}
