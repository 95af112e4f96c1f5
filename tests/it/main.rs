//! Tests from outside, in one binary so that they link once.

mod database;
mod store;
