//! Delivery reports: what is kept of each record to report its result, and who is told.

mod listener;
mod receipts;
mod reports;

pub(super) use listener::{Listener, ListenerKind};
pub(super) use receipts::{Receipt, Receipts};
pub(super) use reports::DeliveryReports;
