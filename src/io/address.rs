use std::fmt;
use std::net::{IpAddr, Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use thiserror::Error;

use crate::common::Escaped;

/// The most that DNS and SOCKS5 can carry.
const MAX_HOST: usize = 253;

/// Somewhere that a [`Dialer`](super::Dialer) connects to. It parses from `host:port`, `[ipv6]:port` or `unix:/path`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Address {
    /// A TCP port.
    #[non_exhaustive]
    Tcp {
        /// A name in lower case, or an IP address without brackets.
        host: String,
        /// The port.
        port: u16,
    },
    /// A Unix socket.
    Unix(PathBuf),
}

/// Why a text is not an [`Address`]. It does not quote the text, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, Error)]
#[error("{0}")]
pub struct InvalidAddress(&'static str);

impl Address {
    /// A port of the host with this name or IP address.
    pub fn tcp(host: &str, port: u16) -> Self {
        // One spelling for each host lets addresses be compared.
        let host = host.trim_matches(['[', ']']);
        let host = host.parse().map_or_else(|_| host.to_ascii_lowercase(), |ip: IpAddr| ip.to_string());
        Self::Tcp { host, port }
    }

    /// The Unix socket at this path.
    pub fn unix(path: impl Into<PathBuf>) -> Self {
        Self::Unix(path.into())
    }
}

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self::tcp(&address.ip().to_string(), address.port())
    }
}

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, InvalidAddress> {
        if let Some(path) = text.strip_prefix("unix:").filter(|path| path.starts_with('/')) {
            return Ok(Self::unix(path));
        } else if text.contains('@') {
            return Err(InvalidAddress("credentials do not belong in an address"));
        }
        let malformed = InvalidAddress("an address must be HOST:PORT, [IPV6]:PORT or unix:/PATH");
        let (host, port) = text.trim().rsplit_once(':').ok_or(malformed.clone())?;
        let is_valid = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(bracketed) => bracketed.parse::<Ipv6Addr>().is_ok(),
            None => {
                let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b".-_".contains(&byte);
                (1..=MAX_HOST).contains(&host.len()) && host.bytes().all(is_legal)
            }
        };
        if !is_valid {
            return Err(malformed);
        }
        let port = port.parse().ok().filter(|&port| port != 0);
        Ok(Self::tcp(host, port.ok_or(InvalidAddress("the port must be a number from 1 to 65535"))?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{}]:{port}", Escaped(host)),
            Self::Tcp { host, port } => write!(f, "{}:{port}", Escaped(host)),
            Self::Unix(path) => write!(f, "the Unix socket {}", Escaped(&path.to_string_lossy())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_has_one_spelling() {
        assert_eq!(" Kafka-1.Internal:9092 ".parse(), Ok(Address::tcp("kafka-1.internal", 9092)));
        assert_eq!("[0:0::1]:1".parse(), Ok(Address::tcp("::1", 1)));
        assert_eq!("unix:/run/a".parse(), Ok(Address::unix("/run/a")));
        assert_eq!(Address::tcp("[::1]", 1).to_string(), "[::1]:1");
    }

    #[test]
    fn anything_else_is_refused_and_not_quoted() {
        for text in
            ["", "a", "a:", ":1", "a:0", "a:65536", "::1:2", "[a]:1", "socks5://a:1", "me:hunter2@a:1"]
        {
            assert!(!text.parse::<Address>().unwrap_err().to_string().contains("hunter2"));
        }
    }
}
