//! The Protection page. It is a client of the engine like any other, and knows no rule about leases.
//!
//! The server renders all HTML. The page's script only fetches it again, and posts actions.

mod access;
mod actions;
mod address;
mod branches;
mod discards;
mod observe;
mod peer;
mod preview;
mod routes;
mod site;
mod view;
mod workspaces;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;

use leasefs_api::{Failure, Request, Status};
use leasefs_client::Client;
use leasefs_client::usage::Usage;

use access::Access;
pub use access::TOKEN_VARIABLE;

/// A dashboard that has its port and is not yet answering.
pub struct Dashboard {
    listener: TcpListener,
    address: SocketAddr,
    site: site::Site,
}

impl Dashboard {
    /// `client` must have been found from the mount's root, since the page's targets start there.
    pub fn bind(
        client: Client,
        address: SocketAddr,
        token: Option<String>,
    ) -> Result<Self, Failure> {
        let status: Status = client.ask(Request::BriefStatus)?;
        let access = Access::new(address.ip(), token, status.you_are_a_person)?;
        let state_home = leasefs_host::folders::state_home().map_err(Failure::from_error)?;
        let unavailable = |error: io::Error| {
            Failure::Error(format!(
                "cannot listen on {address}: {error}; choose another address or port with \
                 --listen, or 0 for any free port"
            ))
        };
        let mut owners = vec![rustix::process::geteuid().as_raw()];
        owners.extend(client.root().metadata().map(|it| it.uid()));
        let listener = TcpListener::bind(address).map_err(unavailable)?;
        Ok(Self {
            address: listener.local_addr().map_err(unavailable)?,
            listener,
            site: site::Site {
                usage: Usage::open(&state_home, client.root()).into(),
                discards: discards::Discards::of(&state_home, client.root()),
                branches: branches::Watcher::new(client.clone()),
                jobs: actions::Jobs::default(),
                owners,
                person: status.you_are_a_person.then_some(status.you.session),
                access,
                client,
            },
        })
    }

    /// Carries the secret for actions, if a person started the dashboard.
    pub fn link(&self) -> String {
        self.site.access.link(self.address)
    }

    pub fn allows_actions(&self) -> bool {
        self.site.access.allows_actions()
    }

    /// Answers until the process is ended.
    pub fn serve(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().max_blocking_threads(8).build()?;
        runtime.block_on(async {
            let listener = tokio::net::TcpListener::from_std(self.listener)?;
            let router = routes::router(self.site);
            axum::serve(
                listener,
                router.into_make_service_with_connect_info::<peer::Peer>(),
            )
            .await
        })
    }
}
