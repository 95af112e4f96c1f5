#!/bin/sh
one() {
  echo 1
}

two() {
  cat <<END
2
END
}
