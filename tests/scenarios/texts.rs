//! The files' texts. No line is ever written twice, so a line alone tells who wrote it.
//!
//! A line fills a *slot*, named by what stands before its ` = `. A *block* is a function with its
//! slots, or in a file that is not Python, a single line.

use std::collections::BTreeMap;

use leasefs_api::FileMode;

use crate::steps::Edit;
use crate::world::{File, Tree};

pub type Slots<'t> = BTreeMap<&'t str, &'t str>;

pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}

pub fn slot_of(line: &str) -> &str {
    line.split_once(" = ").map_or(line, |(slot, _)| slot)
}

pub fn slots(text: &str) -> Slots<'_> {
    lines(text).map(|line| (slot_of(line), line)).collect()
}

pub fn has_a_slot_twice(text: &str) -> bool {
    slots(text).len() < lines(text).count()
}

pub fn block_of(slot: &str) -> &str {
    let name = slot.strip_prefix("def ").unwrap_or(slot);
    name.split(['(', '_']).next().unwrap_or(name)
}

/// Each with the blank lines before it.
pub fn blocks(text: &str) -> Vec<String> {
    let mut blocks: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match blocks.last_mut() {
            Some(last) if line.starts_with(' ') || last.trim().is_empty() => *last += line,
            _ => blocks.push(line.to_owned()),
        }
    }
    blocks
}

/// Numbers the lines that it writes.
#[derive(Default)]
pub struct Pen(u32);

impl Pen {
    pub fn number(&mut self) -> u32 {
        self.0 += 1;
        self.0
    }

    pub fn block(&mut self, path: &str) -> String {
        let n = self.number();
        if path.ends_with(".py") {
            format!("\ndef f{n}():\n    f{n}_a = {n}\n    f{n}_b = {n}\n")
        } else {
            format!("key{n} = {n}\n")
        }
    }

    pub fn first_commit(&mut self) -> Tree {
        let sizes = [
            ("a.py", 3),
            ("pkg/b.py", 2),
            ("notes.txt", 3),
            ("deps.lock", 2),
        ];
        let file = |(path, blocks): (&str, usize)| {
            let text: String = (0..blocks).map(|_| self.block(path)).collect();
            let text = match path {
                "a.py" => self.edit(path, &text, Edit::AddImport),
                _ => text,
            };
            (path.to_owned(), File::new(&text, FileMode::Regular))
        };
        sizes.map(file).into()
    }

    /// An edit that has nothing to work on adds a block.
    pub fn edit(&mut self, path: &str, text: &str, edit: Edit) -> String {
        let mut blocks = blocks(text);
        let is_import = |block: &&String| block.trim_start().starts_with("import");
        let imports = blocks.iter().take_while(is_import).count();
        let others = blocks.len() - imports;
        let values: Vec<&str> = lines(text).filter(|line| line.contains(" = ")).collect();
        match edit {
            Edit::Change(place) if !values.is_empty() => {
                let old = values[usize::from(place) % values.len()];
                let new = format!("{} = {}\n", slot_of(old), self.number());
                return text.replacen(&format!("{old}\n"), &new, 1);
            }
            Edit::Delete(place) if others > 0 => {
                blocks.remove(imports + usize::from(place) % others);
            }
            Edit::AddImport if path.ends_with(".py") => {
                blocks.insert(imports, format!("import m{}\n", self.number()));
            }
            Edit::DeleteImport(place) if imports > 0 => {
                blocks.remove(usize::from(place) % imports);
            }
            Edit::Clear => blocks.clear(),
            Edit::Add(place) => {
                let place = imports + usize::from(place) % (others + 1);
                blocks.insert(place, self.block(path));
            }
            _ => blocks.push(self.block(path)),
        }
        blocks.concat()
    }
}
