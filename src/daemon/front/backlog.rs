//! The messages that nobody waits for, until the engine takes them. It does no I/O.

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use leasefs_mount::protocol::{Change, Event};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::link::{Caller, Message};

const LIMIT: usize = 64 * 1024;
/// The engine also goes by when a file was read, so a repeat is news after this long.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Backlog {
    messages: VecDeque<Message>,
    reads: usize,
    /// Something other than a read was dropped.
    has_gap: bool,
    /// Who has read what since anything else happened, by hash.
    recent_reads: FxHashSet<u64>,
    recent_since: Option<Instant>,
}

impl Backlog {
    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub fn push(&mut self, message: Message, now: Instant) {
        if let Message::Event {
            caller,
            event: Event::Read { path },
            ..
        } = &message
        {
            if (self.recent_since).is_none_or(|since| now - since > REPEAT_WINDOW) {
                self.forget_recent_reads();
                self.recent_since = Some(now);
            }
            let program = (caller.program.as_ref()).map(|it| (it.stat.process, it.stat.image));
            if !(self.recent_reads).insert(FxBuildHasher.hash_one((program, path))) {
                return;
            }
            self.reads += 1;
        } else {
            self.forget_recent_reads();
        }
        self.messages.push_back(message);
        self.trim();
    }

    /// A file may have changed, or an agent's process may have turned to another chat.
    pub fn forget_recent_reads(&mut self) {
        if !self.recent_reads.is_empty() {
            self.recent_reads = FxHashSet::default();
        }
    }

    pub fn take(&mut self) -> VecDeque<Message> {
        if std::mem::take(&mut self.has_gap) {
            self.messages.push_back(Message::Event {
                caller: Caller::default(),
                event: Event::Bypassed { path: "".into() },
                is_repeat: false,
            });
        }
        self.reads = 0;
        std::mem::take(&mut self.messages)
    }

    /// The engine is gone: its receipts mean nothing to the next, which hears `reads` first.
    pub fn hand_over(&mut self, reads: Vec<Message>) {
        self.messages.retain(|message| !is_receipt(message));
        self.reads += reads.len();
        for read in reads.into_iter().rev() {
            self.messages.push_front(read);
        }
        self.trim();
    }

    /// The last engine's grants have reached the disk, and the next will not hear when. So it must
    /// not take the reads so far for reads of the newest versions.
    pub fn mark_reads_as_repeats(&mut self) {
        for message in &mut self.messages {
            if let Message::Event {
                event: Event::Read { .. },
                is_repeat,
                ..
            } = message
            {
                *is_repeat = true;
            }
        }
        self.forget_recent_reads();
    }

    /// Whoever's read is dropped counts as not having read, which is safe.
    fn trim(&mut self) {
        while self.messages.len() > LIMIT {
            let oldest = if self.reads > 0 {
                self.reads -= 1;
                self.messages.iter().position(is_read)
            } else {
                self.has_gap = true;
                self.messages.iter().position(|it| !is_receipt(it))
            };
            self.messages.remove(oldest.unwrap_or(0));
        }
    }
}

fn event(message: &Message) -> Option<&Event> {
    match message {
        Message::Event { event, .. } => Some(event),
        Message::Change { .. } => None,
    }
}

fn is_read(message: &Message) -> bool {
    matches!(event(message), Some(Event::Read { .. }))
}

fn is_receipt(message: &Message) -> bool {
    matches!(event(message), Some(Event::Applied(_)))
        || matches!(message, Message::Change { change, .. }
            if matches!(change, Change::Failed { .. }))
}

#[cfg(test)]
mod tests {
    use leasefs_mount::protocol::Receipt;

    use super::*;

    const APPLIED: Event = Event::Applied(Receipt(1));

    fn read(path: impl ToString) -> Event {
        Event::Read {
            path: path.to_string().into(),
        }
    }

    fn message(event: Event) -> Message {
        Message::Event {
            caller: Caller::default(),
            event,
            is_repeat: false,
        }
    }

    fn holding(events: impl IntoIterator<Item = Event>) -> Backlog {
        let (mut backlog, now) = (Backlog::default(), Instant::now());
        (events.into_iter()).for_each(|event| backlog.push(message(event), now));
        backlog
    }

    fn taken(mut backlog: Backlog) -> Vec<Event> {
        backlog.take().iter().filter_map(event).cloned().collect()
    }

    #[test]
    fn a_read_is_repeated_only_after_a_landing() {
        let backlog = holding([read("a"), read("a"), APPLIED, read("a")]);
        assert_eq!(taken(backlog), [read("a"), APPLIED, read("a")]);
    }

    #[test]
    fn the_oldest_reads_go_first() {
        let events = taken(holding([APPLIED].into_iter().chain((0..LIMIT).map(read))));
        assert_eq!(events.len(), LIMIT);
        assert_eq!(events[..2], [APPLIED, read(1)]);
    }

    #[test]
    fn dropping_anything_else_is_owned_up_to() {
        let touched = (0..LIMIT).map(|_| Event::Touched { path: "a".into() });
        let events = taken(holding([APPLIED].into_iter().chain(touched)));
        assert_eq!(events.first(), Some(&APPLIED));
        assert_eq!(events.last(), Some(&Event::Bypassed { path: "".into() }));
    }

    #[test]
    fn the_next_engine_hears_old_reads_first_and_no_old_receipt() {
        let mut backlog = holding([APPLIED, read("new")]);
        backlog.hand_over(vec![message(read(1)), message(read(2))]);
        assert_eq!(taken(backlog), [read(1), read(2), read("new")]);
    }
}
