//! What the filesystem does: one struct for each group of the kernel's requests.

mod answer;
mod closing;
mod creating;
mod files;
mod handles;
mod listing;
mod locking;
mod lookup;
mod metadata;
mod opening;
mod redirects;
mod removing;
mod setattr;
mod virtual_folder;

use std::sync::Arc;

pub use answer::{Answer, later};
pub use creating::NewInode;
pub use files::Write;
pub use handles::{Opened, can_write};
pub use metadata::Changes;

use crate::drafts::Drafts;
use crate::effects::Effects;

pub struct Operations {
    pub lookups: Arc<lookup::Lookups>,
    pub listings: listing::Listings,
    pub metadata: Arc<metadata::Metadata>,
    pub setattr: Arc<setattr::Setattr>,
    pub opening: Arc<opening::Opening>,
    pub files: Arc<files::Files>,
    pub locking: Arc<locking::Locking>,
    pub closing: Arc<closing::Closing>,
    pub creating: Arc<creating::Creating>,
    pub removing: Arc<removing::Removing>,
}

impl Operations {
    pub fn new(effects: &Arc<Effects>) -> Operations {
        let Effects {
            tree,
            keeper,
            lander,
            owners,
        } = &**effects;
        let drafts = Arc::new(Drafts::new(lander.clone()));
        let handles = Arc::<handles::Handles>::default();
        let redirects = Arc::<redirects::Redirects>::default();
        let virtual_folder = Arc::new(virtual_folder::VirtualFolder {
            effects: effects.clone(),
        });
        let metadata = Arc::new(metadata::Metadata {
            tree: tree.clone(),
            keeper: keeper.clone(),
            drafts: drafts.clone(),
            virtual_folder: virtual_folder.clone(),
            owners: *owners,
        });
        let files = Arc::new(files::Files {
            tree: tree.clone(),
            keeper: keeper.clone(),
            drafts: drafts.clone(),
            handles: handles.clone(),
            virtual_folder: virtual_folder.clone(),
        });
        let locking = Arc::new(locking::Locking {
            tree: tree.clone(),
            keeper: keeper.clone(),
            handles: handles.clone(),
            locks: Default::default(),
            announced: Default::default(),
        });
        let closing = Arc::new(closing::Closing {
            tree: tree.clone(),
            keeper: keeper.clone(),
            drafts: drafts.clone(),
            handles: handles.clone(),
            locking: locking.clone(),
        });
        let opening = Arc::new(opening::Opening {
            tree: tree.clone(),
            lander: lander.clone(),
            drafts: drafts.clone(),
            handles,
            redirects: redirects.clone(),
            files: files.clone(),
            closing: closing.clone(),
            virtual_folder: virtual_folder.clone(),
        });
        Operations {
            lookups: Arc::new(lookup::Lookups {
                tree: tree.clone(),
                lander: lander.clone(),
                drafts: drafts.clone(),
                redirects,
                metadata: metadata.clone(),
                virtual_folder: virtual_folder.clone(),
                choosing: Default::default(),
            }),
            listings: listing::Listings::new(tree.clone(), virtual_folder),
            setattr: Arc::new(setattr::Setattr {
                metadata: metadata.clone(),
                opening: opening.clone(),
                files: files.clone(),
                waker: lander.waker.clone(),
            }),
            creating: Arc::new(creating::Creating {
                tree: tree.clone(),
                lander: lander.clone(),
                drafts: drafts.clone(),
                opening: opening.clone(),
                owners: *owners,
            }),
            removing: Arc::new(removing::Removing {
                tree: tree.clone(),
                lander: lander.clone(),
                drafts,
            }),
            metadata,
            opening,
            files,
            locking,
            closing,
        }
    }
}
