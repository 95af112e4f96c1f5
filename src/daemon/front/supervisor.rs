//! The thread that starts engines: the first, one after each death, and one for `leasefs restart`.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use crossbeam_channel::{Receiver, Sender, bounded, unbounded};
use leasefs_api::wording::outages::{self, Outage};

use super::binary::Binary;
use super::crashes::{Crashes, Death};
use super::engine_process::{EXIT_LAG, EngineProcess};
use super::relay::Relay;
use crate::link::{FrontEnd, Notice, Notices, Startup};

/// How long an engine that is let go gets to answer what it was asked, and then to exit.
const FAREWELL: Duration = Duration::from_secs(3);

/// The engine's warnings, or why there is none.
type Started = Result<Vec<String>, String>;

enum Order {
    /// The link of the engine with this process id has ended.
    Bury(u32),
    Restart(Binary, Sender<Result<String, String>>),
    Stop(Sender<()>),
}

#[derive(Clone)]
pub struct Supervisor(Sender<Order>);

pub struct FirstStart(Receiver<Started>);

impl FirstStart {
    pub fn wait(self) -> Started {
        self.0.recv().map_err(|error| error.to_string())?
    }
}

impl Supervisor {
    /// `wake` is signalled whenever an engine has chores.
    pub fn start(
        binary: Binary,
        startup: Startup,
        relay: &Arc<Relay>,
        wake: Sender<()>,
    ) -> io::Result<(Self, FirstStart)> {
        let ((orders, queue), (report, first)) = (unbounded(), bounded(1));
        let mut supervision = Supervision {
            binary,
            startup,
            relay: Arc::clone(relay),
            orders: orders.clone(),
            wake,
            engine: None,
            crashes: Crashes::default(),
        };
        let builder = thread::Builder::new().name("supervise".to_owned());
        builder.spawn(move || {
            let started = supervision.start().map_err(Failure::for_mount);
            let is_up = started.is_ok();
            if report.send(started).is_ok() && is_up {
                supervision.serve(&queue);
            }
        })?;
        Ok((Self(orders), FirstStart(first)))
    }

    /// Gives the sentence for the user either way.
    pub fn restart(&self, binary: Binary) -> Result<String, String> {
        let (reply, answer) = bounded(1);
        let _ = self.0.send(Order::Restart(binary, reply));
        answer.recv().map_err(|_| outages::UNMOUNTING)?
    }

    /// Returns once the engine is gone.
    pub fn stop(&self) {
        let (reply, done) = bounded(1);
        let _ = self.0.send(Order::Stop(reply));
        let _ = done.recv();
    }
}

enum Failure {
    /// The engine's own account of why it cannot start.
    Declined(String),
    Broke(String),
}

impl Failure {
    fn cause(self) -> String {
        let (Self::Declined(cause) | Self::Broke(cause)) = self;
        cause
    }

    fn for_mount(self) -> String {
        match self {
            Self::Declined(cause) => cause,
            Self::Broke(cause) => outages::no_first_engine(&cause),
        }
    }
}

struct Supervision {
    binary: Binary,
    startup: Startup,
    relay: Arc<Relay>,
    orders: Sender<Order>,
    wake: Sender<()>,
    /// With when it became ready.
    engine: Option<(EngineProcess, Instant)>,
    crashes: Crashes,
}

impl Supervision {
    fn serve(&mut self, orders: &Receiver<Order>) {
        for order in orders {
            match order {
                Order::Bury(id) => self.end_exited_sessions(id),
                Order::Restart(binary, reply) => drop(reply.send(self.restart(binary))),
                Order::Stop(_done) => {
                    self.dismiss();
                    self.relay.give_up(Outage::Silent);
                    return;
                }
            }
        }
    }

    fn start(&mut self) -> Result<Vec<String>, Failure> {
        let spawned = EngineProcess::spawn(&self.binary).map_err(Failure::Broke)?;
        self.install(spawned)
    }

    fn install(
        &mut self,
        (mut engine, mut notices): (EngineProcess, Notices),
    ) -> Result<Vec<String>, Failure> {
        self.relay.await_receipts();
        let (link, wake, id) = (Arc::clone(&engine.link), self.wake.clone(), engine.id());
        let relay = Arc::clone(&self.relay);
        let heed = move |notice| heed(&notice, &link, &relay, &wake);
        let greeted = engine.greet(&self.startup, &mut notices, &heed);
        let warnings = greeted
            .map_err(Failure::Broke)?
            .map_err(Failure::Declined)?;
        self.startup.is_restart = true;
        let orders = self.orders.clone();
        let listen = move || {
            while let Ok(Some(notice)) = notices.next(Duration::MAX) {
                heed(notice);
            }
            let _ = orders.send(Order::Bury(id));
        };
        let builder = thread::Builder::new().name("watch-engine".to_owned());
        (builder.spawn(listen)).map_err(|error| Failure::Broke(outages::cannot_run(&error)))?;
        self.relay.connect(Arc::clone(&engine.link));
        self.engine = Some((engine, Instant::now()));
        tracing::debug!("engine {id} is ready");
        Ok(warnings)
    }

    fn end_exited_sessions(&mut self, id: u32) {
        let Some((mut engine, since)) = self.engine.take_if(|(engine, _)| engine.id() == id) else {
            return;
        };
        let exit = engine.end(EXIT_LAG);
        tracing::error!("engine {id} is gone: {}", exit.description);
        let death = Death {
            lifetime: since.elapsed(),
            has_answered: self.relay.has_answered(),
            was_killed: exit.was_killed,
        };
        let has_culprit = self.relay.disconnect(Some(&death));
        self.crashes.note(&death, has_culprit);
        self.recover(exit.description);
    }

    /// Starts engines until one comes up, or too many in a row have failed.
    fn recover(&mut self, mut cause: String) {
        while let Some(delay) = self.crashes.delay() {
            thread::sleep(delay);
            let Err(failure) = self.start() else {
                return;
            };
            cause = failure.cause();
            tracing::error!("a new engine did not start: {cause}");
            self.crashes.note(&Death::default(), false);
        }
        self.relay.give_up(Outage::KeepsCrashing(cause));
    }

    fn restart(&mut self, binary: Binary) -> Result<String, String> {
        let declined = |cause: &str| outages::not_restarted(&binary.path, cause);
        // The old engine goes on until the new one has shown that it speaks the protocol.
        let spawned = EngineProcess::spawn(&binary).map_err(|cause| declined(&cause))?;
        let id = spawned.0.id();
        self.dismiss();
        self.crashes = Crashes::default();
        match self.install(spawned).map_err(Failure::cause) {
            Ok(warnings) => {
                self.binary = binary;
                Ok(outages::restarted(&self.binary.path, id, &warnings))
            }
            Err(cause) => {
                let message = declined(&cause);
                self.recover(cause);
                Err(message)
            }
        }
    }

    fn dismiss(&mut self) {
        if let Some((mut engine, _)) = self.engine.take() {
            self.relay.retire(FAREWELL);
            engine.end(FAREWELL);
            self.relay.disconnect(None);
        }
    }
}

fn heed(notice: &Notice, link: &FrontEnd, relay: &Relay, wake: &Sender<()>) {
    match notice {
        Notice::ReadsStored(count) => link.forget_reads(*count),
        // If it is full, chores are due already.
        Notice::Wake => _ = wake.try_send(()),
        Notice::Mail(mail) => relay.mailboxes.post(mail),
        Notice::Ready(_) => {}
    }
}
