//! One engine for each checkout of the mount, from when it is first met until it goes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use leasefs_api::RepoPath;
use leasefs_api::wording::nesting::Nested;
use leasefs_engine::{Input, Output, report};
use leasefs_host::checkouts::{Checkouts, WorkingTree};
use leasefs_host::sessions::{Identity, Origin, Sessions};
use leasefs_mount::protocol::{Event, Outcome, Receipt};

use super::open::{Error, Opened, Opener};
use super::paths;
use crate::link::ChangeId;

/// What one of the front's receipts stands for.
#[derive(Default)]
pub struct Granted {
    /// By the top of the checkout that gave each.
    pub receipts: Vec<(PathBuf, Receipt)>,
    /// A folder is being renamed, with any checkouts in it.
    pub folder: Option<[PathBuf; 2]>,
}

pub struct Engines {
    pub opener: Opener,
    pub checkouts: Arc<Checkouts>,
    /// One for the mount, since a session works in any of its checkouts.
    pub sessions: Sessions,
    /// By their tops. The mount's own, whose top is empty, is always there.
    pub open: BTreeMap<PathBuf, Opened>,
    pub granted: HashMap<Receipt, Granted>,
    issued: u64,
    /// Who waits for the change in hand.
    pub asker: Option<ChangeId>,
    /// What the engines have put out beside outcomes.
    pub outputs: Vec<Output>,
}

impl Engines {
    pub fn start(opener: Opener) -> Result<Self, Error> {
        let (checkouts, remembered) = (Arc::clone(&opener.checkouts), opener.remembered());
        let mut engines = Self {
            opener,
            checkouts: Arc::clone(&checkouts),
            sessions: Sessions::default(),
            open: BTreeMap::new(),
            granted: HashMap::new(),
            issued: 0,
            asker: None,
            outputs: Vec::new(),
        };
        engines.add(checkouts.root())?;
        for top in remembered {
            report("opening a checkout", engines.meet(&checkouts.around(&top)));
        }
        Ok(engines)
    }

    pub fn root(&self) -> &Opened {
        &self.open[Path::new("")]
    }

    /// The tops of the open checkouts at or beneath `folder`, each before those inside it.
    pub fn within(&self, folder: &Path) -> Vec<PathBuf> {
        let tops = self.open.keys().filter(|top| top.starts_with(folder));
        tops.cloned().collect()
    }

    /// Opens a checkout's engine, unless it has one.
    pub fn meet(&mut self, tree: &Arc<WorkingTree>) -> Result<(), String> {
        match self.open.get(&tree.top) {
            Some(opened) if Arc::ptr_eq(&opened.tree, tree) => return Ok(()),
            // It has another git folder now.
            Some(_) => self.stop(&tree.top, Input::Stop),
            None => {}
        }
        let top = &RepoPath(tree.top.clone());
        self.add(tree)
            .map_err(|error| Nested::NotOpened(top, &error.to_string()).to_string())?;
        self.opener.remember(self.open.keys());
        // To the checkout around it, that is as if the folder had come to ignore itself.
        let outer = self.checkouts.around(top.parent().unwrap_or(top));
        if let Ok(inside) = top.strip_prefix(&outer.top) {
            let path = inside.join(".gitignore").into();
            self.tell(&outer.top, &Identity::unknown(), Event::Touched { path });
        }
        Ok(())
    }

    fn add(&mut self, tree: &Arc<WorkingTree>) -> Result<(), Error> {
        let opened = self.opener.open(tree)?;
        opened.fleet.peek(|tx| {
            let present = tx.ledger.presence.iter();
            for session in present.filter(|it| it.origin == Origin::Agent) {
                if let Some(chat) = &session.chat_id {
                    self.sessions.remember_chat(chat, &session.id());
                }
            }
        });
        self.open.insert(tree.top.clone(), opened);
        Ok(())
    }

    /// Ends a nested checkout's engine, with `Input::Stop` or `Input::Gone`.
    pub fn close(&mut self, top: &Path, last: Input) {
        self.stop(top, last);
        self.checkouts.forget(top);
        self.opener.remember(self.open.keys());
    }

    fn stop(&mut self, top: &Path, last: Input) {
        self.handle(top, last);
        self.open.remove(top);
        // Another engine at this place would give the same numbers a new meaning.
        for granted in self.granted.values_mut() {
            granted.receipts.retain(|(giver, _)| giver != top);
        }
    }

    /// Closes the engines of folders that are checkouts no more.
    pub fn close_missing(&mut self) {
        let is_moving = |top: &Path| {
            let mut folders = self.granted.values().flat_map(|it| &it.folder);
            folders.any(|[from, _]| top.starts_with(from))
        };
        let mut missing = self.within(Path::new(""));
        missing.retain(|top| !is_moving(top) && self.checkouts.around(top).top != *top);
        for top in missing {
            self.close(&top, Input::Gone);
        }
    }

    /// The input's paths are from `top`. The outcome's are from the mount's root, and its receipt is
    /// still the engine's own. A question for the log gives none, and is answered from there.
    pub fn handle(&mut self, top: &Path, input: Input) -> Option<Outcome> {
        let opened = self.open.get_mut(top)?;
        let is_tick = matches!(input, Input::Tick);
        let mut output = opened.engine.borrow_mut().handle(Timestamp::now(), input);
        opened.has_edits = output.tasks.has_edits || (opened.has_edits && !is_tick);
        if let Some(question) = self.asker.zip(output.question.take()) {
            report("asking the log", opened.shared.questions.send(question));
        }
        let mut outcome = output.outcome.take();
        outcome.iter_mut().for_each(|it| paths::lift(top, it));
        self.outputs.push(output);
        outcome
    }

    pub fn tell(&mut self, top: &Path, who: &Arc<Identity>, event: Event) {
        let input = Input::Event {
            who: Arc::clone(who),
            event,
            repeats: None,
        };
        self.handle(top, input);
    }

    pub fn handle_everywhere(&mut self, input: impl Fn() -> Input) {
        for top in self.within(Path::new("")) {
            self.handle(&top, input());
        }
    }

    /// As `handle`, for an outcome that goes to the front.
    pub fn ask(&mut self, top: &Path, input: Input) -> Option<Outcome> {
        let mut outcome = self.handle(top, input)?;
        if let Outcome::Land(receipt, _) | Outcome::Edit { receipt, .. } = &mut outcome {
            *receipt = self.issue(Granted {
                receipts: vec![(top.to_owned(), *receipt)],
                folder: None,
            });
        }
        Some(outcome)
    }

    pub fn issue(&mut self, granted: Granted) -> Receipt {
        self.issued += 1;
        self.granted.insert(Receipt(self.issued), granted);
        Receipt(self.issued)
    }

    /// For the caller's standard error.
    pub fn say(&mut self, who: &Arc<Identity>, text: &str) {
        self.outputs.push(Output {
            tells: vec![(Arc::clone(who), format!("leasefs: {text}"))],
            ..Output::default()
        });
    }
}
