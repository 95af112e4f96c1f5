//! What can happen in a scenario, and the scenario that a seed stands for. A step that makes no
//! sense where it comes does nothing, so any list of steps is a scenario.

pub use self::{Actor::*, Edit::*, Fault::*, From::*, Git::*, Step::*, Way::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Actor {
    Ann,
    Bob,
    Cat,
    /// The others are agents.
    Person,
}

/// Each number picks among the lines or blocks that the file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    Change(u8),
    Add(u8),
    Delete(u8),
    AddImport,
    DeleteImport(u8),
    Clear,
}

/// The text that a saver edits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum From {
    Fresh,
    /// What it last read or wrote.
    OldCopy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    InPlace,
    /// In place, with a write for every so many lines.
    Pieces(u8),
    /// Through a temporary file that is not governed.
    Scratch,
    /// Through one that is.
    Temporary,
    /// As vim does, moving the original aside.
    Backup,
    Unlink,
    /// As `mv` does from another filesystem.
    Mv,
    /// `: > f; cat new >> f`, in a shell that does not see the first fail.
    Truncate,
    /// The writer is killed before its last block.
    Killed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Git {
    CommitAll,
    /// With the untracked files.
    Stash,
    Pop,
    Checkout(&'static str),
    ResetHard,
    /// Back by one commit, whose changes stay in the tree.
    ResetSoft,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    KillBeforeOutcome,
    KillBeforeApplied,
    DiskFull,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Read(Actor, &'static str),
    /// Opens the file, and keeps the old copy.
    Grep(Actor, &'static str),
    Save(Actor, &'static str, From, Edit, Way),
    Append(Actor, &'static str),
    Remove(Actor, &'static str),
    Move(Actor, &'static str, &'static str),
    Chmod(Actor, &'static str),
    Link(Actor),
    /// Nobody's change, which goes round the mount.
    Bypass(&'static str, Edit),
    Run(Actor, Git),
    /// `leasefs commit`.
    Commit(Actor),
    UndoLast(Actor),
    UndoAll(Actor),
    Retry(Actor),
    /// The first takes the work of the second's last session that has ended, or else its live one's.
    Adopt(Actor, Actor),
    Release(Actor),
    /// The actor comes back as a new session.
    Exit(Actor),
    /// In milliseconds.
    Wait(i64),
    Kill,
    Restart,
    /// The fault strikes the next step, after so many of its system calls.
    Inject(Fault, u8),
    /// If two saves by different actors follow, the second comes after so many calls of the first.
    Race(u8),
    /// Checks rule 1. Asking makes the engine catch up, so not every scenario asks at every step.
    Audit,
}

pub const LINK: &str = "link";
const PYTHON: [&str; 5] = ["a.py", "a.py", "pkg/b.py", "c.py", "lib/b.py"];
const FILES: [&str; 8] = [
    "a.py",
    "a.py",
    "a.py",
    "pkg/b.py",
    "c.py",
    "lib/b.py",
    "notes.txt",
    "deps.lock",
];

struct Dice {
    bytes: blake3::OutputReader,
    /// Most of a scenario is about one file, so that its sessions meet.
    favourite: &'static str,
}

impl Dice {
    fn below(&mut self, bound: u8) -> u8 {
        let mut bytes = [0; 2];
        self.bytes.fill(&mut bytes);
        (u16::from_le_bytes(bytes) % u16::from(bound)) as u8
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.below(choices.len() as u8))]
    }

    fn actor(&mut self) -> Actor {
        self.pick(&[Ann, Ann, Ann, Bob, Bob, Bob, Cat, Person])
    }

    fn file(&mut self) -> &'static str {
        match self.below(5) {
            0 => self.pick(&FILES),
            _ => self.favourite,
        }
    }

    fn edit(&mut self) -> Edit {
        let place = self.below(6);
        match self.below(20) {
            0..10 => Change(place),
            10..14 => Add(place),
            14..16 => Delete(place),
            16..18 => AddImport,
            18 => DeleteImport(place),
            _ => Clear,
        }
    }

    fn save(&mut self, actor: Actor) -> Step {
        let pieces = Pieces(1 + self.below(4));
        let ways = [
            InPlace, InPlace, pieces, pieces, Scratch, Temporary, Backup, Backup, Unlink, Mv,
            Truncate, Killed,
        ];
        let from = self.pick(&[Fresh, OldCopy]);
        Save(actor, self.file(), from, self.edit(), self.pick(&ways))
    }

    fn steps(&mut self) -> Vec<Step> {
        let (actor, file) = (self.actor(), self.file());
        let step = match self.below(100) {
            0..34 => self.save(actor),
            34..39 => {
                let other = self.actor();
                return vec![Race(self.below(4)), self.save(actor), self.save(other)];
            }
            39..42 => Read(actor, file),
            42..46 => Grep(actor, file),
            46..49 => Append(actor, file),
            49..51 => Remove(actor, self.pick(&[file, file, LINK])),
            51..54 => Move(actor, self.pick(&PYTHON), self.pick(&PYTHON)),
            54 => Move(actor, "pkg", "lib"),
            55..57 => Chmod(actor, file),
            57 => Link(actor),
            58 => Bypass(file, self.edit()),
            59..63 => {
                let commands = [CommitAll, CommitAll, Checkout(file), ResetHard, ResetSoft];
                Run(self.pick(&[actor, Person]), self.pick(&commands))
            }
            63..66 => {
                let actor = self.pick(&[actor, Person]);
                let between = if self.below(2) == 0 {
                    self.steps()
                } else {
                    Vec::new()
                };
                return [vec![Run(actor, Stash)], between, vec![Run(actor, Pop)]].concat();
            }
            66..70 => Commit(actor),
            70..73 => UndoLast(actor),
            73..76 => UndoAll(actor),
            76..80 => Retry(actor),
            80..82 => Adopt(actor, self.actor()),
            82..87 => Release(actor),
            87..90 => Exit(actor),
            90..96 => Wait(self.pick(&[100, 300, 300, 3_000, 31 * 60_000])),
            96..99 => Kill,
            _ => Restart,
        };
        if self.below(10) > 0 {
            return vec![step];
        }
        let fault = self.pick(&[KillBeforeOutcome, KillBeforeApplied, DiskFull]);
        let calls = if matches!(step, Save(..) | Run(..)) {
            5
        } else {
            1
        };
        vec![Inject(fault, self.below(calls)), step]
    }
}

pub fn of_seed(seed: u64) -> Vec<Step> {
    let mut dice = Dice {
        bytes: (blake3::Hasher::new().update(&seed.to_le_bytes())).finalize_xof(),
        favourite: "",
    };
    dice.favourite = dice.pick(&FILES);
    let mut steps = vec![Read(Ann, dice.favourite), Read(Bob, dice.favourite)];
    let is_always_audited = dice.below(3) == 0;
    for _ in 0..4 + dice.below(9) {
        steps.extend(dice.steps());
        steps.extend(is_always_audited.then_some(Audit));
    }
    steps
}
