//! A URL's TLS parameters, with the meanings that libpq gives them.

use std::error::Error;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, SupportedProtocolVersion};
use rustls_platform_verifier::BuilderVerifierExt;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::url::Url;
use super::verifier::{Roots, Verifier};

/// What is checked of the server's certificate.
#[derive(Debug, PartialEq)]
pub(super) enum Check<'a> {
    Nothing,
    /// That an authority in this file signed it.
    Authority(&'a str),
    /// That, and that it is for the host.
    AuthorityAndName(&'a str),
    /// That an authority of the system's signed it for the host. Those sign for anybody, so the name always counts.
    System,
}

pub(super) fn settings(url: &Url) -> Result<(SslMode, MakeRustlsConnect), Box<dyn Error>> {
    let (mode, check) = mode(url)?;
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let tls = ClientConfig::builder_with_provider(provider).with_protocol_versions(&versions(url)?)?;
    let roots = match check {
        Check::Authority(file) | Check::AuthorityAndName(file) => {
            let roots = certificates(file).and_then(|all| Ok(Roots::new(all)?));
            Some(roots.map_err(|why| format!("sslrootcert {file}: {why}"))?)
        }
        Check::Nothing | Check::System => None,
    };
    let tls = if check == Check::System {
        tls.with_platform_verifier()?
    } else {
        let checks_name = matches!(check, Check::AuthorityAndName(_));
        tls.dangerous().with_custom_certificate_verifier(Arc::new(Verifier { roots, checks_name, algorithms }))
    };
    let is_anonymous = mode == SslMode::Disable || url.get("sslcertmode")? == Some("disable");
    let mut tls = match (url.get("sslcert")?, url.get("sslkey")?) {
        _ if is_anonymous => tls.with_no_client_auth(),
        (None, None) => tls.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let chain = certificates(certificate).map_err(|why| format!("sslcert {certificate}: {why}"))?;
            // Neither the value nor the parser's error is shown, since either may hold the key itself.
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| "`sslkey` must name a readable file with an unencrypted key in PEM form")?;
            tls.with_client_auth_cert(chain, key).map_err(|why| format!("`sslcert` and `sslkey`: {why}"))?
        }
        // To Prisma, `sslcert` is the authority.
        _ => return Err("`sslcert` and `sslkey` go together; the server's authority goes in `sslrootcert`".into()),
    };
    tls.enable_sni = url.choice("sslsni", &["0", "1"])? != Some("0");
    if url.get("sslnegotiation")? == Some("direct") {
        // The server takes a direct handshake only with this.
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
    }
    Ok((mode, MakeRustlsConnect::new(tls)))
}

pub(super) fn mode(url: &Url) -> Result<(SslMode, Check<'_>), String> {
    let modes = ["disable", "allow", "prefer", "require", "no-verify", "verify-ca", "verify-full"];
    let (given, roots) = (url.choice("sslmode", &modes)?, url.get("sslrootcert")?);
    // Other clients' ways to ask for TLS. Where they disagree with `sslmode`, the stricter counts.
    let is_strict = url.choice("sslaccept", &["strict", "accept_invalid_certs"])? == Some("strict");
    let is_required = url.choice("requiressl", &["0", "1"])? == Some("1")
        || matches!(url.choice("ssl", &["true", "1", "require", "false", "0"])?, Some("true" | "1" | "require"));
    let mode = match given {
        _ if is_strict => "verify-full",
        None if roots.is_some() => "verify-full",
        None | Some("disable" | "allow" | "prefer") if is_required => "require",
        _ => given.unwrap_or("prefer"),
    };
    let check = match (mode, roots) {
        ("disable", _) => return Ok((SslMode::Disable, Check::Nothing)),
        (_, Some("system")) | ("verify-ca" | "verify-full", None) => Check::System,
        ("verify-full", Some(file)) => Check::AuthorityAndName(file),
        (_, Some(file)) => Check::Authority(file),
        (_, None) => Check::Nothing,
    };
    Ok((if matches!(mode, "allow" | "prefer") { SslMode::Prefer } else { SslMode::Require }, check))
}

fn versions(url: &Url) -> Result<Vec<&'static SupportedProtocolVersion>, String> {
    let minor = |key, default| match url.get(key)?.map(str::to_ascii_lowercase).as_deref() {
        None => Ok(default),
        Some("tlsv1") => Ok(0),
        Some("tlsv1.1") => Ok(1),
        Some("tlsv1.2") => Ok(2),
        Some("tlsv1.3") => Ok(3),
        Some(_) => Err(format!("`{key}` must be a version such as TLSv1.2")),
    };
    let allowed = minor("ssl_min_protocol_version", 2)?..=minor("ssl_max_protocol_version", 3)?;
    let versions: Vec<_> = [(3, &TLS13), (2, &TLS12)]
        .into_iter()
        .filter_map(|(minor, it)| allowed.contains(&minor).then_some(it))
        .collect();
    if versions.is_empty() {
        return Err("`ssl_min_protocol_version` and `ssl_max_protocol_version` must allow TLSv1.2 or TLSv1.3".into());
    }
    Ok(versions)
}

fn certificates(file: &str) -> Result<Vec<CertificateDer<'static>>, Box<dyn Error>> {
    let all: Vec<_> = CertificateDer::pem_file_iter(file)?.collect::<Result<_, _>>()?;
    if all.is_empty() { Err("it has no certificate in PEM form".into()) } else { Ok(all) }
}
