<?php
use App\One;

class A {
  function one() { return 1; }

  function two() { return 20; }
}
