//! A client's side of SOCKS5 (RFC 1928 and RFC 1929), as a handshake that comes before the channel's own.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::net::IpAddr;

use thiserror::Error;
use zeroize::Zeroizing;

use super::{
    AuthenticationError, Authenticator, ChannelBuilder, Peer, SecurityProtocol, Socket, TransportLayer,
};
use crate::io::{Socks5Login, Socks5Target};

const VERSION: u8 = 5;
const LOGIN_VERSION: u8 = 1;
const METHOD_NONE: u8 = 0;
const METHOD_PASSWORD: u8 = 2;
const CONNECT: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

/// Puts the proxy's handshake before another builder's.
pub(crate) struct Socks5Channels<'a> {
    pub(crate) target: &'a Socks5Target,
    pub(crate) inner: &'a dyn ChannelBuilder,
}

impl ChannelBuilder for Socks5Channels<'_> {
    fn transport(&self, peer: &Peer<'_>) -> io::Result<Box<dyn TransportLayer>> {
        let greeting = match self.target.login {
            Some(_) => vec![VERSION, 2, METHOD_NONE, METHOD_PASSWORD],
            None => vec![VERSION, 1, METHOD_NONE],
        };
        Ok(Box::new(Socks5Transport {
            target: self.target.clone(),
            exchange: Some(Exchange::new(Step::Method, greeting, 2)),
            inner: self.inner.transport(peer)?,
        }))
    }

    fn authenticator(&self, peer: &Peer<'_>) -> io::Result<Option<Box<dyn Authenticator>>> {
        self.inner.authenticator(peer)
    }

    fn security_protocol(&self) -> SecurityProtocol {
        self.inner.security_protocol()
    }
}

struct Socks5Transport {
    target: Socks5Target,
    /// `None` once the proxy has connected.
    exchange: Option<Exchange>,
    inner: Box<dyn TransportLayer>,
}

/// A message, and the answer to it. No byte past the answer is read, since that would be the broker's.
struct Exchange {
    step: Step,
    message: Zeroizing<Vec<u8>>,
    written: usize,
    answer: Vec<u8>,
    filled: usize,
}

#[derive(Clone, Copy)]
enum Step {
    Method,
    Login,
    /// A proxy that refuses may close after the status, so that is read alone.
    Status,
    /// The type of the address that the proxy has bound, and its first byte.
    AddressType,
    RestOfAddress,
}

#[derive(Debug, Error)]
#[error("{0}")]
struct ProxyFailure(&'static str);

pub(crate) fn is_proxy_failure(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|inner| inner.is::<ProxyFailure>())
}

fn failure(message: &'static str) -> io::Error {
    io::Error::other(ProxyFailure(message))
}

impl Exchange {
    fn new(step: Step, message: Vec<u8>, answer_size: usize) -> Self {
        Self { step, message: message.into(), written: 0, answer: vec![0; answer_size], filled: 0 }
    }

    fn complete(&mut self, socket: &mut Socket) -> io::Result<()> {
        while self.filled < self.answer.len() {
            let is_writing = self.written < self.message.len();
            let outcome = match is_writing {
                true => socket.write(&self.message[self.written..]),
                false => socket.read(&mut self.answer[self.filled..]),
            };
            match outcome.map_err(|error| (error.kind(), error)) {
                Ok(0) | Err((ErrorKind::ConnectionReset | ErrorKind::BrokenPipe, _)) => {
                    return Err(failure("the proxy closed the connection, so it may not speak SOCKS5"));
                }
                Ok(count) if is_writing => self.written += count,
                Ok(count) => self.filled += count,
                Err((ErrorKind::Interrupted, _)) => {}
                Err((_, error)) => return Err(error),
            }
        }
        Ok(())
    }

