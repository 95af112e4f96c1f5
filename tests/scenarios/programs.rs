//! The system calls that each way of saving makes, and git's.

use leasefs_api::FileMode;
use leasefs_mount::protocol::Ending;

use crate::front::{Called, Front, Handle, Who};
use crate::steps::Way;
use crate::texts::blocks;
use crate::world::{File, Tree, differing, set};

/// Gives a peer its chance between two system calls, with the file that is open then.
pub type Pause<'a> = &'a mut dyn FnMut(&mut Front, Option<&mut Handle>);

/// One run of a program.
pub struct Program<'a> {
    pub front: &'a mut Front,
    pub who: &'a Who,
    pub pause: Pause<'a>,
}

/// Whether a path is one that only a save in progress uses.
pub fn is_passing(path: &str) -> bool {
    path.ends_with(['~']) || path.ends_with(".tmp") || path.starts_with("tmp")
}

impl Program<'_> {
    fn write(&mut self, path: &str, mode: FileMode, pieces: &[String], end: Ending) -> Called {
        let mut handle = self.front.open(self.who, path, false, mode)?;
        let mut pieces = pieces.iter().filter(|piece| !piece.is_empty());
        let written = pieces.try_for_each(|piece| {
            (self.pause)(self.front, Some(&mut handle));
            self.front.write(self.who, &mut handle, piece)
        });
        if written.is_ok() {
            (self.pause)(self.front, Some(&mut handle));
        }
        self.front.close(self.who, handle, written, end)
    }

    fn put(&mut self, path: &str, file: &File) -> Called {
        let pieces = std::slice::from_ref(&file.text);
        self.write(path, file.mode, pieces, Ending::Finished)
    }

    pub fn append(&mut self, path: &str, text: &str) -> Called {
        let mut handle = self.front.open(self.who, path, true, FileMode::Regular)?;
        let written = self.front.write(self.who, &mut handle, text);
        (self.front).close(self.who, handle, written, Ending::Finished)
    }

    fn unlink(&mut self, path: &str) -> Called {
        match self.front.remove(self.who, path) {
            Err(libc::ENOENT) => Ok(()),
            result => result,
        }
    }

    /// `Truncate` is two saves, and this is its first.
    pub fn save(&mut self, path: &str, file: &File, way: Way) -> Called {
        let (who, pid) = (self.who, self.who.process.pid);
        match way {
            Way::InPlace | Way::Truncate => self.put(path, file),
            Way::Pieces(size) => {
                let lines: Vec<&str> = file.text.split_inclusive('\n').collect();
                let pieces: Vec<_> = lines.chunks(size.into()).map(<[_]>::concat).collect();
                self.write(path, file.mode, &pieces, Ending::Finished)
            }
            Way::Killed => {
                let mut pieces = blocks(&file.text);
                pieces.pop();
                self.write(path, file.mode, &pieces, Ending::WriterDied)
            }
            Way::Scratch | Way::Temporary => {
                let mut temporary = format!("{path}.{pid}.tmp");
                let mut saved = Ok(());
                if way == Way::Scratch {
                    let disk = &mut self.front.machine.state().disk;
                    set(disk, &temporary, Some(file.clone()));
                } else {
                    temporary = format!("tmp{pid}");
                    saved = self.put(&temporary, file);
                }
                (self.pause)(self.front, None);
                let saved = saved.and_then(|()| self.front.rename(who, &temporary, path));
                self.clean_up(&temporary);
                saved
            }
            Way::Backup => {
                let backup = format!("{path}.~{pid}~");
                match self.front.rename(who, path, &backup) {
                    Ok(()) | Err(libc::ENOENT) => (self.pause)(self.front, None),
                    Err(errno) => return Err(errno),
                }
                let saved = self.put(path, file);
                if saved.is_err() && self.front.machine.file(path).is_none() {
                    let _ = self.front.rename(who, &backup, path);
                }
                self.clean_up(&backup);
                saved
            }
            Way::Unlink | Way::Mv => {
                self.unlink(path)?;
                (self.pause)(self.front, None);
                self.put(path, file)
            }
        }
    }

    fn clean_up(&mut self, path: &str) {
        self.front.fault = None;
        let _ = self.unlink(path);
    }

    /// As git does, it goes on past a file that it cannot write. Gives the files that it wrote.
    pub fn check_out(&mut self, target: &Tree) -> Vec<String> {
        let paths = differing(&self.front.machine.disk(), target);
        let is_written = |path: &String| {
            let written = self.unlink(path).and_then(|()| match target.get(path) {
                None => Ok(()),
                Some(link) if link.mode == FileMode::Symlink => {
                    self.front.symlink(self.who, path, &link.text)
                }
                Some(file) => self.put(path, file),
            });
            written.is_ok()
        };
        paths.into_iter().filter(is_written).collect()
    }
}
