use std::fmt::Debug;
use std::{fs, io::{Read}};

struct Point {
    x: u8,
    y: u8,
}

impl Point {
    fn one(&self) -> u8 {
        1
    }
}

impl Point {
    /// Twice one.
    fn two(&self) -> u8 {
        2
    }
}
