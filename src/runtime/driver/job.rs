use std::sync::Arc;

use crate::common::Waker;
use crate::runtime::shared::Turns;

/// One client, as a driver has it. However the driver ends, the drop ends all that waits on the client.
pub(super) struct Job {
    pub(super) client: Arc<dyn Turns>,
    pub(super) waker: Waker,
}

impl Drop for Job {
    fn drop(&mut self) {
        self.client.stop();
    }
}
