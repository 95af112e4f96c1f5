//! What the engine has to say besides an outcome.

use std::collections::BTreeMap;
use std::sync::Arc;

use leasefs_host::sessions::Identity;

use crate::mail::Mail;

#[derive(Default)]
pub struct Outbox {
    /// Text for callers' standard error, which goes out before the outcome.
    tells: Vec<(Arc<Identity>, String)>,
    mail: Vec<Mail>,
    /// What `status` warns of, by subject.
    warnings: BTreeMap<&'static str, String>,
}

impl Outbox {
    pub fn tell(&mut self, who: &Arc<Identity>, text: String) {
        self.tells.push((Arc::clone(who), text));
    }

    pub fn take_tells(&mut self) -> Vec<(Arc<Identity>, String)> {
        std::mem::take(&mut self.tells)
    }

    pub fn post(&mut self, mail: Mail) {
        self.mail.push(mail);
    }

    pub fn take_mail(&mut self) -> Vec<Mail> {
        std::mem::take(&mut self.mail)
    }

    /// It stays until it is withdrawn, or replaced by another on the same subject.
    pub fn warn(&mut self, subject: &'static str, warning: String) {
        self.warnings.insert(subject, warning);
    }

    pub fn withdraw_warning(&mut self, subject: &str) {
        self.warnings.remove(subject);
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.warnings.values().cloned()
    }
}
