//! One connection's TLS records, by OpenSSL.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};

use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;

use crate::network::{AuthenticationError, Socket, TransportLayer};

/// How much is read, or encrypted, for one system call.
const CHUNK: usize = 32 << 10;

/// OpenSSL wants to own its stream, and the socket is only lent for a call, so bytes wait here.
#[derive(Default)]
struct Buffers {
    incoming: VecDeque<u8>,
    outgoing: VecDeque<u8>,
}

impl Read for Buffers {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.incoming.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { self.incoming.read(buffer) }
    }
}

impl Write for Buffers {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(super) struct OpenSslTransport {
    tls: SslStream<Buffers>,
    /// The name that the broker is reached by.
    name: String,
    peer_certificate: Option<Vec<u8>>,
    /// In TLS 1.3 a client learns only after its handshake that its certificate was refused.
    has_had_data: bool,
}

impl OpenSslTransport {
    pub(super) fn new(ssl: Ssl, name: String) -> io::Result<Self> {
        Ok(Self {
            tls: SslStream::new(ssl, Buffers::default())?,
            name,
            peer_certificate: None,
            has_had_data: false,
        })
    }

    /// Zero is the end of the stream.
    fn receive(&mut self, socket: &mut Socket) -> io::Result<usize> {
        let mut chunk = [0; CHUNK];
        let count = socket.read(&mut chunk)?;
        self.tls.get_mut().incoming.extend(&chunk[..count]);
        Ok(count)
    }

    fn send(&mut self, socket: &mut Socket) -> io::Result<()> {
        let outgoing = &mut self.tls.get_mut().outgoing;
        while !outgoing.is_empty() {
            match socket.write(outgoing.as_slices().0) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(count) => drop(outgoing.drain(..count)),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// `None` if OpenSSL needs more bytes first, and zero if the peer has said goodbye.
    fn decrypt(&mut self, buffer: &mut [u8]) -> io::Result<Option<usize>> {
        match self.tls.ssl_read(buffer) {
            Ok(count) => {
                self.has_had_data = true;
                Ok(Some(count))
            }
            Err(error) if error.code() == ErrorCode::WANT_READ => Ok(None),
            Err(error) if error.code() == ErrorCode::ZERO_RETURN => Ok(Some(0)),
            Err(error) => Err(self.failure(&error)),
        }
    }

    fn failure(&self, error: &ssl::Error) -> io::Error {
        // With no reason from OpenSSL, the peer is going away and has refused nothing.
        let Some(stack) = error.ssl_error() else { return ErrorKind::ConnectionAborted.into() };
        let reason = reasons(stack);
        let verdict = self.tls.ssl().verify_result();
        if self.has_had_data {
            io::Error::new(ErrorKind::InvalidData, reason)
        } else if verdict == X509VerifyResult::OK {
            AuthenticationError::new(format!("in TLS by OpenSSL, {reason}{}", remedy(&reason))).into()
        } else {
            let reason = match verdict.error_string() {
                reason if reason.contains("mismatch") => {
                    &format!("it is not valid for name {:?} ({reason})", self.name)
                }
                reason => reason,
            };
            AuthenticationError::new(format!(
                "in TLS by OpenSSL, invalid peer certificate: {reason}{}",
                remedy(reason)
            ))
            .into()
        }
    }
}

/// What to change after a handshake has failed for this reason of OpenSSL's.
fn remedy(reason: &str) -> &'static str {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    if says(&["alert handshake failure", "protocol"]) {
        "; the peer may want a certificate as our identity, or may lack TLS 1.2 and 1.3 with a modern cipher"
    } else if says(&["alert", "bad record mac"]) {
        "; the peer wants a valid certificate from an authority that it trusts, so check our identity"
    } else if says(&["issuer", "self-signed", "self signed", "signature failure", "first certificate"]) {
        "; the peer's certificate is from an unknown authority, so add that authority to the roots"
    } else if says(&["mismatch"]) {
        "; connect by a name that the certificate has as a subject alternative name, or add this one to it"
    } else if says(&["expired", "not yet valid"]) {
        "; renew the peer's certificate, or check this machine's clock"
    } else if says(&["wrong version number", "packet length"]) {
        "; the peer does not seem to speak TLS, so check the port and the security protocol"
    } else {
        ""
    }
}

impl TransportLayer for OpenSslTransport {
    fn handshake(&mut self, socket: &mut Socket) -> io::Result<()> {
        // OpenSSL limits the number and the size of the messages.
        loop {
            match self.tls.connect() {
                Ok(()) => break,
                Err(error) if error.code() == ErrorCode::WANT_READ => {}
                Err(error) => return Err(self.failure(&error)),
            }
            // Both sides may be writing, so a write that blocks must not stop the reading.
            match self.flush(socket) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => {}
            }
            if self.receive(socket)? == 0 {
                let problem = "the peer closed the connection in the TLS handshake, so it may not use TLS";
                return Err(io::Error::new(ErrorKind::ConnectionReset, problem));
            }
        }
        self.peer_certificate =
            self.tls.ssl().peer_certificate().and_then(|certificate| certificate.to_der().ok());
        self.flush(socket)
    }

    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(count) = self.decrypt(buffer)? {
            return Ok(count);
        }
        if self.receive(socket)? == 0 {
            return Ok(0);
        }
        self.decrypt(buffer)?.ok_or_else(|| ErrorKind::Interrupted.into())
    }

    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush(socket)?;
        // Gathered, so that a small part does not take a record of its own.
        let mut chunk = [0; CHUNK];
        let count = (&mut chunk[..]).write_vectored(parts)?;
        self.tls.ssl_write(&chunk[..count]).map_err(|error| self.failure(&error))
    }

    fn flush(&mut self, socket: &mut Socket) -> io::Result<()> {
        let outcome = self.send(socket);
        // A peer that refuses us says why and closes, and the close may be what we meet first.
        if !self.has_had_data
            && outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            && self.receive(socket).is_ok()
        {
            self.decrypt(&mut [0])?;
        }
        outcome
    }

    fn peer_certificate(&self) -> Option<&[u8]> {
        self.peer_certificate.as_deref()
    }

    /// This also sends the alert that explains a failure.
    fn close(&mut self, socket: &mut Socket) {
        let _ = self.tls.shutdown();
        let _ = self.send(socket);
    }
}

/// Without the places in OpenSSL's source that its own message has.
pub(super) fn reasons(stack: &ErrorStack) -> String {
    Vec::from_iter(stack.errors().iter().filter_map(|error| error.reason())).join(", ")
}
