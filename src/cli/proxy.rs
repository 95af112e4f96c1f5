//! `proxy`.

use std::net::Ipv4Addr;
use std::process::ExitCode;

use leasefs_api::Failure;
use leasefs_client::usage::proxy::{self, Upstream};
use tokio::net::TcpListener;

use super::output::{say, warn};
use super::{Outcome, connect};

#[derive(clap::Args)]
pub struct Proxy {
    /// The port to listen on, at 127.0.0.1; 0 picks a free one
    #[arg(long, default_value_t = 7778)]
    port: u16,
    /// Where requests under /anthropic go
    #[arg(long, value_name = "URL", default_value = "https://api.anthropic.com")]
    anthropic_url: String,
    /// Where requests under /openai go
    #[arg(long, value_name = "URL", default_value = "https://api.openai.com")]
    openai_url: String,
}

impl Proxy {
    pub fn run(self) -> Outcome {
        let upstream = |flag, url| {
            Upstream::parse(url).map_err(|why| Failure::Error(format!("{flag}: {why}")))
        };
        let anthropic = upstream("--anthropic-url", &self.anthropic_url)?;
        let openai = upstream("--openai-url", &self.openai_url)?;
        let root = connect()?.root().to_owned();
        let state_home = leasefs_host::folders::state_home().map_err(Failure::from_error)?;
        let proxy = proxy::Proxy::new(&state_home, &root, anthropic, openai, warn).map_err(|error| {
            Failure::Error(format!(
                "cannot record usage in {}: {error}; set LEASEFS_HOME to a folder that you can write to",
                state_home.display()
            ))
        })?;
        // A working directory inside the mount would keep `leasefs unmount` busy.
        let _ = std::env::set_current_dir("/");
        let runtime = tokio::runtime::Runtime::new().map_err(Failure::from_error)?;
        runtime.block_on(serve(proxy, self.port))
    }
}

async fn serve(proxy: proxy::Proxy, port: u16) -> Outcome {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .await
        .map_err(|error| {
            Failure::Error(format!(
                "cannot listen on port {port}: {error}; choose another with --port"
            ))
        })?;
    let address = listener.local_addr().map_err(Failure::from_error)?;
    say(format_args!(
        "Recording usage for `leasefs dashboard`. Give each agent one of these, with its session's NAME:\n  \
         ANTHROPIC_BASE_URL=http://{address}/session/NAME/anthropic\n  \
         OPENAI_BASE_URL=http://{address}/session/NAME/openai/v1"
    ))?;
    // Without this, each small event of a stream would wait for the last one's acknowledgement.
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |stream| drop(stream.set_nodelay(true)));
    axum::serve(listener, proxy.into_router())
        .await
        .map_err(Failure::from_error)?;
    Ok(ExitCode::SUCCESS)
}
