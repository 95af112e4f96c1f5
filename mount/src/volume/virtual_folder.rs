//! `.leasefs/`: a folder at the root that can be opened but is not listed.

use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::{RecvTimeoutError, bounded};
use fuser::FopenFlags;
use parking_lot::Mutex;
use rustix::fs::OFlags;
use rustix::io::Errno;

use super::files::can_write;
use super::handles::{Handle, Opened};
use super::{Attributes, Entry, Step, Volume};
use crate::gate::Caller;
use crate::process::{self, SIGNAL_POLL};
use crate::tree::{FIRST_VIRTUAL, Name, NodeId, ROOT};

pub const FOLDER_NAME: &str = ".leasefs";
const FOLDER: NodeId = FIRST_VIRTUAL;
const CONTROL: NodeId = FOLDER + 1;
const FILES: [(NodeId, &str); 4] = [
    (CONTROL, "control"),
    (FOLDER + 2, "inbox"),
    (FOLDER + 3, "status"),
    (FOLDER + 4, "why"),
];
const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);
const LARGEST_REQUEST: usize = 64 << 20;

pub fn is_virtual(id: NodeId) -> bool {
    (FOLDER..=FOLDER + FILES.len() as u64).contains(&id)
}

/// Whether `name` is the folder or inside it.
pub fn covers(name: &Name) -> bool {
    name.folder == FOLDER || (name.folder == ROOT && *name.file == *FOLDER_NAME)
}

pub fn forbid(name: &Name) -> io::Result<()> {
    if covers(name) {
        return Err(Errno::PERM.into());
    }
    Ok(())
}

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

impl Volume {
    pub(super) fn lookup_virtual(&self, caller: Caller, name: &Name) -> io::Result<Entry> {
        if name.folder == ROOT {
            return self.virtual_entry(FOLDER);
        }
        match FILES.iter().find(|file| *name.file == *file.1) {
            Some((id, _)) => self.virtual_entry(*id),
            None if self.is_announcer(caller) => self.lookup_alias(),
            None => Err(Errno::NOENT.into()),
        }
    }

    pub(super) fn list_virtual(
        &self,
        offset: u64,
        add: &mut dyn FnMut(&OsStr, u64, &Entry) -> bool,
    ) -> io::Result<()> {
        for (next, (id, name)) in (1..).zip(FILES).skip(offset as usize) {
            if !add(OsStr::new(name), next, &self.virtual_entry(id)?) {
                break;
            }
        }
        Ok(())
    }

    /// They belong to whoever owns the served folder, and are for nobody else.
    pub(super) fn virtual_attributes(&self, id: NodeId) -> io::Result<Attributes> {
        let mut stat = rustix::fs::fstat(self.disk.root())?;
        if !self.is_root {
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

    pub(super) fn open_virtual(
        &self,
        caller: Caller,
        id: NodeId,
        flags: OFlags,
    ) -> io::Result<Step<Opened>> {
        let direct = FopenFlags::FOPEN_DIRECT_IO | FopenFlags::FOPEN_NOFLUSH;
        if id == CONTROL {
            return Ok(Step::Done(
                self.handles.add(Handle::Control(Arc::default()), direct),
            ));
        }
        let (_, name) = FILES
            .into_iter()
            .find(|file| file.0 == id)
            .ok_or(Errno::ISDIR)?;
        if can_write(flags) {
            return Err(Errno::ACCESS.into());
        }
        Step::later(move |volume| {
            let text = volume.gate.virtual_file(caller, name).ok_or(Errno::NOENT)?;
            Ok(volume.handles.add(Handle::Text(text.into()), direct))
        })
    }

    pub(super) fn read_answer(
        &self,
        caller: Caller,
        conversation: Arc<Mutex<Conversation>>,
        size: usize,
    ) -> io::Result<Step<Vec<u8>>> {
        let request = std::mem::take(&mut conversation.lock().request);
        self.run(!request.is_empty(), move |volume| {
            if !request.is_empty() {
                let answer = volume.ask_gate(caller, request)?;
                *conversation.lock() = Conversation {
                    answer,
                    ..Conversation::default()
                };
            }
            Ok(conversation.lock().deliver(size))
        })
    }

    /// Asks on another worker: not even SIGKILL ends a caller before its request is answered.
    fn ask_gate(&self, caller: Caller, request: Vec<u8>) -> io::Result<Vec<u8>> {
        let (sender, answer) = bounded(1);
        let gate = Arc::clone(&self.gate);
        self.workers
            .run(move || drop(sender.send(gate.control(caller, &request))));
        loop {
            match answer.recv_timeout(SIGNAL_POLL) {
                Ok(answer) => return Ok(answer),
                Err(RecvTimeoutError::Disconnected) => return Err(Errno::IO.into()),
                Err(_) if process::is_told_to_stop(caller) => return Err(Errno::INTR.into()),
                Err(_) => {}
            }
        }
    }

    fn virtual_entry(&self, id: NodeId) -> io::Result<Entry> {
        Ok(Entry {
            node: Some((id, self.virtual_attributes(id)?.stat)),
            name_lifetime: LIFETIME,
            attribute_lifetime: LIFETIME,
        })
    }
}
