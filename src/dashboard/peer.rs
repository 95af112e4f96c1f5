//! Which user of this machine is at the other end of a connection.

use std::net::SocketAddr;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use tokio::net::TcpListener;

#[derive(Clone, Copy)]
pub struct Peer {
    /// `None` for another machine, or a socket that its program has closed.
    pub user: Option<u32>,
}

impl Connected<IncomingStream<'_, TcpListener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, TcpListener>) -> Self {
        let ours = stream.io().local_addr().ok();
        Self {
            user: ours.and_then(|ours| user_at(*stream.remote_addr(), ours)),
        }
    }
}

/// TCP has no `SO_PEERCRED`, but the kernel lists each local socket with its owner.
fn user_at(theirs: SocketAddr, ours: SocketAddr) -> Option<u32> {
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    // The kernel may skip a line while other sockets come and go, so a miss is tried again.
    let tables = [procfs::net::tcp, procfs::net::tcp6]
        .into_iter()
        .cycle()
        .take(6);
    let mut sockets = tables.flat_map(|table| table().unwrap_or_default());
    // A closed socket has no inode, and is listed as root's.
    let socket = sockets.find(|it| {
        it.inode != 0
            && (plain(it.local_address), plain(it.remote_address)) == (plain(theirs), plain(ours))
    });
    socket.map(|it| it.uid)
}
