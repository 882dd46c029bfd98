//! What a coordinator's final refusal of each call means for the transaction and for the producer.

use super::calls::Call;
use crate::producer::FailureCause;
use crate::protocol::ErrorCode;

pub(super) enum AfterRefusal {
    AskForEpoch,
    /// There is nothing left to abort.
    CountAsAborted,
    FailTransaction,
    FailForGood,
}

impl Call {
    /// With `may_be_unknown`, the cluster may have been replaced by one that knows neither transaction nor producer.
    pub(super) fn after_refusal(
        &self,
        cause: &FailureCause,
        may_be_unknown: bool,
        may_have_committed: bool,
    ) -> AfterRefusal {
        use AfterRefusal::*;
        use ErrorCode as Code;
        let code = cause.code().unwrap_or_default();
        let is_unknown = may_be_unknown && code == Code::INVALID_PRODUCER_ID_MAPPING;
        // An abort would tell the application that nothing was committed.
        let unless_committed = if may_have_committed { FailForGood } else { FailTransaction };
        match (self, code) {
            // Asking for an epoch would abort the transaction of the producer that has fenced this one.
            (Self::AbortStray(_), _) if is_fencing(code) => FailForGood,
            // Mostly no transaction was open. Any other cause shows again in the next request.
            (Self::AbortStray(_), _) => AskForEpoch,
            (Self::Init { .. }, _) => FailForGood,
            (Self::End { commits: false, .. }, _) if is_unknown || code == Code::UNKNOWN_PRODUCER_ID => {
                CountAsAborted
            }
            _ if is_unknown => unless_committed,
            (Self::End { commits: true, .. }, Code::TRANSACTION_ABORTABLE | Code::UNKNOWN_PRODUCER_ID) => {
                unless_committed
            }
            // The transaction has timed out. Under KIP-890 an abort then succeeds, and the producer can go on.
            (Self::End { commits: true, is_v2: true, .. }, Code::INVALID_TXN_STATE) => unless_committed,
            (Self::End { .. }, _) => FailForGood,
            _ if cause.is_fatal_to_transactions() => FailForGood,
            (Self::CommitOffsets { .. }, _) => FailTransaction,
            (_, Code::INVALID_PRODUCER_EPOCH | Code::INVALID_TXN_STATE) => FailForGood,
            _ => FailTransaction,
        }
    }
}

pub(super) fn is_fencing(code: ErrorCode) -> bool {
    matches!(code, ErrorCode::PRODUCER_FENCED | ErrorCode::INVALID_PRODUCER_EPOCH)
}

/// Whether a coordinator that answers a commit like this has done nothing.
pub(super) fn rules_out_commit(code: ErrorCode) -> bool {
    matches!(
        code,
        ErrorCode::PRODUCER_FENCED
            | ErrorCode::INVALID_PRODUCER_EPOCH
            | ErrorCode::INVALID_PRODUCER_ID_MAPPING
            | ErrorCode::INVALID_TXN_STATE
            | ErrorCode::TRANSACTION_ABORTABLE
            | ErrorCode::TRANSACTIONAL_ID_AUTHORIZATION_FAILED
            | ErrorCode::UNKNOWN_PRODUCER_ID
    )
}
