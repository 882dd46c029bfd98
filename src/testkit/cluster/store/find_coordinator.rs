//! FindCoordinator.

use super::LogStore;
use super::topics::OFFSETS_TOPIC;
use crate::admin::AclOperation;
use crate::common::NodeId;
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    Coordinator, CreatableTopic, FindCoordinatorRequest, FindCoordinatorResponse,
};
use crate::testkit::cluster::request::Context;

const GROUP_KEY: i8 = 0;
const TRANSACTION_KEY: i8 = 1;

impl LogStore {
    pub(in crate::testkit::cluster) fn find_coordinator(
        &mut self,
        request: &FindCoordinatorRequest,
        context: Context,
    ) -> FindCoordinatorResponse {
        if self.config.offsets_topic
            && request.key_type == GROUP_KEY
            && !self.topics.by_name.contains_key(OFFSETS_TOPIC)
        {
            // Nothing is stored there, so groups work even if there is no room for it.
            _ = self.create_topic(&CreatableTopic::default().name(OFFSETS_TOPIC));
        }
        let find = |key: &String| {
            let unknown = Coordinator::default().node_id(NodeId::NONE).port(-1);
            let found = self.locate(key, request.key_type, context);
            found.unwrap_or_else(|code| unknown.error_code(code)).key(key.as_str())
        };
        let response = FindCoordinatorResponse::default().throttle_time_ms(context.throttle_ms());
        if context.version >= 4 {
            return response.coordinators(Vec::from_iter(request.coordinator_keys.iter().map(find)));
        }
        let found = find(&request.key);
        response.error_code(found.error_code).node_id(found.node_id).host(found.host).port(found.port)
    }

    fn locate(&self, key: &str, key_type: i8, context: Context) -> Result<Coordinator, ErrorCode> {
        context.injected()?;
        match key_type {
            GROUP_KEY => self.topics.acls.check_group(context, AclOperation::Describe, key)?,
            TRANSACTION_KEY => self.topics.acls.check_transaction(context, AclOperation::Describe, key)?,
            _ => return Err(ErrorCode::INVALID_REQUEST),
        }
        let id = self.topics.coordinator(key);
        let node = self.topics.running().find(|node| Some(node.node_id) == id);
        let node = node.ok_or(ErrorCode::COORDINATOR_NOT_AVAILABLE)?;
        Ok(Coordinator::default().node_id(node.node_id).host(node.host).port(node.port))
    }
}
