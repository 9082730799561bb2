//! TLS that trusts the system's roots and a private CA.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;

pub fn config(cert_file: Option<&Path>) -> Result<ClientConfig, String> {
    build(cert_file, true)
}

/// Encrypts, and takes any certificate. Only for a protocol whose own settings ask for that.
pub fn unverified_config() -> Result<ClientConfig, String> {
    build(None, false)
}

fn build(cert_file: Option<&Path>, checks_certificate: bool) -> Result<ClientConfig, String> {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
    let provider = Arc::new(crypto::ring::default_provider());
    let extra_roots = cert_file.map(read_roots).transpose()?.unwrap_or_default();
    let verifier =
        LazyVerifier { provider: provider.clone(), extra_roots, checks_certificate, loaded: OnceLock::new() };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth())
}

fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>, String> {
    let fault = |why: &dyn std::fmt::Display| {
        format!("SSL_CERT_FILE: cannot use {}: {why}. Point it at a PEM file of CA certificates.", path.display())
    };
    let bytes = std::fs::read(path).map_err(|error| fault(&error))?;
    let text = banto_core::text::decode(&bytes).unwrap_or_else(|| String::from_utf8_lossy(&bytes).into());
    let roots: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    match roots.map_err(|error| fault(&error))? {
        roots if roots.is_empty() => Err(fault(&"it holds no certificate")),
        roots => Ok(roots),
    }
}

/// The platform's verifier, loaded at the first handshake. Reading the system's roots takes longer than the rest of
/// start-up together, and a local model never needs them.
#[derive(Debug)]
struct LazyVerifier {
    provider: Arc<CryptoProvider>,
    extra_roots: Vec<CertificateDer<'static>>,
    checks_certificate: bool,
    loaded: OnceLock<Result<Verifier, Error>>,
}

impl LazyVerifier {
    fn get(&self) -> Result<&Verifier, Error> {
        let load = || Verifier::new_with_extra_roots(self.extra_roots.clone(), self.provider.clone());
        self.loaded.get_or_init(load).as_ref().map_err(Error::clone)
    }
}

impl ServerCertVerifier for LazyVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.checks_certificate {
            return Ok(ServerCertVerified::assertion());
        }
        self.get()?.verify_server_cert(certificate, intermediates, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
