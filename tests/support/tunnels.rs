//! Tunnels and a SOCKS5 proxy on loopback, each connection on threads of its own.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};
use std::thread;

use socket2::Socket;

/// Copies both ways between a connection and a port on loopback.
pub(crate) fn join(near: impl Into<OwnedFd>, port: u16) {
    let near = Socket::from(near.into());
    let far = Socket::from(TcpStream::connect(("127.0.0.1", port)).unwrap());
    for (mut from, mut to) in [(near.try_clone().unwrap(), far.try_clone().unwrap()), (far, near)] {
        thread::spawn(move || {
            _ = std::io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Both);
        });
    }
}

pub(crate) fn serve(mut each: impl FnMut(TcpStream) + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(|stream| each(stream.unwrap())));
    address
}

fn take(stream: &mut TcpStream, count: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; count];
    stream.read_exact(&mut bytes).ok().map(|()| bytes)
}

fn take_counted(stream: &mut TcpStream) -> Option<Vec<u8>> {
    let count = take(stream, 1)?[0];
    take(stream, count.into())
}

/// Whatever host it is asked for, it connects to that port on loopback. It notes the hosts.
pub(crate) fn socks5(
    login: Option<(&'static str, &'static str)>,
    status: u8,
) -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let asked = Arc::<Mutex<Vec<String>>>::default();
    let noted = Arc::clone(&asked);
    let negotiate = move |stream: &mut TcpStream| {
        assert_eq!(take(stream, 1)?, [5]);
        let method = if login.is_some() { 2 } else { 0 };
        let is_offered = take_counted(stream)?.contains(&method);
        stream.write_all(&[5, if is_offered { method } else { 0xff }]).ok()?;
        if let Some((user, password)) = login {
            assert_eq!(take(stream, 1)?, [1]);
            let is_right =
                [take_counted(stream)?, take_counted(stream)?] == [user, password].map(str::as_bytes);
            stream.write_all(&[1, u8::from(!is_right)]).ok()?;
        }
        let host = match take(stream, 4)?[..] {
            [5, 1, 0, 1] => Vec::from_iter(take(stream, 4)?.iter().map(u8::to_string)).join("."),
            [5, 1, 0, 3] => String::from_utf8(take_counted(stream)?).unwrap(),
            ref other => panic!("{other:?}"),
        };
        noted.lock().unwrap().push(host);
        let port = u16::from_be_bytes(take(stream, 2)?.try_into().unwrap());
        // In pieces, as a network may deliver it.
        stream.set_nodelay(true).unwrap();
        [5, status, 0, 3, 2, b'm', b'e', 0, 9].iter().try_for_each(|&byte| stream.write_all(&[byte])).ok()?;
        (status == 0).then_some(port)
    };
    let address = serve(move |mut stream| {
        if let Some(port) = negotiate(&mut stream) {
            join(stream, port);
        }
    });
    (address, asked)
}
