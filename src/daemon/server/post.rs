//! Gets the engine's words to callers, or else to the front for their next shell command.

use leasefs_engine::{Mail, Output};
use leasefs_host::sessions::{Origin, tell};

use crate::link::EngineEnd;

/// Call it before the outcome is given.
pub fn send(front: &mut EngineEnd, output: &mut Output) {
    for (who, text) in output.tells.drain(..) {
        // An agent's own standard error leads to a log or a screen, and not to its model.
        let is_heard = tell(&who, &text) && who.is_shell_command;
        let has_hooks = who.chat_id.is_some();
        if !is_heard && !has_hooks && who.origin != Origin::Person {
            let (session, job) = (who.session.clone(), who.job);
            front.post(Mail::Unheard { session, job, text });
        }
    }
    output.mail.drain(..).for_each(|mail| front.post(mail));
}
