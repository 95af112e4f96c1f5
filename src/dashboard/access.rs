//! Who may look and who may act.
//!
//! The owner's programs may look, and other users only with the token. Acting takes a secret that
//! only a person is shown. It travels in the link's fragment and then in a header, so no page
//! contains it and no other site can make a browser send it.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use leasefs_api::Failure;

pub const TOKEN_VARIABLE: &str = "LEASEFS_DASHBOARD_TOKEN";
const SHORTEST_TOKEN: usize = 16;

pub struct Access {
    /// Needed to look. There is always one off loopback.
    token: Option<String>,
    /// Needed to act. There is none unless a person started the dashboard.
    secret: Option<String>,
}

/// What a request says about its sender.
#[derive(Clone, Copy, Default)]
pub struct Visitor<'a> {
    /// Its socket belongs to the user who started the dashboard, or who owns the checkout.
    pub is_owner: bool,
    pub host: Option<&'a str>,
    pub origin: Option<&'a str>,
    pub token: Option<&'a str>,
    pub secret: Option<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    /// The style sheet and script, which are the same for everybody.
    Asset,
    Look,
    Act,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error(
        "This dashboard answers only to localhost. Open the link that `leasefs dashboard` printed."
    )]
    Host,
    #[error("Other sites may not use this dashboard.")]
    Origin,
    #[error("This dashboard needs its token. Open the link that `leasefs dashboard` printed.")]
    Token,
    #[error(
        "Only the user who started this dashboard may look at it. To share it, they can set {TOKEN_VARIABLE} and start it again."
    )]
    User,
    #[error(
        "Only a person may do that. Run `leasefs dashboard` in your own terminal, and open the whole link that it prints."
    )]
    Secret,
}

impl Access {
    pub fn new(listening: IpAddr, token: Option<String>, person: bool) -> Result<Self, Failure> {
        let cure = format!("run `export {TOKEN_VARIABLE}=$(openssl rand -hex 16)` first");
        let fits_a_link = |c: char| c.is_ascii_alphanumeric() || "-_.~".contains(c);
        match &token {
            None if !listening.is_loopback() => Err(Failure::Error(format!(
                "listening on {listening} would show your code to the network, so it needs a token; {cure}"
            ))),
            Some(token) if token.len() < SHORTEST_TOKEN || !token.chars().all(fits_a_link) => {
                Err(Failure::Error(format!(
                    "the token must be {SHORTEST_TOKEN} or more letters, digits, - or _; {cure}"
                )))
            }
            _ => Ok(Self {
                token,
                secret: person.then(new_secret).transpose()?,
            }),
        }
    }

    pub fn allows_actions(&self) -> bool {
        self.secret.is_some()
    }

    pub fn link(&self, address: SocketAddr) -> String {
        let mut link = if address.ip() == Ipv4Addr::LOCALHOST || address.ip().is_unspecified() {
            format!("http://localhost:{}/protection", address.port())
        } else {
            format!("http://{address}/protection")
        };
        link.extend(self.token.iter().map(|token| format!("?token={token}")));
        link.extend(self.secret.iter().map(|secret| format!("#secret={secret}")));
        link
    }

    pub fn check(&self, visitor: Visitor<'_>, wish: Wish) -> Result<(), Rejection> {
        let host = visitor.host.ok_or(Rejection::Host)?;
        // A site can point its own name at this machine, but it cannot know the token.
        if self.token.is_none() && !names_loopback(host) {
            return Err(Rejection::Host);
        }
        let origin = visitor
            .origin
            .map(|origin| origin.split_once("://").map(|(_, host)| host));
        if origin.is_some_and(|origin| origin != Some(host)) {
            return Err(Rejection::Origin);
        }
        if wish != Wish::Asset
            && self.token.is_some()
            && !same(self.token.as_deref(), visitor.token)
        {
            return Err(Rejection::Token);
        }
        if wish != Wish::Asset && self.token.is_none() && !visitor.is_owner {
            return Err(Rejection::User);
        }
        if wish == Wish::Act && !same(self.secret.as_deref(), visitor.secret) {
            return Err(Rejection::Secret);
        }
        Ok(())
    }
}

