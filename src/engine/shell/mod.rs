//! The engine's process: it takes the front's messages one at a time, and does the I/O that the
//! engine's outputs ask for. A panic ends it, and the front starts another.

mod inputs;
mod log;
mod open;
mod post;
mod world;

use std::io;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use leasefs_mount::protocol::Outcome;

use super::dispatch::{Input, encode};
use crate::link::{EngineEnd, Message};
use crate::sessions::{Origin, Sessions};
use open::Opened;

const TICK: Duration = Duration::from_millis(50);

/// Serves the front that started this process, until that is done with it.
pub fn serve() -> io::Result<()> {
    let (mut front, greeting) = EngineEnd::accept()?;
    let Opened {
        mut engine,
        fleet,
        log,
        mut rules,
    } = match open::open(&greeting) {
        Ok(opened) => opened,
        Err(error) => {
            front.ready(Err(error.to_string()));
            return Ok(());
        }
    };
    let (answerer, questions) = (front.answerer(), log::start(log, front.answerer())?);
    let mut sessions = Sessions::default();
    fleet.peek(|tx| {
        for session in tx
            .ledger
            .presence
            .iter()
            .filter(|it| it.origin == Origin::Agent)
        {
            session
                .chat_id
                .iter()
                .for_each(|chat| sessions.remember_chat(chat, &session.id()));
        }
    });
    front.ready(Ok(engine.warnings()));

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
                engine.handle(Timestamp::now(), Input::Stop);
                return (error.kind() == io::ErrorKind::UnexpectedEof)
                    .then_some(())
                    .ok_or(error);
            }
        };
        let (policy, mut asker) = (fleet.policy(), None);
        let input = match message {
            None if is_tick_due && rules.poll() => Input::PolicyChanged,
            None => Input::Tick,
            Some(Message::Event {
                caller,
                event,
                is_repeat,
            }) => inputs::of_event(&sessions, &policy, &caller, event, is_repeat),
            Some(Message::Change {
                id,
                caller,
                change,
                is_repeat,
            }) => {
                asker = id;
                let setting = (&*policy, &*greeting.mount_point);
                match inputs::of_change(&mut sessions, setting, &caller, (change, is_repeat)) {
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
        let mut output = engine.handle(Timestamp::now(), input);
        if is_tick {
            is_busy = output.chores.is_busy;
            last_tick = if is_tick_due {
                Instant::now()
            } else {
                last_tick
            };
        }
        post::send(&mut front, &mut output);
        if let Some((id, outcome)) = asker.zip(output.outcome) {
            answerer.answer(id, outcome);
        } else if let Some(question) = asker.zip(output.question) {
            questions
                .send(question)
                .map_err(|_| io::ErrorKind::BrokenPipe)?;
        }
        if output.chores.has_stored_reads {
            front.reads_stored();
        }
        if output.chores.has_edits {
            front.wake();
        }
    }
}
