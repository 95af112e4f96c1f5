//! Shapes.
#![allow(dead_code)]
use std::fmt;
mod other;

/// A point.
#[derive(Debug)]
pub struct Point<T> {
    /// Across.
    x: T,
    y: T, // down
}

enum Side { Left, Right(u8) }

impl<T> Point<T> {
    const ZERO: u8 = 0;
    fn new() -> Self { build::<T>() }
}

impl<T> fmt::Display for Point<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result { f.pad("point") }
}

trait Area { fn area(&self) -> f64; }
macro_rules! twice { ($x:expr) => { $x * 2 }; }
thread_local! { static N: u8 = 0; }

#[cfg(test)]
mod tests {
    use super::*;
    #[test]
    fn works() { assert_eq!(area(1), 1); }
}