/// On any port, so that `ssh -L` works.
fn names_loopback(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
    name.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
}

/// Both are there and equal. Hashes compare in constant time.
fn same(ours: Option<&str>, theirs: Option<&str>) -> bool {
    let hash = |text: &str| blake3::hash(text.as_bytes());
    ours.zip(theirs)
        .is_some_and(|(ours, theirs)| hash(ours) == hash(theirs))
}

fn new_secret() -> Result<String, Failure> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| Failure::Error(format!("the system gives no random bytes: {error}")))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
    const EVERYWHERE: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
    const TOKEN: &str = "0123456789abcdef";

    fn at(host: &str) -> Visitor<'_> {
        Visitor {
            host: Some(host),
            is_owner: true,
            ..Visitor::default()
        }
    }

    #[test]
    fn only_loopback_names_are_answered() {
        let access = Access::new(LOOPBACK, None, true).unwrap();
        for host in [
            "localhost",
            "localhost:7777",
            "127.0.0.1:9",
            "[::1]:7777",
            "[::1]",
        ] {
            assert_eq!(access.check(at(host), Wish::Look), Ok(()), "{host}");
        }
        for host in [
            "",
            "example.com:7777",
            "localhost.example.com",
            "localhost:7777@example.com",
        ] {
            assert_eq!(
                access.check(at(host), Wish::Look),
                Err(Rejection::Host),
                "{host}"
            );
        }
    }

    #[test]
    fn without_a_token_only_the_owner_looks() {
        let access = Access::new(LOOPBACK, None, true).unwrap();
        let guest = Visitor {
            is_owner: false,
            ..at("localhost")
        };
        assert_eq!(access.check(guest, Wish::Look), Err(Rejection::User));
    }

    #[test]
    fn another_origin_is_rejected_even_with_the_secret() {
        let access = Access::new(LOOPBACK, None, true).unwrap();
        let from = |origin| Visitor {
            origin: Some(origin),
            secret: access.secret.as_deref(),
            ..at("localhost:7777")
        };
        assert_eq!(
            access.check(from("http://localhost:7777"), Wish::Act),
            Ok(())
        );
        for origin in ["http://localhost:3000", "https://example.com", "null"] {
            assert_eq!(
                access.check(from(origin), Wish::Act),
                Err(Rejection::Origin)
            );
        }
    }

    #[test]
    fn a_dashboard_that_no_person_started_takes_no_secret() {
        let access = Access::new(LOOPBACK, None, false).unwrap();
        assert_eq!(
            access.link((LOOPBACK, 7).into()),
            "http://localhost:7/protection"
        );
        for secret in [None, Some("")] {
            let visitor = Visitor {
                secret,
                ..at("localhost")
            };
            assert_eq!(access.check(visitor, Wish::Act), Err(Rejection::Secret));
        }
    }

    #[test]
    fn off_loopback_a_good_token_is_needed_to_look_and_is_not_enough_to_act() {
        assert!(Access::new(EVERYWHERE, None, true).is_err());
        assert!(Access::new(EVERYWHERE, Some("short".into()), true).is_err());
        let access = Access::new(EVERYWHERE, Some(TOKEN.into()), true).unwrap();
        let with = |token| Visitor {
            is_owner: false,
            token,
            ..at("box:7777")
        };
        assert_eq!(access.check(with(None), Wish::Look), Err(Rejection::Token));
        assert_eq!(
            access.check(with(Some("guess")), Wish::Look),
            Err(Rejection::Token)
        );
        assert_eq!(access.check(with(Some(TOKEN)), Wish::Look), Ok(()));
        assert_eq!(
            access.check(with(Some(TOKEN)), Wish::Act),
            Err(Rejection::Secret)
        );
    }
}
