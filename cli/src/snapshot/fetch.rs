//! Reads a store: a folder, or one behind an HTTP server.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use ureq::Agent;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};

pub enum Store {
    Folder(PathBuf),
    Http(String, Agent),
}

/// Marks an error after which the same may succeed.
#[derive(Debug)]
pub struct Transient(pub String);

impl std::fmt::Display for Transient {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}

impl Store {
    /// `timeout` bounds each wait for the server, and not the whole of a large download.
    pub fn new(address: &str, timeout: Duration) -> Self {
        let scheme = address.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
        if !matches!(scheme.as_deref(), Some("http" | "https")) {
            return Self::Folder(address.strip_prefix("file://").unwrap_or(address).into());
        }
        let tls = TlsConfig::builder()
            .provider(TlsProvider::NativeTls)
            .root_certs(RootCerts::PlatformVerifier);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_per_read(Some(timeout))
            .timeout_per_write(Some(timeout));
        Self::Http(address.trim_end_matches('/').to_owned(), config.build().into())
    }

    /// Passes up to `limit` bytes of a channel's file to `write`. Messages leave the store's address
    /// out, since it may hold a password.
    pub fn fetch(
        &self,
        (channel, name): (&str, &str),
        limit: u64,
        write: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let name = format!("{channel}/{name}");
        let (mut input, mut buffer) = (self.open(&name)?.take(limit), vec![0; 1 << 20]);
        loop {
            let cut_short = || Transient(format!("the store stopped sending {name}; try again"));
            match input.read(&mut buffer).with_context(cut_short)? {
                0 => return Ok(()),
                read => write(&buffer[..read])?,
            }
        }
    }

    fn open(&self, name: &str) -> Result<Box<dyn Read>> {
        let missing = || {
            format!("the store has no {name}; check its address and --channel, or publish a build")
        };
        match self {
            Self::Folder(folder) => match File::open(folder.join(name)) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => anyhow::bail!(missing()),
                file => {
                    Ok(Box::new(file.with_context(|| format!("cannot read {name} in the store"))?))
                }
            },
            Self::Http(address, agent) => {
                match agent
                    .get(format!("{address}/{name}"))
                    .header("Cache-Control", "no-cache")
                    .call()
                {
                    Ok(response) => Ok(Box::new(response.into_body().into_reader())),
                    Err(ureq::Error::StatusCode(404)) => anyhow::bail!(missing()),
                    Err(ureq::Error::StatusCode(code @ 400..500)) if !matches!(code, 408 | 429) => {
                        anyhow::bail!(
                            "the server refuses {name} with status {code}; check the store's address and access"
                        )
                    }
                    Err(ureq::Error::BadUri(_) | ureq::Error::Http(_)) => {
                        anyhow::bail!("the store's address is not a valid URL; check it")
                    }
                    Err(error) => Err(error)
                        .context(Transient(format!("cannot fetch {name}; check the server"))),
                }
            }
        }
    }
}
