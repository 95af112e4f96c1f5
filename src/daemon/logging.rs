//! The log of the front and the engine: their standard error, which `leasefs mount` sends to a file.

use std::{env, io};

use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// `LEASEFS_LOG` is a level for leasefs's own modules, or a list such as `leasefs::front=debug`.
pub fn init() {
    let wanted = env::var("LEASEFS_LOG").unwrap_or_default();
    let own = |level| Targets::new().with_target("leasefs", level);
    let filter = match wanted.parse::<LevelFilter>() {
        _ if wanted.is_empty() => Ok(own(LevelFilter::INFO)),
        Ok(level) => Ok(own(level)),
        Err(_) => wanted.parse::<Targets>(),
    };
    let complaint = filter.as_ref().err().map(ToString::to_string);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        // Reporting a full disk to the same disk would panic.
        .log_internal_errors(false);
    let filter = filter.unwrap_or_else(|_| own(LevelFilter::INFO));
    // It fails only when there is a subscriber already.
    let _ = tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .try_init();
    if let Some(complaint) = complaint {
        tracing::warn!("LEASEFS_LOG is ignored: {complaint}; try `debug`");
    }
}
