//! Keeps one credential fresh for all connections, on a thread that lives while there is one to keep.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;

use crate::common::{Backoff, BoxError, Escaped, Reply, Retry, after, lock};
use crate::security::AuthenticationError;

/// A session is renewed at 85% of what is left of its credential, or later, and by then the next one should be here.
const REFRESH_AT: f64 = 0.75;
/// A credential must still be valid when the broker reads it.
const MAX_MARGIN: Duration = Duration::from_secs(5);
/// Whatever a service says, so that no sum of times overflows.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// A service that gives very short lifetimes is not asked in a loop.
const MIN_BETWEEN_REFRESHES: Duration = Duration::from_secs(1);
const BACKOFF: Backoff = Backoff::from_millis(200, 10_000);
const MAX_WAITING: usize = 65_536;

/// A credential, and how long it is good for. With zero, it serves only the logins that are waiting.
pub(super) struct Fetched<T> {
    pub(super) value: T,
    pub(super) lifetime: Duration,
}

#[derive(Clone, Debug)]
pub(super) enum FetchError {
    /// Someone has to mend the settings.
    Refused(String),
    /// It may pass by itself.
    Unavailable(String),
}

impl From<FetchError> for BoxError {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Refused(message) => AuthenticationError::new(message).into(),
            FetchError::Unavailable(message) => message.into(),
        }
    }
}

type Fetch<T> = Box<dyn Fn() -> Result<Fetched<T>, FetchError> + Send + Sync>;

pub(super) struct Refresher<T>(Arc<Shared<T>>);

struct Shared<T> {
    fetch: Fetch<T>,
    state: Mutex<State<T>>,
    has_changed: Condvar,
}

struct State<T> {
    held: Option<Held<T>>,
    waiting: Vec<Reply<T>>,
    /// It answers those who ask during the backoff.
    last_error: Option<FetchError>,
    retry: Retry,
    has_thread: bool,
    is_dropped: bool,
}

struct Held<T> {
    value: T,
    /// By the time of day, which unlike `Instant` goes on while the machine sleeps.
    usable_until: SystemTime,
    refresh_at: Instant,
}

impl<T: Clone + Send + 'static> Refresher<T> {
    pub(super) fn new(fetch: impl Fn() -> Result<Fetched<T>, FetchError> + Send + Sync + 'static) -> Self {
        let state = State {
            held: None,
            waiting: Vec::new(),
            last_error: None,
            retry: Retry::default(),
            has_thread: false,
            is_dropped: false,
        };
        Self(Arc::new(Shared {
            fetch: Box::new(fetch),
            state: Mutex::new(state),
            has_changed: Condvar::new(),
        }))
    }

    pub(super) fn provide(&self, reply: Reply<T>) {
        let mut state = lock(&self.0.state);
        if let Some(answer) = state.ready_answer().or_else(|| self.start_thread(&mut state).err().map(Err)) {
            drop(state);
            return reply.finish(answer);
        }
        state.waiting.push(reply);
        self.0.has_changed.notify_one();
    }

    fn start_thread(&self, state: &mut State<T>) -> Result<(), BoxError> {
        if !state.has_thread {
            let shared = Arc::clone(&self.0);
            std::thread::Builder::new().name("kloop-credential".to_owned()).spawn(move || shared.run())?;
            state.has_thread = true;
        }
        Ok(())
    }
}

impl<T> Drop for Refresher<T> {
    fn drop(&mut self) {
        lock(&self.0.state).is_dropped = true;
        self.0.has_changed.notify_one();
    }
}

impl<T: Clone> Shared<T> {
    fn run(&self) {
        let mut rng = Rng::new();
        while self.wait_until_due() {
            let started_at = SystemTime::now();
            let outcome = catch_unwind(AssertUnwindSafe(&self.fetch)).unwrap_or_else(|_| {
                Err(FetchError::Unavailable("the fetch of a credential panicked".to_owned()))
            });
            let mut state = lock(&self.state);
            match &outcome {
                Ok(fetched) => state.on_fetched(fetched, started_at),
                Err(error) => state.on_failure(error, &mut rng),
            }
            let waiting = std::mem::take(&mut state.waiting);
            drop(state);
            for reply in waiting {
                reply.finish(
                    outcome
                        .as_ref()
                        .map(|fetched| fetched.value.clone())
                        .map_err(|error| error.clone().into()),
                );
            }
        }
    }

    /// False if the thread is to end.
    fn wait_until_due(&self) -> bool {
        let mut state = lock(&self.state);
        while let Some(due) = state.next_fetch() {
            let wait = due.saturating_duration_since(Instant::now());
            if wait.is_zero() {
                return true;
            }
            state = self.has_changed.wait_timeout(state, wait).unwrap_or_else(PoisonError::into_inner).0;
        }
        state.has_thread = false;
        false
    }
}

impl<T: Clone> State<T> {
    fn usable(&self) -> Option<&Held<T>> {
        self.held.as_ref().filter(|held| SystemTime::now() < held.usable_until)
    }

    fn ready_answer(&mut self) -> Option<Result<T, BoxError>> {
        if let Some(held) = self.usable() {
            return Some(Ok(held.value.clone()));
        }
        if self.retry.waits_until(Instant::now()).is_some() {
            return self.last_error.clone().map(|error| Err(error.into()));
        }
        self.waiting.retain(|reply| !reply.is_abandoned());
        (self.waiting.len() >= MAX_WAITING)
            .then(|| Err("too many logins are waiting for a credential".into()))
    }

    /// `None` if nobody waits and there is nothing to keep fresh.
    fn next_fetch(&self) -> Option<Instant> {
        if self.is_dropped {
            None
        } else if self.waiting.is_empty() {
            self.usable().map(|held| self.retry.not_before().unwrap_or(held.refresh_at))
        } else {
            Some(Instant::now())
        }
    }

    fn on_fetched(&mut self, fetched: &Fetched<T>, started_at: SystemTime) {
        let lifetime = fetched.lifetime.min(MAX_LIFETIME);
        log::debug!("fetched a credential that is good for {lifetime:?}");
        self.held = Some(Held {
            value: fetched.value.clone(),
            usable_until: started_at + lifetime - MAX_MARGIN.min(lifetime / 20),
            refresh_at: after(Instant::now(), lifetime.mul_f64(REFRESH_AT).max(MIN_BETWEEN_REFRESHES)),
        });
        self.retry = Retry::default();
        self.last_error = None;
    }

    fn on_failure(&mut self, error: &FetchError, rng: &mut Rng) {
        if self.usable().is_some() {
            let (FetchError::Refused(message) | FetchError::Unavailable(message)) = error;
            log::warn!(
                "a credential stays in use until it expires, since its refresh failed: {}",
                Escaped(message)
            );
        }
        self.retry = self.retry.after_failure(BACKOFF, Instant::now(), rng);
        self.last_error = Some(error.clone());
    }
}
