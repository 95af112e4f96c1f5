#!/bin/bash
one() {
  echo 10
}

two() {
  cat <<END
20
END
}
