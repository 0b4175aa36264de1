//! The levels of trust that libpq's `sslmode` has and rustls lacks.

use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use crate::db::Database;
use crate::db::address::Tls;

fn certificates(file: &std::path::Path) -> Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(file).and_then(Iterator::collect);
    read.with_context(|| format!("cannot read the certificates in {}", file.display()))
}

pub fn config(database: &Database) -> Result<ClientConfig> {
    #[allow(deprecated, reason = "the provider that replaces it needs a much longer C build")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let (mut roots, mut authorities) = (RootCertStore::empty(), Vec::new());
    let checks_chain = database.tls >= Tls::VerifyAuthority;
    if checks_chain {
        authorities = database
            .authority
            .as_deref()
            .map_or_else(|| Ok(rustls_native_certs::load_native_certs().certs), certificates)?;
        roots.add_parsable_certificates(authorities.iter().cloned());
    }
    let chain =
        checks_chain.then(|| WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build());
    let trust = Trust {
        chain: chain.transpose().context("there is no certificate to trust; name one with sslrootcert")?,
        authorities,
        checks_host: database.tls == Tls::VerifyHost,
        checks_key: checks_chain || database.binds_channel,
        schemes: provider.signature_verification_algorithms,
    };
    let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(trust));
    let [Some(certificate), Some(key)] = &database.identity else { return Ok(builder.with_no_client_auth()) };
    let key =
        PrivateKeyDer::from_pem_file(key).with_context(|| format!("cannot read the PEM key in {}", key.display()))?;
    Ok(builder.with_client_auth_cert(certificates(certificate)?, key)?)
}

#[derive(Debug)]
struct Trust {
    /// Without it, any certificate will do.
    chain: Option<Arc<WebPkiServerVerifier>>,
    authorities: Vec<CertificateDer<'static>>,
    checks_host: bool,
    /// Whether the server must prove that its certificate is its own. One of X.509's version 1 fails that.
    checks_key: bool,
    schemes: rustls::crypto::WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        others: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let checked = match &self.chain {
            None => Ok(()),
            // A self-signed certificate is its own authority, which WebPKI does not allow.
            Some(_) if self.authorities.contains(certificate) => {
                rustls::client::verify_server_name(&certificate.try_into()?, host)
            }
            Some(chain) => chain.verify_server_cert(certificate, others, host, ocsp, now).map(drop),
        };
        match checked {
            Err(Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if !self.checks_host => Ok(()),
            checked => checked,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.checks_key {
            true => rustls::crypto::verify_tls12_signature(message, certificate, signature, &self.schemes),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.checks_key {
            true => rustls::crypto::verify_tls13_signature(message, certificate, signature, &self.schemes),
            false => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.schemes.supported_schemes()
    }
}
