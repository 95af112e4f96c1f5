//! `.leasefs/`: a folder at the root that can be opened but is not listed.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;

use super::answer::{Answer, later_if};
use crate::caller::Caller;
use crate::effects::Effects;
use crate::inodes::{FIRST_VIRTUAL, InodeId, Name, ROOT};
use crate::protocol::Request;
use crate::tree::{Attributes, Entry};

const FOLDER: InodeId = FIRST_VIRTUAL;
pub const CONTROL: InodeId = FOLDER + 1;
const FILES: [(InodeId, &str); 4] = [
    (CONTROL, "control"),
    (FOLDER + 2, "inbox"),
    (FOLDER + 3, "status"),
    (FOLDER + 4, "why"),
];
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const LARGEST_REQUEST: usize = 64 << 20;

/// Takes an entry of a listing with the offset after it, or says with false that it is full.
pub type AddEntry<'a> = &'a mut dyn FnMut(&OsStr, u64, &Entry) -> bool;

pub fn slice(text: &[u8], offset: u64, size: usize) -> Vec<u8> {
    let rest = usize::try_from(offset)
        .ok()
        .and_then(|offset| text.get(offset..));
    let rest = rest.unwrap_or_default();
    rest[..rest.len().min(size)].to_vec()
}

/// One open of `control`: a request is written, then its answer is read, whatever the offsets.
#[derive(Default)]
pub struct Conversation {
    request: Vec<u8>,
    answer: Vec<u8>,
    delivered: usize,
}

impl Conversation {
    pub fn hear(&mut self, data: &[u8]) -> io::Result<usize> {
        if self.request.len() + data.len() > LARGEST_REQUEST {
            return Err(Errno::FBIG.into());
        }
        self.request.extend_from_slice(data);
        Ok(data.len())
    }

    fn deliver(&mut self, size: usize) -> Vec<u8> {
        let part = slice(&self.answer, self.delivered as u64, size);
        self.delivered += part.len();
        part
    }
}

pub struct VirtualFolder {
    pub effects: Arc<Effects>,
}

impl VirtualFolder {
    pub fn lookup(&self, name: &Name) -> io::Result<Entry> {
        if name.folder == ROOT {
            return self.entry(FOLDER);
        }
        let file = FILES.iter().find(|file| *name.file == *file.1);
        self.entry(file.ok_or(Errno::NOENT)?.0)
    }

    pub fn list(&self, offset: u64, add: AddEntry) -> io::Result<()> {
        for (next, (id, name)) in (1..).zip(FILES).skip(offset as usize) {
            if !add(OsStr::new(name), next, &self.entry(id)?) {
                break;
            }
        }
        Ok(())
    }

    /// They belong to whoever owns the served folder, and are for nobody else.
    pub fn attributes(&self, id: InodeId) -> io::Result<Attributes> {
        let mut stat = rustix::fs::fstat(self.effects.tree.disk.root())?;
        if !self.effects.owners.is_root {
            stat.st_uid = rustix::process::geteuid().as_raw();
        }
        stat.st_mode = match id {
            FOLDER => libc::S_IFDIR | 0o500,
            CONTROL => libc::S_IFREG | 0o600,
            _ => libc::S_IFREG | 0o400,
        };
        (stat.st_ino, stat.st_nlink, stat.st_size, stat.st_blocks) = (id, 1, 0, 0);
        Ok(Attributes {
            stat,
            lifetime: LIFETIME,
        })
    }

    /// What a file other than `control` says to this reader.
    pub fn text(&self, caller: &Caller, id: InodeId) -> io::Result<Vec<u8>> {
        let (_, name) = FILES.iter().find(|file| file.0 == id).ok_or(Errno::ISDIR)?;
        (self.effects).request(caller, &Request::File((*name).to_owned()))
    }

    /// The first read after a write marks the end of a request.
    pub fn read_answer(
        self: &Arc<Self>,
        caller: Caller,
        conversation: Arc<Mutex<Conversation>>,
        size: usize,
    ) -> io::Result<Answer<Vec<u8>>> {
        let request = std::mem::take(&mut conversation.lock().request);
        later_if(!request.is_empty(), self, move |this| {
            if !request.is_empty() {
                let answer = this.effects.request(&caller, &Request::Control(request))?;
                *conversation.lock() = Conversation {
                    answer,
                    ..Conversation::default()
                };
            }
            Ok(conversation.lock().deliver(size))
        })
        .map(Answer::open_ended)
    }

    fn entry(&self, id: InodeId) -> io::Result<Entry> {
        Ok(Entry {
            inode: Some((id, self.attributes(id)?.stat)),
            name_lifetime: LIFETIME,
            attribute_lifetime: LIFETIME,
        })
    }
}
