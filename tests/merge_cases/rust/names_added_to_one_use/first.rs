use std::fmt::{Debug, Display};
use std::{fs, io::{Read, Seek}};

struct Point {
    x: u8,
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
