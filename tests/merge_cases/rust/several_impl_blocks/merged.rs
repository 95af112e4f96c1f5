use std::fmt::Debug;
use std::{fs, io::{Read}};

struct Point {
    x: u8,
}

impl Point {
    fn zero() {}
}

impl Point {
    fn one(&self) -> u8 {
        10
    }
}

impl Point {
    /// Twice one.
    fn two(&self) -> u8 {
        20
    }
}
