//! One connection to PostgreSQL: its settings, the schema, and what its errors mean.

use std::error::Error as _;
use std::future::poll_fn;
use std::io;

use leasefs_api::printable;
use tokio::sync::mpsc::Sender;
use tokio::task::AbortHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;
use tokio_postgres::{AsyncMessage, Client};

use super::server::Server;
use crate::StoreError;

/// Only ever appended to. Their number is the format version.
const MIGRATIONS: &[&str] = &[include_str!("fleet-1.sql")];

/// The first half of every advisory lock's key ("leas"). The second is the fleet, or 0 for set-up.
pub const LOCK_SPACE: i32 = 0x6c65_6173;

/// The server ends a session that goes quiet while it holds the lock. That is the fence: the
/// transaction can never commit afterwards. The TCP settings cover a cut in mid-message.
const SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '2s';
    SET tcp_user_timeout = '3s';
    SET tcp_keepalives_idle = 2;
    SET tcp_keepalives_interval = 1;
    SET statement_timeout = '5s';
    SET default_transaction_isolation = 'read committed';
    SET jit = off;";

/// The socket closes when this is dropped.
pub struct Session {
    pub client: Client,
    driver: AbortHandle,
}

impl Session {
    /// `changed` is signalled for each notification. `closed` is dropped when the connection ends.
    pub async fn connect(
        server: &Server,
        changed: Option<Sender<()>>,
        closed: impl Send + 'static,
    ) -> Result<Self, StoreError> {
        let (client, mut connection) = server.config.connect(server.tls.clone()).await?;
        let driver = tokio::spawn(async move {
            let _closed = closed;
            while let Some(Ok(message)) = poll_fn(|cx| connection.poll_message(cx)).await {
                if let (AsyncMessage::Notification(_), Some(changed)) = (message, &changed) {
                    let _ = changed.try_send(());
                }
            }
        });
        let session = Self {
            client,
            driver: driver.abort_handle(),
        };
        session.client.batch_execute(SETTINGS).await?;
        Ok(session)
    }

    /// Drops the socket without a goodbye, which a dead peer would never take.
    pub fn close(&self) {
        self.driver.abort();
    }

    /// Brings the schema up to date, and gives the fleet's number. After a failure the session may
    /// be inside a transaction, and must be dropped.
    pub async fn join(&self, fleet: &str) -> Result<i32, StoreError> {
        let client = &self.client;
        let lock = format!("BEGIN; SELECT pg_advisory_xact_lock({LOCK_SPACE}, 0)");
        client.batch_execute(&lock).await?;
        self.migrate().await?;
        let statement = "
            WITH known AS (SELECT id FROM leasefs.fleets WHERE name = $1),
            added AS (
                INSERT INTO leasefs.fleets (name) SELECT $1 WHERE NOT EXISTS (SELECT FROM known)
                RETURNING id
            )
            SELECT id FROM known UNION ALL SELECT id FROM added";
        let name = fleet.as_bytes();
        let row = client
            .query_typed_one(statement, &[(&name, Type::BYTEA)])
            .await?;
        client.batch_execute("COMMIT").await?;
        Ok(row.try_get(0)?)
    }

    async fn migrate(&self) -> Result<(), StoreError> {
        let client = &self.client;
        let look = "SELECT FROM pg_tables WHERE schemaname = 'leasefs' AND tablename = 'format'";
        let mut version = 0;
        if client.query_typed_opt(look, &[]).await?.is_some() {
            let row = client.query_typed_one("SELECT version FROM leasefs.format", &[]);
            version = row.await?.try_get::<_, i32>(0)?.unsigned_abs() as usize;
        }
        let latest = MIGRATIONS.len();
        let Some(steps) = MIGRATIONS.get(version..) else {
            return Err(StoreError::Other(format!(
                "the lease database has format {version}, and this release of leasefs reads \
                 formats up to {latest}; upgrade leasefs"
            )));
        };
        if !steps.is_empty() {
            let script = steps.concat() + &format!("UPDATE leasefs.format SET version = {latest}");
            client.batch_execute(&script).await?;
        }
        Ok(())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

/// `Unreachable` is whatever waiting may cure.
impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        if let Some(refusal) = error.as_db_error() {
            return from_server(refusal.code(), &printable(refusal.message()));
        }
        let text = match error.source() {
            Some(cause) => printable(&format!("{error}: {cause}")),
            None => error.to_string(),
        };
        let lasting = error
            .source()
            .is_some_and(|cause| match cause.downcast_ref::<io::Error>() {
                Some(io) => io
                    .get_ref()
                    .is_some_and(|inner| inner.is::<rustls::Error>()),
                None => true,
            });
        if lasting {
            Self::Other(format!(
                "cannot use the lease database: {text}; \
                 check the password, sslmode and sslrootcert in LEASEFS_DATABASE_URL"
            ))
        } else {
            Self::Unreachable(text)
        }
    }
}

fn from_server(code: &SqlState, message: &str) -> StoreError {
    let cure = match *code {
        SqlState::DISK_FULL => return StoreError::Full,
        SqlState::INVALID_PASSWORD | SqlState::INVALID_AUTHORIZATION_SPECIFICATION => {
            "check the user, password and sslmode in LEASEFS_DATABASE_URL"
        }
        SqlState::INVALID_CATALOG_NAME => "create it, or correct LEASEFS_DATABASE_URL",
        SqlState::INSUFFICIENT_PRIVILEGE => {
            "use a role that may create the schema `leasefs`, or that owns it"
        }
        _ => return StoreError::Unreachable(message.to_owned()),
    };
    StoreError::Other(format!("the lease database says: {message}; {cure}"))
}
