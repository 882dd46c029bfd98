//! The thread that talks to the KDC. It serves one login at a time, so the first fetches the ticket that the others use.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use bytes::Bytes;
use libgssapi::context::{ClientCtx, CtxFlags};
use libgssapi::credential::Cred;
use libgssapi::error::Error;
use libgssapi::name::Name;
use libgssapi::oid::{GSS_MECH_KRB5, GSS_NT_HOSTBASED_SERVICE};

use super::credential;
use crate::common::{BoxError, LONGEST_WAIT, Reply, after, lock};
use crate::security::AuthenticationError;

const MAX_WAITING: usize = 4096;
/// A cache's ticket is renewed when this share of what was left of it has passed, and so on until its end is near.
const RENEW_AT: f64 = 0.75;
const MIN_BETWEEN_RENEWALS: Duration = Duration::from_secs(2);
/// MIT's KRB5_FCC_NOFILE.
const NO_CACHE: i32 = -1_765_328_189;
/// MIT's KRB5_KDC_UNREACH, KRB5_REALM_CANT_RESOLVE and KRB5KDC_ERR_SVC_UNAVAILABLE.
const KDC_IS_AWAY: [i32; 3] = [-1_765_328_228, -1_765_328_164, -1_765_328_355];

#[derive(Clone, Debug)]
pub(super) struct Settings {
    pub(super) service: String,
    pub(super) principal: Option<String>,
    pub(super) keytab: Option<PathBuf>,
    pub(super) ticket_cache: Option<String>,
}

/// A login that has its first token.
pub(super) struct Begun {
    pub(super) context: ClientCtx,
    pub(super) token: Bytes,
}

/// A broker's host name, and who waits.
type Job = (String, Reply<Begun>);

pub(super) struct Tickets {
    settings: Settings,
    /// The thread starts with the first login, and ends when this is dropped.
    jobs: Mutex<Option<SyncSender<Job>>>,
}

impl Tickets {
    pub(super) fn new(settings: Settings) -> Self {
        Self { settings, jobs: Mutex::new(None) }
    }

    /// A reply that is dropped for want of a thread or of room is an error that the client retries.
    pub(super) fn begin(&self, host: &str, reply: Reply<Begun>) {
        let mut jobs = lock(&self.jobs);
        if jobs.is_none() {
            let (sender, receiver) = sync_channel(MAX_WAITING);
            let settings = self.settings.clone();
            let thread = std::thread::Builder::new().name("kloop-kerberos".to_owned());
            *jobs = thread.spawn(move || settings.serve(&receiver)).ok().map(|_| sender);
        }
        if let Some(jobs) = &*jobs {
            let _ = jobs.try_send((host.to_owned(), reply));
        }
    }
}

