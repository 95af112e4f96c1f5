//! Reads a database URL. `sslmode` and `sslrootcert` mean what they do to `psql`.
//!
//! No message here quotes the URL: any part of a malformed one may be the password.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::store::StoreError;

/// Not `Debug`, since it holds the password.
#[derive(Clone)]
pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    pub fn parse(url: &str) -> Result<Self, StoreError> {
        let malformed = || {
            bad_url(
                "is malformed; write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, \
                 and percent-encode any @, :, /, ?, & or % within a part",
            )
        };
        let url = url.trim();
        let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
        if !is_url || url.matches('@').count() > 1 {
            return Err(malformed());
        }
        let (rest, [mode, root_file]) = take_options(url, ["sslmode", "sslrootcert"]);
        let mut config: Config = rest.parse().map_err(|_| malformed())?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(malformed());
        }
        if config.get_application_name().is_none() {
            config.application_name("leasefs");
        }

        let system_roots = root_file.as_deref() == Some("system");
        let default_mode = if system_roots {
            "verify-full"
        } else {
            "prefer"
        };
        let (transport, checks_issuer, checks_name) = match mode.as_deref().unwrap_or(default_mode)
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
        config.ssl_mode(transport);
        let root_file = root_file.filter(|_| !system_roots);
        // Anyone can get a certificate from a public authority, so there only the name proves much.
        let checks_name = checks_name || root_file.is_none();
        let roots = checks_issuer.then(|| roots(root_file)).transpose()?;
        let tls = connector(roots, checks_name)?;
        Ok(Self { config, tls })
    }
}

fn bad_url(complaint: &str) -> StoreError {
    StoreError::Other(format!("LEASEFS_DATABASE_URL {complaint}"))
}

/// Removes the options that tokio-postgres does not know, and gives their decoded values.
fn take_options<const N: usize>(url: &str, names: [&str; N]) -> (String, [Option<String>; N]) {
    let mut values = [const { None }; N];
    let host_start = url.find('@').unwrap_or(0);
    let Some(mark) = url[host_start..].find('?').map(|at| host_start + at) else {
        return (url.to_owned(), values);
    };
    let mut kept = Vec::new();
    for option in url[mark + 1..].split('&') {
        let (name, value) = option.split_once('=').unwrap_or((option, ""));
        match names.iter().position(|wanted| *wanted == name) {
            Some(index) => values[index] = Some(percent_decoded(value)),
            None => kept.push(option),
        }
    }
    (format!("{}?{}", &url[..mark], kept.join("&")), values)
}

fn percent_decoded(value: &str) -> String {
    let query = format!("x:?v={}", value.replace('+', "%2B"));
    let decoded = reqwest::Url::parse(&query)
        .ok()
        .and_then(|url| Some(url.query_pairs().next()?.1.into_owned()));
    decoded.unwrap_or_else(|| value.to_owned())
}

/// The authorities in `file`, or else the system's.
fn roots(file: Option<String>) -> Result<RootCertStore, StoreError> {
    let certificates = match file {
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .unwrap_or_default(),
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    if roots.is_empty() {
        return Err(bad_url(
            "asks to verify the server, but no certificate authority can be read; \
             set sslrootcert to the absolute path of a PEM file",
        ));
    }
    Ok(roots)
}

fn connector(
    roots: Option<RootCertStore>,
    checks_name: bool,
) -> Result<MakeRustlsConnect, StoreError> {
    #[expect(
        deprecated,
        reason = "ring lacks only post-quantum key exchange, and is quick to build"
    )]
    let provider = Arc::new(crypto::ring::default_provider());
    let verifier = Verifier {
        roots,
        checks_name,
        algorithms: provider.signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| StoreError::Other(format!("TLS cannot be set up: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// rustls's checks, each applied only as far as `sslmode` asks.
#[derive(Debug)]
struct Verifier {
    /// `None` encrypts without asking who the server is.
    roots: Option<RootCertStore>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
