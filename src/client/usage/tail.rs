//! Follows a growing file of JSON lines, reading each byte once.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Default)]
pub struct Tail {
    inode: u64,
    /// The file's length when it was last read.
    length: u64,
    /// Where its first unfinished line starts.
    offset: u64,
    skipped: u64,
    ends_cut_off: bool,
}

impl Tail {
    /// Hands each new line to `understand`, which says whether it could. A last line with no line
    /// end is handed over again once it has grown.
    pub fn read(
        &mut self,
        path: &Path,
        file: &Metadata,
        mut understand: impl FnMut(&[u8]) -> bool,
    ) -> io::Result<()> {
        if file.ino() != self.inode || file.len() < self.offset {
            *self = Self {
                inode: file.ino(),
                ..Self::default()
            };
        }
        if file.len() == self.length {
            return Ok(());
        }
        let mut reader = BufReader::new(File::open(path)?);
        reader.seek(SeekFrom::Start(self.offset))?;
        self.ends_cut_off = false;
        let mut line = Vec::new();
        while reader.read_until(b'\n', &mut line)? > 0 {
            let skipped = !line.trim_ascii().is_empty() && !understand(&line);
            if !line.ends_with(b"\n") {
                self.ends_cut_off = skipped;
                break;
            }
            self.skipped += u64::from(skipped);
            self.offset += line.len() as u64;
            line.clear();
        }
        self.length = file.len();
        Ok(())
    }

    pub fn skipped_lines(&self) -> u64 {
        self.skipped + u64::from(self.ends_cut_off)
    }
}
