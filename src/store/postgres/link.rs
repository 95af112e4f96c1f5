//! Keeps one connection alive on a thread of its own, and bounds every wait for it.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Sender, bounded};
use parking_lot::Mutex;
use tokio::runtime::{self, Handle};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{sleep, timeout};

use super::member::Member;
use super::server::Server;
use super::session::Session;
use crate::StoreError;

const CONNECT_LIMIT: Duration = Duration::from_secs(4);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Otherwise every commit would make every daemon read, and a busy fleet would do little else.
const SIGNAL_SPACING: Duration = Duration::from_millis(100);

/// The live connection, or why there is none.
type State = Arc<Mutex<Result<Arc<Member>, StoreError>>>;

pub struct Link {
    pub server: Server,
    runtime: Handle,
    state: State,
    /// Dropping it ends the thread.
    _stop: oneshot::Sender<()>,
}

impl Link {
    /// Returns after the first attempt to connect.
    pub fn start(server: Server, fleet: &str, changed: Sender<()>) -> Result<Self, StoreError> {
        let no_thread =
            |error| StoreError::Other(format!("cannot start the database thread: {error}"));
        let runtime = runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(no_thread)?;
        let (stop, stopped) = oneshot::channel();
        let (attempted, first_attempt) = bounded(1);
        let link = Self {
            server: server.clone(),
            runtime: runtime.handle().clone(),
            state: Arc::new(Mutex::new(Err(no_answer()))),
            _stop: stop,
        };
        let state = link.state.clone();
        runtime.spawn(stay_connected(
            server,
            fleet.to_owned(),
            state,
            changed,
            attempted,
        ));
        thread::Builder::new()
            .name("postgres".into())
            .spawn(move || runtime.block_on(stopped))
            .map_err(no_thread)?;

        let _ = first_attempt.recv();
        match link.member() {
            Err(error @ StoreError::Other(_)) => Err(error),
            _ => Ok(link),
        }
    }

    /// Fails at once while the database is known to be out of reach.
    pub fn member(&self) -> Result<Arc<Member>, StoreError> {
        self.state.lock().clone()
    }

    /// Gives up on a connection whose state is unknown. A new one follows by itself.
    pub fn abandon(&self, member: &Arc<Member>, why: &StoreError) {
        let mut state = self.state.lock();
        if state.as_ref().is_ok_and(|live| Arc::ptr_eq(live, member)) {
            *state = Err(why.clone());
        }
        member.session.close();
    }

    /// Runs `work` on the database thread. `None` means that it did not end within `limit`.
    pub fn run<T: Send + 'static>(
        &self,
        limit: Duration,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = bounded(1);
        let task = self.runtime.spawn(async move {
            let _ = sender.send(work.await);
        });
        outcome
            .recv_timeout(limit)
            .inspect_err(|_| task.abort())
            .ok()
    }
}

pub fn no_answer() -> StoreError {
    StoreError::Unreachable("it did not answer in time".into())
}

async fn stay_connected(
    server: Server,
    fleet: String,
    state: State,
    changed: Sender<()>,
    attempted: Sender<()>,
) {
    let notified = spaced_out(changed.clone());
    let mut pause = FIRST_PAUSE;
    loop {
        let (alive, closed) = oneshot::channel::<()>();
        let attempt = timeout(CONNECT_LIMIT, async {
            let session = Session::connect(&server, Some(notified.clone()), alive).await?;
            Member::join(session, &fleet).await.map(Arc::new)
        });
        let outcome = attempt.await.unwrap_or_else(|_| Err(no_answer()));
        let connected = outcome.is_ok();
        *state.lock() = outcome;
        let _ = attempted.try_send(());
        if connected {
            let _ = changed.try_send(());
            let _ = closed.await;
            *state.lock() = Err(StoreError::Unreachable("the connection was lost".into()));
            let _ = changed.try_send(());
            pause = FIRST_PAUSE;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

/// Passes a signal on at once, and any that follow closely as one.
fn spaced_out(changed: Sender<()>) -> mpsc::Sender<()> {
    let (sender, mut signals) = mpsc::channel(1);
    tokio::spawn(async move {
        while signals.recv().await.is_some() {
            let _ = changed.try_send(());
            sleep(SIGNAL_SPACING).await;
        }
    });
    sender
}
