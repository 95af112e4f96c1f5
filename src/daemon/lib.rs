//! The two processes behind a mount. The [`front`] holds the mount, and the [`server`] runs an engine
//! for each checkout in it. They talk over the [`link`].

pub mod front;
pub mod link;
pub mod logging;
pub mod server;
