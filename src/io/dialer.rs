//! [`Dialer`]: decides where a broker's connections go. The client then makes them.

use std::net::TcpStream;
use std::sync::Arc;
use std::{fmt, io};

use zeroize::Zeroizing;

use super::socket_options::ConfigureSocket;
use super::{Address, SocketOptions};

type Mapping = Arc<dyn Fn(&str, u16) -> Option<Address> + Send + Sync>;

/// Sends a client's connections to other addresses than the cluster advertises, or through a proxy.
///
/// It applies to bootstrap servers too. TLS still checks the name that was advertised, and SASL still uses it.
///
/// ```
/// use kloop::client::ClientConfig;
/// use kloop::io::{Address, Dialer};
///
/// let tunnels = Dialer::new()
///     .connect_to(Address::tcp("kafka-1.internal", 9092), Address::tcp("localhost", 19092))
///     .connect_to(Address::tcp("kafka-2.internal", 9092), Address::unix("/run/kafka-2.sock"));
/// let config = ClientConfig::new("kafka-1.internal:9092").dialer(tunnels);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Dialer {
    mappings: Vec<Mapping>,
    proxy: Option<Address>,
    login: Option<Arc<Socks5Login>>,
    configure: Option<ConfigureSocket>,
}

pub(crate) struct Socks5Login {
    pub(crate) user: String,
    pub(crate) password: Zeroizing<String>,
}

/// The way to one broker, where that is not its own address.
pub(crate) struct Detour {
    /// What the socket connects to.
    pub(crate) first_hop: Address,
    /// If that is a proxy, what it is asked for.
    pub(crate) socks5: Option<Socks5Target>,
}

#[derive(Clone)]
pub(crate) struct Socks5Target {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) login: Option<Arc<Socks5Login>>,
}

impl Dialer {
    /// One that changes nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Connects to `to` in place of `from`. Names are compared before any lookup, so `localhost` is not `127.0.0.1`.
    pub fn connect_to(self, from: Address, to: Address) -> Self {
        self.map(move |host, port| (Address::tcp(host, port) == from).then(|| to.clone()))
    }

    /// Has `mapping` say where to connect in place of a host and a port, at each attempt. It must not wait.
    ///
    /// Mappings and [`connect_to`](Self::connect_to) apply in the order that they were added, and the first with an answer counts.
    pub fn map(mut self, mapping: impl Fn(&str, u16) -> Option<Address> + Send + Sync + 'static) -> Self {
        self.mappings.push(Arc::new(mapping));
        self
    }

    /// Has a SOCKS5 proxy make every TCP connection, after any mapping. The proxy looks the brokers' names up.
    pub fn socks5(self, proxy: Address) -> Self {
        Self { proxy: Some(proxy), ..self }
    }

    /// Logs in to the proxy if it asks. SOCKS5 sends both in the clear, and each may have up to 255 bytes.
    pub fn socks5_login(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        let login = Socks5Login { user: user.into(), password: Zeroizing::new(password.into()) };
        Self { login: Some(Arc::new(login)), ..self }
    }

    /// Has `configure` see each TCP socket before it connects, and after our own options are set. An error fails that attempt.
    ///
    /// With `socket2::SockRef` it can bind a local address or set any option. Leave the socket non-blocking.
    pub fn configure_socket(
        self,
        configure: impl Fn(&TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { configure: Some(Arc::new(configure)), ..self }
    }

    /// `None` if the broker is to be reached directly.
    pub(crate) fn detour(&self, host: &str, port: u16) -> Option<Detour> {
        let mapped = self.mappings.iter().find_map(|mapping| mapping(host, port));
        let Some(proxy) = &self.proxy else {
            return mapped.map(|first_hop| Detour { first_hop, socks5: None });
        };
        Some(match mapped.unwrap_or_else(|| Address::tcp(host, port)) {
            Address::Tcp { host, port } => {
                let target = Socks5Target { host, port, login: self.login.clone() };
                Detour { first_hop: proxy.clone(), socks5: Some(target) }
            }
            local @ Address::Unix(_) => Detour { first_hop: local, socks5: None },
        })
    }

    pub(crate) fn add_to(&self, options: &mut SocketOptions) {
        options.configure.clone_from(&self.configure);
    }

    /// Whether there is no login, or one that has a proxy and that SOCKS5 can carry.
    pub(crate) fn has_usable_login(&self) -> bool {
        self.login.as_ref().is_none_or(|login| {
            self.proxy.is_some() && (1..=255).contains(&login.user.len()) && login.password.len() <= 255
        })
    }
}

impl fmt::Debug for Dialer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dialer")
            .field("mappings", &self.mappings.len())
            .field("socks5", &self.proxy)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for Detour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Display for Detour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.socks5.is_some() {
            f.write_str("the SOCKS5 proxy at ")?;
        }
        write!(f, "{}", self.first_hop)
    }
}