    /// What follows this one's answer.
    fn next(&self, target: &Socks5Target) -> io::Result<Option<Self>> {
        let read_on = |step, size| Self::new(step, Vec::new(), size);
        Ok(Some(match (self.step, &self.answer[..], &target.login) {
            (Step::Method, [VERSION, METHOD_NONE], _) | (Step::Login, [_, 0], _) => {
                Self::new(Step::Status, connect_request(target)?, 2)
            }
            (Step::Method, [VERSION, METHOD_PASSWORD], Some(login)) => {
                Self::new(Step::Login, login_request(login), 2)
            }
            (Step::Method, [VERSION, _], None) => return Err(refusal("the SOCKS5 proxy requires a login")),
            (Step::Method, [VERSION, _], Some(_)) => {
                return Err(refusal("the SOCKS5 proxy takes no login by password"));
            }
            (Step::Login, ..) => {
                return Err(refusal("the SOCKS5 proxy refused the user name or the password"));
            }
            (Step::Status, [VERSION, 0], _) => read_on(Step::AddressType, 3),
            (Step::Status, &[VERSION, status], _) => return Err(failure(explain(status))),
            // One byte of the address has been read, and a port of two follows it.
            (Step::AddressType, [_, IPV4, _], _) => read_on(Step::RestOfAddress, 3 + 2),
            (Step::AddressType, [_, IPV6, _], _) => read_on(Step::RestOfAddress, 15 + 2),
            (Step::AddressType, &[_, NAME, length], _) => {
                read_on(Step::RestOfAddress, usize::from(length) + 2)
            }
            (Step::RestOfAddress, ..) => return Ok(None),
            _ => return Err(failure("the proxy does not speak SOCKS5, so check its address")),
        }))
    }
}

fn refusal(message: &str) -> io::Error {
    AuthenticationError::new(message).into()
}

/// The lengths were checked with the settings.
fn login_request(Socks5Login { user, password }: &Socks5Login) -> Vec<u8> {
    [&[LOGIN_VERSION, user.len() as u8], user.as_bytes(), &[password.len() as u8], password.as_bytes()]
        .concat()
}

fn connect_request(Socks5Target { host, port, .. }: &Socks5Target) -> io::Result<Vec<u8>> {
    let address = match host.parse() {
        Ok(IpAddr::V4(ip)) => [&[IPV4][..], &ip.octets()].concat(),
        Ok(IpAddr::V6(ip)) => [&[IPV6][..], &ip.octets()].concat(),
        Err(_) => {
            let length =
                u8::try_from(host.len()).map_err(|_| failure("the host name is too long for SOCKS5"))?;
            [&[NAME, length], host.as_bytes()].concat()
        }
    };
    Ok([&[VERSION, CONNECT, 0], &address[..], &port.to_be_bytes()].concat())
}

fn explain(status: u8) -> &'static str {
    match status {
        2 => "the proxy's rules forbid this connection",
        3 => "the proxy cannot reach the broker's network",
        4 => "the proxy cannot find or reach the broker's host",
        5 => "the broker refused the proxy's connection",
        6 => "the proxy's connection to the broker timed out",
        7 => "the proxy makes no TCP connections",
        8 => "the proxy does not take this kind of address",
        _ => "the proxy failed to connect to the broker",
    }
}

impl TransportLayer for Socks5Transport {
    fn handshake(&mut self, socket: &mut Socket) -> io::Result<()> {
        while let Some(exchange) = &mut self.exchange {
            exchange.complete(socket)?;
            self.exchange = exchange.next(&self.target)?;
        }
        self.inner.handshake(socket)
    }

    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(socket, buffer)
    }

    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.inner.write(socket, parts)
    }

    fn flush(&mut self, socket: &mut Socket) -> io::Result<()> {
        self.inner.flush(socket)
    }

    fn peer_certificate(&self) -> Option<&[u8]> {
        self.inner.peer_certificate()
    }

    fn close(&mut self, socket: &mut Socket) {
        if self.exchange.is_none() {
            self.inner.close(socket);
        }
    }
}
