<?php
use App\One;

class A {
  function one() { return 10; }

  function two() { return 2; }
}
