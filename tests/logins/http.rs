//! Stand-ins for services, one request to a connection.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use openssl::ssl::{SslAcceptor, SslAcceptorBuilder, SslFiletype, SslMethod};

use crate::folder::Folder;

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) headers: BTreeMap<String, String>,
    /// Those of the query and of the body.
    pub(crate) fields: BTreeMap<String, String>,
}

pub(crate) struct Service {
    pub(crate) url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

/// It takes certificates that are too weak for a client, so that the client is the one to refuse them.
pub(crate) fn acceptor(folder: &Folder, name: &str) -> SslAcceptorBuilder {
    let mut builder = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls_server()).unwrap();
    builder.set_security_level(0);
    builder.set_certificate_chain_file(folder.path(&format!("{name}.pem"))).unwrap();
    builder.set_private_key_file(folder.path(&format!("{name}.key")), SslFiletype::PEM).unwrap();
    builder
}

impl Service {
    pub(crate) fn new(answer: impl FnMut(&Request) -> (u16, String) + Send + 'static) -> Self {
        Self::with_tls(None, answer)
    }

    pub(crate) fn with_tls(
        tls: Option<SslAcceptor>,
        mut answer: impl FnMut(&Request) -> (u16, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url =
            format!("{}://{}", if tls.is_some() { "https" } else { "http" }, listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<Request>>>::default();
        let seen = Arc::clone(&requests);
        let mut note_and_answer = move |request: Request| {
            seen.lock().unwrap().push(request.clone());
            answer(&request)
        };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                // A client may hang up, as when it refuses our certificate.
                let _ = match &tls {
                    Some(tls) => tls
                        .accept(stream)
                        .map_err(io::Error::other)
                        .and_then(|stream| serve(stream, &mut note_and_answer)),
                    None => serve(stream, &mut note_and_answer),
                };
            }
        });
        Self { url, requests }
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }
}

fn serve(stream: impl Read + Write, answer: &mut impl FnMut(Request) -> (u16, String)) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head =
        Vec::from_iter(stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let target = head.first().and_then(|line| line.split(' ').nth(1)).ok_or(io::ErrorKind::UnexpectedEof)?;
    let headers = head.iter().filter_map(|line| line.split_once(": "));
    let headers = BTreeMap::from_iter(headers.map(|(name, value)| (name.to_lowercase(), value.to_owned())));
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    let query = target.split_once('?').map_or("", |(_, query)| query);
    let fields = [query.as_bytes(), &body]
        .into_iter()
        .flat_map(|text| form_urlencoded::parse(text).into_owned())
        .collect();
    let (status, body) = answer(Request { headers, fields });
    let response =
        format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(response.as_bytes())
}
