<?php
use App\One;
use App\Three;

class A {
  function one() { return 1; }

  function two() { return 2; }
}
