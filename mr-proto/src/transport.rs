//! Connections: always TLS to a known certificate, with a secret in every call, and pings that find a dead peer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{DigitallySignedStruct, SignatureScheme};
use tonic::metadata::{AsciiMetadataValue, MetadataMap};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{ClientTlsConfig, Endpoint, Server, ServerTlsConfig};
use tonic::{Code, Request, Status};

use crate::{PROTOCOL, pb};

/// A stage's splits are one message.
pub const MAX_MESSAGE: usize = 256 << 20;
const PING_INTERVAL: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// The most bytes in flight on one stream.
const WINDOW: u32 = 4 << 20;
const FRAME: u32 = 1 << 20;

/// A private key and its self-signed certificate, in PEM.
pub struct Identity(pub String);

impl Identity {
    /// A new one.
    pub fn generate() -> Result<Identity> {
        let made = rcgen::generate_simple_self_signed(["mr".to_owned(), "localhost".to_owned()])?;
        Ok(Identity(made.cert.pem() + &made.signing_key.serialize_pem()))
    }

    /// What clients know it by.
    pub fn fingerprint(&self) -> Result<String> {
        Ok(blake3::hash(&CertificateDer::from_pem_slice(self.0.as_bytes())?).to_string())
    }
}

/// A bound port, and the address at which others reach it.
pub struct Listener {
    /// Its connections.
    pub incoming: TcpIncoming,
    /// `host:port`.
    pub address: String,
}

impl Listener {
    /// Listens at `listen`. Others are told of `advertise`, which may leave out the port.
    pub async fn bind(listen: &str, advertise: Option<&str>) -> Result<Listener> {
        let socket =
            tokio::net::TcpListener::bind(listen).await.with_context(|| format!("cannot listen at {listen}"))?;
        let bound = socket.local_addr()?;
        let address = match advertise {
            Some(given) if given.contains(':') && !given.ends_with(']') => given.into(),
            Some(host) => format!("{host}:{}", bound.port()),
            None if bound.ip().is_unspecified() => format!("{}:{}", whoami::hostname()?, bound.port()),
            None => bound.to_string(),
        };
        Ok(Listener { incoming: TcpIncoming::from(socket).with_nodelay(Some(true)), address })
    }
}

/// A server for services that check their callers with [`authorise`].
pub fn server(identity: &Identity) -> Result<Server> {
    let tls = ServerTlsConfig::new().identity(tonic::transport::Identity::from_pem(&identity.0, &identity.0));
    let server = Server::builder().tls_config(tls.timeout(PING_TIMEOUT))?;
    let server = server.http2_keepalive_interval(Some(PING_INTERVAL)).http2_keepalive_timeout(Some(PING_TIMEOUT));
    Ok(server.initial_stream_window_size(WINDOW).initial_connection_window_size(4 * WINDOW).max_frame_size(FRAME))
}

/// Refuses a call that does not show `secret`, or is in another protocol.
pub fn authorise(call: &MetadataMap, secret: &str) -> Result<(), Status> {
    let field = |name: &str| call.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if !crate::same_secret(field("mr-secret"), secret) {
        return Err(Status::unauthenticated("the secret is not this cluster's"));
    }
    match field("mr-protocol") {
        PROTOCOL => Ok(()),
        other => Err(Status::failed_precondition(format!(
            "this program speaks protocol {other} and the cluster speaks {PROTOCOL}; build it with the cluster's mr"
        ))),
    }
}

/// A connection to a peer.
pub type Channel = InterceptedService<tonic::transport::Channel, Credential>;
/// A connection to a master.
pub type MasterClient = pb::master_client::MasterClient<Channel>;

/// Connects on the first call, and again after a fault. The secret goes only to a peer with the right certificate.
pub fn connect(peer: &pb::Peer, secret: &str) -> Result<Channel> {
    #[allow(deprecated, reason = "the provider that replaces it needs a much longer C build")]
    let algorithms = rustls::crypto::ring::default_provider().signature_verification_algorithms;
    let pinned = Arc::new(Pinned { fingerprint: peer.fingerprint.clone(), algorithms });
    let endpoint = Endpoint::from_shared(format!("https://{}", peer.address))?
        .tls_config_with_verifier(ClientTlsConfig::new().domain_name("mr").timeout(PING_TIMEOUT), pinned)?
        .connect_timeout(PING_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_TIMEOUT)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(4 * WINDOW)
        .max_frame_size(FRAME);
    let mut secret: AsciiMetadataValue = secret.parse().context("the join string is damaged")?;
    secret.set_sensitive(true);
    Ok(InterceptedService::new(endpoint.connect_lazy(), Credential(secret)))
}

/// Why a call failed, in one phrase.
pub fn describe(status: &Status) -> String {
    let causes = std::iter::successors(std::error::Error::source(status), |cause| cause.source());
    causes.last().map_or(status.message().into(), ToString::to_string)
}

/// Whether trying again is of no use: the secret, the certificate or the protocol is another.
pub fn is_refusal(status: &Status) -> bool {
    matches!(status.code(), Code::Unauthenticated | Code::FailedPrecondition) || describe(status).contains(STRANGER)
}

const STRANGER: &str = "its certificate is not the one in the join string";

#[derive(Clone)]
pub struct Credential(AsciiMetadataValue);

impl Interceptor for Credential {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert("mr-secret", self.0.clone());
        request.metadata_mut().insert("mr-protocol", AsciiMetadataValue::from_static(PROTOCOL));
        Ok(request)
    }
}

#[derive(Debug)]
struct Pinned {
    fingerprint: String,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if blake3::hash(certificate).to_hex().as_str() != self.fingerprint {
            return Err(rustls::Error::General(STRANGER.into()));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
