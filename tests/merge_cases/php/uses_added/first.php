<?php
use App\One;
use App\Two;

class A {
  function one() { return 1; }

  function two() { return 2; }
}
