//! Chooses a workspace's ports.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use leasefs_host::workspace::Record;

/// Above the usual ports of servers, and below those that Linux gives to connections.
const FIRST: u16 = 20_000;
const BLOCKS: u16 = 1_000;

/// The search starts at a hash of the path, so that other repositories' workspaces rarely collide.
pub fn choose(path: &Path, taken: &[u16]) -> u16 {
    let hash = xxhash_rust::xxh3::xxh3_64(path.as_os_str().as_bytes());
    let start = u16::try_from(hash % u64::from(BLOCKS)).unwrap_or_default();
    let port = |step| FIRST + (start + step) % BLOCKS * Record::PORTS;
    let is_free =
        |first: &u16| !taken.contains(first) && !(*first..first + Record::PORTS).any(is_in_use);
    (0..BLOCKS).map(port).find(is_free).unwrap_or(port(0))
}

fn is_in_use(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .is_err_and(|it| it.kind() == ErrorKind::AddrInUse)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_of_another_workspace_or_of_a_running_server_are_passed_over() {
        let path = Path::new("/repo/_leasefs/login");
        let first = choose(path, &[]);
        let second = choose(path, &[first]);
        assert!(first.abs_diff(second) >= Record::PORTS);
        let _server = TcpListener::bind((Ipv4Addr::LOCALHOST, first + 3)).unwrap();
        assert_eq!(choose(path, &[]), second);
    }
}
