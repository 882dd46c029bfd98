//! One connection's TLS records, by rustls.

use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::error::{may_be_beyond_rustls, remedy};
use crate::network::{AuthenticationError, Socket, TransportLayer};
use crate::security::provider::explained;

/// How much rustls reads at a time by itself.
const SMALL_READ: usize = 4096;
/// How much is encrypted for one system call.
const MAX_UNWRITTEN: usize = 256 << 10;

/// By this, one connection tells a client's later ones to go through OpenSSL.
#[derive(Clone, Default)]
pub(super) struct Handover(Arc<AtomicBool>);

#[cfg(feature = "openssl")]
impl Handover {
    pub(super) fn has_happened(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct TlsTransport {
    tls: rustls::Connection,
    /// In TLS 1.3 a client learns only after its handshake that its certificate was refused.
    has_had_data: bool,
    handover: Option<Handover>,
}

impl TlsTransport {
    pub(super) fn new(mut tls: rustls::Connection) -> Self {
        tls.set_buffer_limit(Some(MAX_UNWRITTEN));
        Self { tls, has_had_data: false, handover: None }
    }

    #[cfg(feature = "openssl")]
    pub(super) fn with_handover(self, handover: Handover) -> Self {
        Self { handover: Some(handover), ..self }
    }

    fn refusal(&self, failure: &rustls::Error) -> io::Error {
        let is_client = matches!(self.tls, rustls::Connection::Client(_));
        let openssl_may_do = is_client && may_be_beyond_rustls(failure);
        if let Some(handover) = self.handover.as_ref().filter(|_| openssl_may_do) {
            handover.0.store(true, Ordering::Relaxed);
            return explained(format!(
                "rustls cannot make this connection ({failure}), so OpenSSL is tried next"
            ));
        }
        let alternative = if openssl_may_do {
            "; if Java accepts this broker, turn on kloop's feature openssl"
        } else {
            ""
        };
        AuthenticationError::new(format!("in TLS, {failure}{}{alternative}", remedy(failure))).into()
    }

    /// Gives how many decrypted bytes are waiting. After a failure, every later call fails in the same way.
    fn decrypt(&mut self) -> io::Result<usize> {
        match self.tls.process_new_packets() {
            Ok(state) => Ok(state.plaintext_bytes_to_read()),
            // Only inside a handshake is this an error. The peer is going away, and has refused nothing.
            Err(rustls::Error::AlertReceived(rustls::AlertDescription::CloseNotify)) => {
                Err(ErrorKind::ConnectionAborted.into())
            }
            Err(failure) if self.has_had_data => Err(io::Error::new(ErrorKind::InvalidData, failure)),
            Err(failure) => Err(self.refusal(&failure)),
        }
    }

    /// `None` if there is nothing yet, and zero at the end of the stream. Frames show whether that came too soon.
    fn take_plaintext(&mut self, buffer: &mut [u8]) -> Option<usize> {
        match self.tls.reader().read(buffer) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => None,
            taken => Some(taken.unwrap_or(0)).inspect(|&count| self.has_had_data |= count > 0),
        }
    }

    /// Reads records into `buffer` with one system call, and replaces them there with their plaintext.
    ///
    /// So the transport needs no large buffer of its own. Plaintext goes only where the records have been taken
    /// from. What does not fit waits in rustls, and is never more than the one record that had begun before.
    fn read_in_place(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        let arrived = socket.read(buffer)?;
        let mut fed = 0;
        let mut filled = 0;
        // The first round is due even with no bytes, since that tells rustls of the end of the stream.
        while let count @ 1.. = self.tls.read_tls(&mut &buffer[fed..arrived])? {
            fed += count;
            let outcome = self.decrypt();
            filled += self.take_plaintext(&mut buffer[filled..fed]).unwrap_or(0);
            if outcome.is_err() || fed == arrived {
                break;
            }
        }
        Ok(filled)
    }

    fn write_records(&mut self, socket: &mut Socket) -> io::Result<()> {
        while self.tls.wants_write() {
            match self.tls.write_tls(socket) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn shake_hands(&mut self, socket: &mut Socket) -> io::Result<()> {
        // rustls limits the number and the size of the messages.
        loop {
            // Both sides may be writing, so a write that blocks must not stop the reading.
            let flushed = self.flush(socket);
            if !self.tls.is_handshaking()
                || flushed.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            {
                return flushed;
            } else if self.tls.read_tls(socket)? == 0 {
                return Err(ErrorKind::ConnectionReset.into());
            }
            self.decrypt()?;
        }
    }
}

impl TransportLayer for TlsTransport {
    fn handshake(&mut self, socket: &mut Socket) -> io::Result<()> {
        self.shake_hands(socket).map_err(|error| match error.kind() {
            kind @ (ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => io::Error::new(
                kind,
                "the peer closed the connection in the TLS handshake, so it may not use TLS",
            ),
            _ => error,
        })
    }

    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(count) = self.take_plaintext(buffer) {
            return Ok(count);
        }
        self.decrypt()?;
        let filled = if buffer.len() > SMALL_READ {
            self.read_in_place(socket, buffer)?
        } else {
            self.tls.read_tls(socket).map(|_| _ = self.decrypt()).map(|()| 0)?
        };
        // A failure shows at the next call, after the plaintext that came before it.
        let count = if filled > 0 { Some(filled) } else { self.take_plaintext(buffer) };
        count.ok_or_else(|| ErrorKind::Interrupted.into())
    }

    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.flush(socket)?;
        self.tls.writer().write_vectored(parts)
    }

    fn flush(&mut self, socket: &mut Socket) -> io::Result<()> {
        let outcome = self.write_records(socket);
        // A peer that refuses us says why and closes, and the close may be what we meet first.
        if !self.has_had_data
            && outcome.as_ref().is_err_and(|error| error.kind() != ErrorKind::WouldBlock)
            && self.tls.read_tls(socket).is_ok()
        {
            self.decrypt()?;
        }
        outcome
    }

    fn peer_certificate(&self) -> Option<&[u8]> {
        Some(self.tls.peer_certificates()?.first()?)
    }

    /// This also sends the alert that explains a failure.
    fn close(&mut self, socket: &mut Socket) {
        self.tls.send_close_notify();
        let _ = self.tls.write_tls(socket);
    }
}
