//! `dashboard`.

use std::net::{Ipv4Addr, SocketAddr};
use std::process::ExitCode;

use leasefs_api::Failure;
use leasefs_client::Client;
use leasefs_dashboard::{self as dashboard, TOKEN_VARIABLE};

use super::output::say;
use super::{Outcome, connect};

#[derive(clap::Args)]
pub struct Dashboard {
    /// A port, or an address and port. Off loopback, LEASEFS_DASHBOARD_TOKEN must be set
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7777", value_parser = parse_address)]
    listen: SocketAddr,
}

impl Dashboard {
    pub fn run(self) -> Outcome {
        let client = Client::find_from(connect()?.root())?;
        // A dashboard that is left open must not keep the mount busy.
        let _ = std::env::set_current_dir("/");
        let token = std::env::var_os(TOKEN_VARIABLE).filter(|token| !token.is_empty());
        let token = token.map(|token| token.to_string_lossy().into_owned());
        let dashboard = dashboard::Dashboard::bind(client, self.listen, token)?;
        say(dashboard.link())?;
        say(if dashboard.allows_actions() {
            "Whoever has this whole link can break leases, and commit or discard work, so give it to no agent."
        } else {
            "It is view only, because only a person at a terminal gets the link that can act."
        })?;
        say("Ctrl-C stops the dashboard.")?;
        dashboard.serve().map_err(Failure::from_error)?;
        Ok(ExitCode::SUCCESS)
    }
}

fn parse_address(text: &str) -> Result<SocketAddr, &'static str> {
    match text.strip_prefix("localhost:").unwrap_or(text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().or(Err(
            "give a port such as 8080, or an address such as 0.0.0.0:8080",
        )),
    }
}
