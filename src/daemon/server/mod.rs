//! The engine's process: it takes the front's messages one at a time, and does the I/O that the
//! engine's outputs ask for. Each checkout in the mount has an engine of its own, behind `router`.
//! A panic ends the process, and the front starts another.

mod commands;
mod engines;
mod inputs;
mod log;
mod moved;
mod open;
mod paths;
mod post;
mod removal;
mod renames;
mod router;
mod strays;
mod world;

use std::io;
use std::time::{Duration, Instant};

use leasefs_engine::{Input, encode};
use leasefs_mount::protocol::Outcome;

use crate::link::{EngineEnd, Message};
use engines::Engines;
use open::Opener;
use router::Router;

const TICK: Duration = Duration::from_millis(50);

/// Serves the front that started this process, until that is done with it.
pub fn serve() -> io::Result<()> {
    let (mut front, startup) = EngineEnd::accept()?;
    let mut router = match Opener::new(startup, front.answerer()).and_then(Engines::start) {
        Ok(engines) => Router::new(engines),
        Err(error) => {
            front.ready(Err(error.to_string()));
            return Ok(());
        }
    };
    let answerer = front.answerer();
    front.ready(Ok(router.engines.root().engine.borrow().warnings()));

    let (mut last_tick, mut is_busy) = (Instant::now(), false);
    loop {
        let wait = if is_busy {
            Duration::ZERO
        } else {
            TICK.saturating_sub(last_tick.elapsed())
        };
        let is_tick_due = last_tick.elapsed() >= TICK;
        let received = if is_tick_due {
            Ok(None)
        } else {
            front.receive(wait)
        };
        let message = match received {
            Ok(message) => message,
            Err(error) => {
                router.handle(Input::Stop, None);
                return (error.kind() == io::ErrorKind::UnexpectedEof)
                    .then_some(())
                    .ok_or(error);
            }
        };
        let engines = &mut router.engines;
        let (policy, mut asker, mut program) = (engines.root().fleet.policy(), None, None);
        let input = match message {
            None if is_tick_due && engines.opener.poll() => Input::PolicyChanged,
            None => Input::Tick,
            Some(Message::Event {
                caller,
                event,
                is_repeat,
            }) => {
                program.clone_from(&caller.program);
                inputs::of_event(&engines.sessions, &policy, &caller, event, is_repeat)
            }
            Some(Message::Change {
                id,
                caller,
                change,
                is_repeat,
            }) => {
                (asker, program) = (id, caller.program.clone());
                let setting = (&*policy, &*engines.opener.startup.mount_point);
                match inputs::of_change(
                    &mut engines.sessions,
                    setting,
                    &caller,
                    (change, is_repeat),
                ) {
                    Ok(input) => input,
                    Err(failure) => {
                        id.inspect(|id| {
                            answerer.answer(*id, Outcome::Reply(encode(Err(failure), false)))
                        });
                        continue;
                    }
                }
            }
        };
        let _span = asker.map(|id| tracing::debug_span!("change", id = id.0).entered());
        let is_tick = matches!(input, Input::Tick);
        engines.asker = asker;
        if is_tick && is_tick_due {
            engines.close_missing();
        }
        let outcome = router.handle(input, program.as_deref());
        let mut outputs = std::mem::take(&mut router.engines.outputs);
        if is_tick {
            is_busy = outputs.iter().any(|it| it.tasks.is_busy);
            last_tick = if is_tick_due {
                Instant::now()
            } else {
                last_tick
            };
        }
        for output in &mut outputs {
            post::send(&mut front, output);
        }
        if let Some((id, outcome)) = asker.zip(outcome) {
            answerer.answer(id, outcome);
        }
        let mut open = router.engines.open.values_mut();
        if outputs.iter().any(|it| it.tasks.has_stored_reads)
            && open.all(|it| it.engine.borrow_mut().store_reads())
        {
            front.reads_stored();
        }
        if outputs.iter().any(|it| it.tasks.has_edits) {
            front.wake();
        }
    }
}
