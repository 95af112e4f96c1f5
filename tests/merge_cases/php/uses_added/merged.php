<?php
use App\One;
use App\Two;
use App\Three;

class A {
  function one() { return 1; }

  function two() { return 2; }
}
