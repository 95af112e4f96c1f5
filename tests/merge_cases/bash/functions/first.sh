#!/bin/bash
one() {
  echo 10
}

two() {
  cat <<END
2
END
}
