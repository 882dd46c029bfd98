//! Tokens for each side of each mechanism, one to a line, and raw bytes for a listener.
#![no_main]

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use bytes::Bytes;
use kloop::network::{AuthenticationStep, Authenticator, ChannelBuilder};
use kloop::security::*;

const NAMES: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "OAUTHBEARER"];

/// Nobody has a password that a fuzzer could find.
static SERVER: LazyLock<ServerSecurity> = LazyLock::new(|| {
    fn refuse<Q>(_: Q, reply: Reply<Identity>) {
        reply.finish(Err(AuthenticationError::new("no").into()));
    }
    let scram = ScramServer::with_users(ScramHash::Sha256, [Credentials::new("a", "unguessable")]).unwrap();
    let security = ServerSecurity::new().failure_delay(Duration::ZERO).sasl(scram);
    security.sasl(PlainServer::new(refuse)).sasl(OAuthBearerServer::new(refuse))
});

/// Steps a client's exchange with each frame. `#` stands for its nonce, which a challenge must repeat.
struct Challenged(Box<dyn Exchange>, Option<Vec<u8>>);

impl Authenticator for Challenged {
    fn step(&mut self, frame: Option<Bytes>, context: &AuthenticationContext<'_>) -> io::Result<AuthenticationStep> {
        let nonce = self.1.as_deref().unwrap_or_default();
        let challenge = frame.map(|frame| Vec::from_iter(frame.split(|&byte| byte == b'#')).join(nonce));
        match self.0.step(challenge.as_deref(), context).map_err(io::Error::other)? {
            ClientStep::Send(token) => _ = self.1.get_or_insert(token[token.len().saturating_sub(32)..].to_vec()),
            _ => return Err(io::Error::other("it has ended")),
        }
        Ok(AuthenticationStep::Receive)
    }
}

fn framed(parts: &[&[u8]]) -> Vec<u8> {
    let payload = parts.concat();
    [&(payload.len() as u32).to_be_bytes()[..], &payload].concat()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, rest)) = input.split_first() else { return };
    let tokens = Vec::from_iter(rest.split(|&byte| byte == b'\n').flat_map(|token| framed(&[token])));
    let to_server = |bytes: &[u8]| {
        let builder = SERVER.clone().into_channel_builder(Vec::new);
        assert!(kloop_fuzz::frames(bytes, usize::MAX, |peer| builder.authenticator(peer).unwrap()).is_empty());
    };
    let to_client = |mechanism: &dyn Mechanism| {
        kloop_fuzz::frames(&tokens, usize::MAX, |_| Some(Box::new(Challenged(mechanism.start("host"), None))));
    };
    match choice % 6 {
        index @ 0..3 => {
            // After a handshake of version 0, tokens are bare.
            let name = NAMES[usize::from(index)].as_bytes();
            to_server(&[framed(&[b"\0\x11\0\0\0\0\0\0\xff\xff\0", &[name.len() as u8], name]), tokens.clone()].concat());
        }
        3 => to_server(rest),
        4 => to_client(&Scram::sha_256(Credentials::new("a", "b"))),
        _ => to_client(&OAuthBearer::new(Token::new("a"))),
    }
});
