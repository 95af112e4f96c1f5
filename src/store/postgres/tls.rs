//! libpq's `ssl` options, in rustls's terms.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, RootCertStore, SupportedProtocolVersion, crypto};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::{Options, bad_url};
use super::verifier::Verifier;
use crate::StoreError;

/// Takes the options that it reads.
pub fn connector(options: &mut Options) -> Result<(SslMode, MakeRustlsConnect), StoreError> {
    let root_file = options.take("sslrootcert");
    let system_roots = root_file.as_deref() == Some("system");
    let default_mode = if system_roots {
        "verify-full"
    } else {
        "prefer"
    };
    let (mode, checks_issuer, checks_name) = match options
        .take("sslmode")
        .as_deref()
        .unwrap_or(default_mode)
    {
        "disable" => (SslMode::Disable, false, false),
        "allow" | "prefer" => (SslMode::Prefer, root_file.is_some(), false),
        "require" => (SslMode::Require, root_file.is_some(), false),
        "verify-ca" => (SslMode::Require, true, false),
        "verify-full" => (SslMode::Require, true, true),
        _ => {
            return Err(bad_url(
                "has an unknown sslmode; use disable, prefer, require, verify-ca or verify-full",
            ));
        }
    };
    let chosen = (root_file.filter(|_| !system_roots)).map(|file| certificates_in(&file));

    #[expect(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is quick to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        roots: checks_issuer.then(|| roots(chosen.clone())).transpose()?,
        // Anyone can get a certificate from a public authority, so there only the name proves much.
        checks_name: checks_name || chosen.is_none(),
        chosen: chosen.unwrap_or_default(),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions(options)?)
        .map_err(|error| StoreError::Other(format!("TLS cannot be set up: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (options.take("sslcert"), options.take("sslkey")) {
        (None, None) => builder.with_no_client_auth(),
        (chain, key) => (chain.zip(key))
            .and_then(|(chain, key)| {
                let key = PrivateKeyDer::from_pem_file(key).ok()?;
                builder.with_client_auth_cert(certificates_in(&chain), key).ok()
            })
            .ok_or_else(|| {
                bad_url(
                    "names a client certificate that cannot be used; set sslcert and sslkey to the \
                     absolute paths of an X.509 v3 certificate and its unencrypted key, as PEM files",
                )
            })?,
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    config.enable_sni = options.take("sslsni").is_none_or(|value| value == "1");
    Ok((mode, MakeRustlsConnect::new(config)))
}

fn certificates_in(file: &str) -> Vec<CertificateDer<'static>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.unwrap_or_default()
}

/// The `chosen` authorities, or else the system's.
fn roots(chosen: Option<Vec<CertificateDer<'static>>>) -> Result<RootCertStore, StoreError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        chosen.unwrap_or_else(|| rustls_native_certs::load_native_certs().certs),
    );
    if roots.is_empty() {
        return Err(bad_url(
            "asks to verify the server, but no certificate authority can be read; \
             set sslrootcert to the absolute path of a PEM file",
        ));
    }
    Ok(roots)
}

fn versions(options: &mut Options) -> Result<Vec<&'static SupportedProtocolVersion>, StoreError> {
    let mut minor = |name, default| {
        let Some(value) = options.take(name) else {
            return Ok(default);
        };
        let known = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
        (known
            .iter()
            .position(|known| known.eq_ignore_ascii_case(&value)))
        .ok_or_else(|| bad_url(&format!("has an unknown {name}; use TLSv1.2 or TLSv1.3")))
    };
    let wanted = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, version)| wanted.contains(&minor).then_some(version))
        .collect();
    if versions.is_empty() {
        return Err(bad_url(
            "sets ssl_max_protocol_version below the oldest version allowed; raise it, or remove it",
        ));
    }
    Ok(versions)
}
