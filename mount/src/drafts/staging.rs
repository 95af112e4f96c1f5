//! The bytes of a draft: a landed version at first, and an unnamed copy once they are changed.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use rustix::fs::FallocateFlags;

use crate::disk::Bytes;

/// Makes the unnamed file that a draft is staged in.
pub type Scratch<'a> = &'a dyn Fn() -> io::Result<File>;

/// From this size, a file that is only added to is not copied.
const LONG: u64 = 256 << 10;

pub struct Staging {
    bytes: Bytes,
    /// Whether `bytes.file` is the draft's own, and may be written.
    is_copy: bool,
    is_changed: bool,
    /// The version that the draft started from, while it has only been added to.
    extends: Option<Bytes>,
    /// The start of the text, while the draft's own file has a hole in its place.
    uncopied: Option<Bytes>,
    progress: Progress,
}

impl Staging {
    pub fn new(version: Bytes) -> Staging {
        Staging {
            extends: Some(version.clone()),
            bytes: version,
            is_copy: false,
            is_changed: false,
            uncopied: None,
            progress: Progress::default(),
        }
    }

    /// They lack the start that is [`Self::uncopied`].
    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub fn uncopied(&self) -> Option<Bytes> {
        self.uncopied.clone()
    }

    /// The bytes, with nothing left out.
    pub fn complete(&mut self) -> io::Result<Bytes> {
        if let Some(start) = &self.uncopied {
            let mut copy = &*self.bytes.file;
            copy.rewind()?;
            start.copy_to(0, &mut copy)?;
            self.uncopied = None;
        }
        Ok(self.bytes())
    }

    /// The file that was not copied has been given the rest.
    pub fn mark_appended(&mut self) {
        if let Some(start) = self.uncopied.take() {
            (self.bytes.file, self.is_copy) = (start.file, false);
        }
    }

    pub fn is_changed(&self) -> bool {
        self.is_changed
    }

    pub fn extends(&self) -> Option<&Bytes> {
        self.extends.as_ref()
    }

    /// The draft's own file, once it has one.
    pub fn copy(&self) -> Option<Arc<File>> {
        self.is_copy.then(|| Arc::clone(&self.bytes.file))
    }

    /// Writes at `offset`, or else at the end.
    pub fn write(&mut self, offset: Option<u64>, data: &[u8], scratch: Scratch) -> io::Result<()> {
        let offset = offset.unwrap_or(self.bytes.size);
        let end = offset + data.len() as u64;
        self.change_from(offset, scratch)?
            .write_all_at(data, offset)?;
        self.progress.wrote(offset, end, self.bytes.size);
        self.bytes.size = self.bytes.size.max(end);
        Ok(())
    }

    pub fn truncate(&mut self, size: u64, scratch: Scratch) -> io::Result<()> {
        let before = self.bytes.size;
        self.bytes.size = before.min(size);
        let file = self.change_from(size, scratch)?;
        // ext4 flushes a file at close once it has been truncated to nothing, even if it was empty.
        if size > 0 || file.metadata()?.len() > 0 {
            file.set_len(size)?;
        }
        self.progress.resized(before, size);
        self.bytes.size = size;
        Ok(())
    }

    pub fn allocate(
        &mut self,
        mode: FallocateFlags,
        offset: u64,
        length: u64,
        scratch: Scratch,
    ) -> io::Result<()> {
        let file = self.change_from(offset, scratch)?;
        rustix::fs::fallocate(file, mode, offset, length)?;
        let size = file.metadata()?.len();
        self.progress.resized(self.bytes.size, size);
        self.progress.judged = self.progress.judged.min(offset);
        self.bytes.size = size;
        Ok(())
    }

    /// Starts over from `version`, keeping what was appended to the earlier one.
    pub fn rebase(&mut self, version: Bytes, scratch: Scratch) -> io::Result<()> {
        let mut rebased = Staging::new(version);
        if let Some(base) = self.extends.as_ref().filter(|_| self.is_changed) {
            let mut file = rebased.change_from(u64::MAX, scratch)?;
            self.bytes.copy_to(base.size, &mut file)?;
            rebased.bytes.size = file.stream_position()?;
            rebased.progress.written = rebased.bytes.size;
        }
        *self = rebased;
        Ok(())
    }

    /// The draft's file may now be the one on the disk, so the next change makes a new copy.
    pub fn mark_landed(&mut self) {
        *self = Staging::new(self.bytes());
    }

    /// How many bytes count as the start of the file to come, and how many of those are as they
    /// were at the last call.
    pub fn take_progress(&mut self) -> (u64, u64) {
        self.progress.take()
    }

    pub fn judge_afresh(&mut self) {
        self.progress.judged = 0;
    }

    fn change_from(&mut self, offset: u64, scratch: Scratch) -> io::Result<&File> {
        if !self.is_copy {
            let copy = scratch()?;
            if (LONG..=offset).contains(&self.bytes.size) && self.extends.is_some() {
                copy.set_len(self.bytes.size)?;
                (&copy).seek(SeekFrom::End(0))?;
                self.uncopied = Some(self.bytes());
            } else {
                self.bytes.copy_to(0, &mut &copy)?;
            }
            self.bytes.file = Arc::new(copy);
            self.is_copy = true;
        }
        if self
            .uncopied
            .as_ref()
            .is_some_and(|start| offset < start.size)
        {
            self.complete()?;
        }
        self.is_changed = true;
        self.extends.take_if(|base| offset < base.size);
        Ok(&self.bytes.file)
    }
}

/// How much of a draft can be taken for the start of the file to come.
#[derive(Debug, Default)]
struct Progress {
    written: u64,
    /// Where the zeros start that a seek or an extension left. They prove nothing yet.
    gap: Option<u64>,
    judged: u64,
}

impl Progress {
    fn wrote(&mut self, offset: u64, end: u64, size: u64) {
        self.written = self.written.max(end);
        self.judged = self.judged.min(offset);
        self.gap = match self.gap {
            None => (offset > size).then_some(size),
            Some(gap) if (offset..end).contains(&gap) => (end < size).then_some(end),
            unfilled => unfilled,
        };
    }

    fn resized(&mut self, before: u64, size: u64) {
        self.written = self.written.min(size);
        self.judged = self.judged.min(size);
        self.gap = self.gap.or(Some(before)).filter(|gap| *gap < size);
    }

    fn take(&mut self) -> (u64, u64) {
        let written = self.written.min(self.gap.unwrap_or(u64::MAX));
        let unchanged = std::mem::replace(&mut self.judged, written);
        (written, unchanged.min(written))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rewrite_of_earlier_bytes_is_judged_again() {
        let mut progress = Progress::default();
        progress.wrote(0, 7, 0);
        assert_eq!(progress.take(), (7, 0));
        progress.wrote(7, 14, 7);
        assert_eq!(progress.take(), (14, 7));
        progress.wrote(3, 5, 14);
        assert_eq!(progress.take(), (14, 3));
    }

    #[test]
    fn a_gap_ends_the_prefix_until_it_is_filled() {
        let mut progress = Progress::default();
        progress.resized(0, 20);
        progress.wrote(10, 20, 20);
        assert_eq!(progress.take(), (0, 0));
        progress.wrote(0, 10, 20);
        assert_eq!(progress.take(), (10, 0));
    }
}
