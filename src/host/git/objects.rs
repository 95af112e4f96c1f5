//! Reads objects, loose or packed. gix's own store would resolve its path into the mount.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use gix_hash::oid;
use gix_object::Kind;
use gix_odb::loose;
use gix_odb::pack::{Bundle, cache};
use parking_lot::Mutex;

use super::layout::Layout;

/// Packs that stayed open would keep another checkout's mount busy, and deleted packs on the disk.
const IDLE_LIMIT: Duration = Duration::from_millis(300);
const LARGEST_OBJECT: usize = 512 << 20;

pub(super) struct Objects {
    layout: Arc<Layout>,
    hash: gix_hash::Kind,
    open: Arc<Mutex<Option<Stores>>>,
}

/// What serves one burst of reads.
struct Stores {
    loose: Vec<loose::Store>,
    packs: Vec<Bundle>,
    last_used: Instant,
}

impl Objects {
    pub fn new(layout: &Arc<Layout>, hash: gix_hash::Kind) -> Self {
        Self {
            layout: Arc::clone(layout),
            hash,
            open: Arc::default(),
        }
    }

    /// `None` when the repository has no such object of that kind.
    pub fn read(&self, id: &oid, kind: Kind) -> io::Result<Option<Vec<u8>>> {
        if id.kind() != self.hash {
            return Ok(None);
        }
        let mut open = self.open.lock();
        let mut content = Vec::new();
        let mut found = None;
        match &mut *open {
            Some(stores) => found = stores.find(id, &mut content)?,
            None => self.close_when_idle()?,
        }
        // Git may pack an object between the listing of the packs and the look for a loose one.
        for _ in 0..2 {
            if found.is_none() {
                found = open.insert(self.list_stores()).find(id, &mut content)?;
            }
        }
        Ok((found == Some(kind)).then_some(content))
    }

    fn list_stores(&self) -> Stores {
        let folders = self.folders();
        let options = loose::Options {
            alloc_limit_bytes: Some(LARGEST_OBJECT),
            ..Default::default()
        };
        let packs = (folders.iter())
            .flat_map(|folder| fs::read_dir(folder.join("pack")).into_iter().flatten())
            .filter_map(|entry| Some(entry.ok()?.path()))
            .filter(|file| file.extension().is_some_and(|ending| ending == "idx"))
            // Like git, pass over a pack that is half written or half removed.
            .filter_map(|index| Bundle::at(index, self.hash).ok())
            .map(|Bundle { pack, index }| Bundle {
                pack: pack.with_alloc_limit_bytes(Some(LARGEST_OBJECT)),
                index,
            });
        Stores {
            packs: packs.collect(),
            loose: (folders.iter())
                .map(|folder| loose::Store::at_opts(folder, self.hash, options))
                .collect(),
            last_used: Instant::now(),
        }
    }

    /// The repository's own objects, then those that it borrows.
    fn folders(&self) -> Vec<PathBuf> {
        let layout = &self.layout;
        let mut folders = vec![layout.resolve(&layout.common_dir.join("objects"))];
        let mut done = 0;
        while let Some(folder) = folders.get(done).cloned() {
            let list = fs::read(layout.reach(&folder).join("info/alternates")).unwrap_or_default();
            for other in gix_odb::alternate::parse(&list).unwrap_or_default() {
                let other = layout.resolve(&folder.join(other));
                if !folders.contains(&other) {
                    folders.push(other);
                }
            }
            done += 1;
        }
        folders.iter().map(|folder| layout.reach(folder)).collect()
    }

    fn close_when_idle(&self) -> io::Result<()> {
        let open = Arc::clone(&self.open);
        let watch = move || {
            loop {
                thread::sleep(IDLE_LIMIT);
                let mut open = open.lock();
                open.take_if(|stores| stores.last_used.elapsed() >= IDLE_LIMIT);
                if open.is_none() {
                    break;
                }
            }
        };
        let thread = thread::Builder::new().name("git-idle".to_owned());
        thread.spawn(watch).map(drop)
    }
}

impl Stores {
    fn find(&mut self, id: &oid, content: &mut Vec<u8>) -> io::Result<Option<Kind>> {
        self.last_used = Instant::now();
        let holds_it = |pack: &&Bundle| pack.index.lookup(id).is_some();
        if let Some(pack) = self.packs.iter().find(holds_it) {
            let found = pack.find(id, content, &mut Default::default(), &mut cache::Never);
            return Ok(found.map_err(io::Error::other)?.map(|(data, _)| data.kind));
        }
        for store in &self.loose {
            if let Some(data) = store.try_find(id, content).map_err(io::Error::other)? {
                return Ok(Some(data.kind));
            }
        }
        Ok(None)
    }
}
