//! The programs that save in an unusual way, where their system calls alone do not show what they mean.

use Habit::{
    CopiesThenUnlinksSource, EditsCurrentText, RenamesOriginalToBackup, UnlinksBeforeWriting,
};
use leasefs_host::sessions::Identity;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Habit {
    /// It works on the file as it is, and is never handed an older copy.
    EditsCurrentText,
    /// It can be told to keep the original under any suffix, and then writes the new file.
    RenamesOriginalToBackup,
    /// It unlinks a file only to write another in its place.
    UnlinksBeforeWriting,
    /// If it reads a file, it is moving that to another filesystem, and means the unlink that follows.
    CopiesThenUnlinksSource,
}

const PROGRAMS: &[(&str, &[Habit])] = &[
    ("cp", &[UnlinksBeforeWriting]),
    ("gawk", &[RenamesOriginalToBackup]),
    ("git", &[EditsCurrentText]),
    ("install", &[UnlinksBeforeWriting]),
    ("mv", &[UnlinksBeforeWriting, CopiesThenUnlinksSource]),
    ("patch", &[EditsCurrentText, RenamesOriginalToBackup]),
    ("perl", &[EditsCurrentText, RenamesOriginalToBackup]),
    ("rsync", &[RenamesOriginalToBackup]),
    ("ruby", &[RenamesOriginalToBackup]),
    ("sed", &[EditsCurrentText, RenamesOriginalToBackup]),
];

pub fn has_habit(who: &Identity, habit: Habit) -> bool {
    (PROGRAMS.iter()).any(|(program, habits)| *program == who.program && habits.contains(&habit))
}
