use std::any::Any;
use std::io::{self, IoSlice, Read, Write};

use super::Socket;

/// What stands between frames and the socket: nothing, or a cipher.
///
/// No method may wait. Return `WouldBlock` only when the socket has just done so, because the method is not
/// called again until the socket has news. An error made from an
/// [`AuthenticationError`](super::AuthenticationError) is reported as one.
pub trait TransportLayer: Any + Send {
    /// Advances the handshake. `Ok` means that it is complete.
    ///
    /// # Errors
    /// `WouldBlock` if the socket has just said so. Any other error, apart from `Interrupted` in a read, ends the
    /// connection.
    fn handshake(&mut self, socket: &mut Socket) -> io::Result<()> {
        let _ = socket;
        Ok(())
    }

    /// Reads application bytes, buffered ones first. Zero means that the peer has closed, and `Interrupted`
    /// that there are none yet and it should be called again.
    ///
    /// # Errors
    /// `WouldBlock` if the socket has just said so. Any other error, apart from `Interrupted` in a read, ends the
    /// connection.
    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize>;

    /// Takes some application bytes, and says how many.
    ///
    /// # Errors
    /// `WouldBlock` if the socket has just said so. Any other error, apart from `Interrupted` in a read, ends the
    /// connection.
    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize>;

    /// Writes out what [`write`](Self::write) has buffered. `Ok` means that nothing is left.
    ///
    /// # Errors
    /// `WouldBlock` if the socket has just said so. Any other error, apart from `Interrupted` in a read, ends the
    /// connection.
    fn flush(&mut self, socket: &mut Socket) -> io::Result<()> {
        let _ = socket;
        Ok(())
    }

    /// The peer's own certificate, in DER, if the handshake has verified one.
    fn peer_certificate(&self) -> Option<&[u8]> {
        None
    }

    /// One chance to say goodbye before the socket closes.
    fn close(&mut self, socket: &mut Socket) {
        let _ = socket;
    }
}

/// No encryption and no authentication. It is both a transport and the builder of channels that use it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Plaintext;

impl TransportLayer for Plaintext {
    fn read(&mut self, socket: &mut Socket, buffer: &mut [u8]) -> io::Result<usize> {
        socket.read(buffer)
    }

    fn write(&mut self, socket: &mut Socket, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        socket.write_vectored(parts)
    }
}
