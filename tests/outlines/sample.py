#!/usr/bin/env python3
# Copyright 2026 The Authors.
"""Shapes."""
import math
from typing import overload

try:
    import fast
except ImportError:
    def fast(x):
        return x

LIMIT = 10  # inclusive
double = lambda x: 2 * x


# The base of all shapes.
@register
class Shape:
    # A note on sides.
    sides: int = 0

    @property
    def area(self):
        return math.hypot(1, 2)

    @area.setter
    def area(self, value):
        self.scale(value)

    class Meta:
        abstract = True


if __name__ == "__main__":
    print(Shape().area)