impl Settings {
    fn serve(&self, jobs: &Receiver<Job>) {
        let mut renew_at: Option<Instant> = None;
        loop {
            let wait = renew_at.map_or(LONGEST_WAIT, |at| at.saturating_duration_since(Instant::now()));
            match jobs.recv_timeout(wait) {
                Ok((_, reply)) if reply.is_abandoned() => {}
                Ok((host, reply)) => {
                    reply.finish(self.begin(&host));
                    renew_at = renew_at.or_else(|| self.next_renewal());
                }
                Err(RecvTimeoutError::Timeout) if renew_at.is_some() => {
                    self.renew_cache();
                    renew_at = self.next_renewal();
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn begin(&self, host: &str) -> Result<Begun, BoxError> {
        let service = format!("{}@{host}", self.service);
        let credential = self.credential()?;
        let remedy = "check the service's name, and that the KDC knows the broker by this host name";
        let no_ticket =
            |error| failure(error, &format!("get a ticket for {service} with {}", self.origin()), remedy);
        let target = Name::new(service.as_bytes(), Some(GSS_NT_HOSTBASED_SERVICE)).map_err(no_ticket)?;
        let flags = CtxFlags::GSS_C_MUTUAL_FLAG | CtxFlags::GSS_C_INTEG_FLAG;
        let mut context = ClientCtx::new(Some(credential), target, flags, Some(GSS_MECH_KRB5));
        let token = context.step(None, None).map_err(no_ticket)?;
        let token = token.map(|token| Bytes::copy_from_slice(&token)).unwrap_or_default();
        Ok(Begun { context, token })
    }

    /// It is acquired for each login, which is when the library replaces a keytab's ticket that is half spent.
    fn credential(&self) -> Result<Cred, BoxError> {
        let principal = self.principal.as_deref();
        let (store, remedy) = match &self.keytab {
            Some(keytab) => {
                // The library would only say that it has no credentials.
                std::fs::File::open(keytab).map_err(|error| {
                    AuthenticationError::new(format!("cannot read the keytab {keytab:?}: {error}"))
                })?;
                let keytab = keytab.to_string_lossy().into_owned();
                // A cache of our own leaves the user's alone.
                let cache = format!("MEMORY:kloop {} {keytab}", principal.unwrap_or_default());
                (
                    vec![(c"ccache", cache), (c"client_keytab", keytab)],
                    "check the principal with `klist -k`, and krb5.conf",
                )
            }
            None => (
                Vec::from_iter(self.ticket_cache.clone().map(|name| (c"ccache", name))),
                "run `kinit`, or give a keytab",
            ),
        };
        let step =
            format!("log in as {} with {}", principal.unwrap_or("the default principal"), self.origin());
        credential::acquire(principal, &store).map_err(|error| match error.minor.cast_signed() {
            // The library passes over a keytab that is of no use, and then finds our cache empty.
            NO_CACHE if self.keytab.is_some() => AuthenticationError::new(format!(
                "Kerberos cannot {step}: it has no key for that principal; {remedy}"
            ))
            .into(),
            _ => failure(error, &step, remedy),
        })
    }

    fn origin(&self) -> String {
        match (&self.keytab, &self.ticket_cache) {
            (Some(keytab), _) => format!("the keytab {keytab:?}"),
            (None, Some(cache)) => format!("the ticket cache {cache:?}"),
            (None, None) => "the user's ticket cache".to_owned(),
        }
    }

    fn next_renewal(&self) -> Option<Instant> {
        if self.keytab.is_some() {
            return None;
        }
        let wait = self.credential().ok()?.lifetime().ok()?.mul_f64(RENEW_AT);
        (wait >= MIN_BETWEEN_RENEWALS).then(|| after(Instant::now(), wait))
    }

    /// GSSAPI cannot renew a cache's ticket, so this runs `kinit`, as Java and librdkafka do.
    fn renew_cache(&self) {
        let mut kinit = Command::new("kinit");
        kinit.arg("-R").stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(cache) = &self.ticket_cache {
            kinit.args(["-c", cache]);
        }
        match kinit.status() {
            Ok(status) if status.success() => log::debug!("renewed the ticket in {}", self.origin()),
            Ok(_) => log::warn!(
                "`kinit -R` cannot renew the ticket in {}; run `kinit` before it expires",
                self.origin()
            ),
            Err(error) => log::warn!("cannot run `kinit` to renew the ticket in {}: {error}", self.origin()),
        }
    }
}

fn failure(error: Error, step: &str, remedy: &str) -> BoxError {
    let cause = Vec::from_iter(error.to_string().split_whitespace()).join(" ");
    // The part in brackets is Kerberos's own, and the rest is the same for nearly every failure.
    let cause = cause.rsplit_once(" (").map_or(&*cause, |(_, own)| own.trim_end_matches(')'));
    if KDC_IS_AWAY.contains(&error.minor.cast_signed()) {
        format!("Kerberos cannot {step}: {cause}").into()
    } else {
        AuthenticationError::new(format!("Kerberos cannot {step}: {cause}; {remedy}")).into()
    }
}
