<?php
namespace App\Shapes;

use App\Shape;

/** A box. */
class Box extends Shape
{
    use Sized;
    const LIMIT = 10;
    private $size = 1;

    #[Pure]
    public function area() { return $this->scale(2); }
}

if (!function_exists('box')) {
    function box() { return new Box(); }
}

return ['size' => 1, 'colors' => ['top' => 'red']];
