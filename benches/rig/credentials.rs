//! A certificate, a signing key and a token, made anew for each run.

use std::sync::Arc;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{KeyPair, KeySize, PublicKeyComponents};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_SHA256};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};
use serde_json::json;
use tokio_rustls::TlsConnector;

use super::Result;
use super::process::Program;

// Only names in a token: the keys come from a file, so neither is ever contacted.
pub const ISSUER: &str = "https://login.invalid";
pub const PUBLIC_URL: &str = "https://mcp.invalid";

pub struct Credentials {
    pub token: String,
    /// Trusts the certificate, and asks for HTTP/2.
    pub connector: TlsConnector,
    files: [(&'static str, String); 3],
}

impl Credentials {
    pub fn new() -> Result<Self> {
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
        let mut roots = RootCertStore::empty();
        roots.add(identity.cert.der().clone())?;
        let mut tls = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"h2".into()];

        let key = KeyPair::generate(KeySize::Rsa2048)?;
        let PublicKeyComponents::<Vec<u8>> { n, e } = key.public_key().into();
        let jwk = json!({ "kty": "RSA", "kid": "1", "use": "sig", "alg": "RS256", "n": base64(n), "e": base64(e) });
        Ok(Self {
            token: token(&key)?,
            connector: Arc::new(tls).into(),
            files: [
                ("tls.pem", identity.cert.pem()),
                ("tls.pem.key", identity.signing_key.serialize_pem()),
                ("jwks.json", json!({ "keys": [jwk] }).to_string()),
            ],
        })
    }

    pub fn give_to(&self, program: Program) -> Program {
        self.files.iter().fold(program, |program, (name, text)| program.file(name, text))
    }
}

/// About 700 bytes, as a real issuer's are.
fn token(key: &KeyPair) -> Result<String> {
    let now = jsonwebtoken::get_current_timestamp();
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": "1" });
    let claims = json!({
        "iss": ISSUER,
        "aud": format!("{PUBLIC_URL}/mcp"),
        "sub": "0b7c6f0e-5d0a-4c57-9d43-6f1c2a8e9b10",
        "iat": now,
        "exp": now + 24 * 60 * 60,
        "scope": "mcp:use orders:write",
        "groups": ["sales", "support"],
    });
    let signed = format!("{}.{}", base64(header.to_string()), base64(claims.to_string()));
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)?;
    Ok(format!("{signed}.{}", base64(signature)))
}

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}
