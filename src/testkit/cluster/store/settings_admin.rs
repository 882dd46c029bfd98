//! DescribeConfigs and IncrementalAlterConfigs.

use super::LogStore;
use super::settings::{Refusal, Settings};
use crate::protocol::ErrorCode;
use crate::protocol::messages::{
    AlterConfigsResource, AlterConfigsResult, DescribeConfigsRequest, DescribeConfigsResource,
    DescribeConfigsResponse, DescribeConfigsResult, IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
};
use crate::testkit::cluster::request::{Context, once_each};

const TOPIC: i8 = 2;

impl LogStore {
    pub(in crate::testkit::cluster) fn describe_configs(
        &mut self,
        request: &DescribeConfigsRequest,
        context: Context,
    ) -> DescribeConfigsResponse {
        let key =
            |resource: &&DescribeConfigsResource| (resource.resource_type, resource.resource_name.clone());
        let results = once_each(request.resources.iter(), key).map(|(resource, _)| {
            let (kind, name) = key(&resource);
            let result = DescribeConfigsResult::default().resource_type(kind).resource_name(&*name);
            match self.settings_of(kind, &name, context) {
                Ok(settings) => result
                    .configs(settings.describe(resource.configuration_keys.as_deref().unwrap_or_default())),
                Err((code, message)) => result.error_code(code).error_message(message),
            }
        });
        DescribeConfigsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .results(Vec::from_iter(results))
    }

    pub(in crate::testkit::cluster) fn alter_configs(
        &mut self,
        request: &IncrementalAlterConfigsRequest,
        context: Context,
    ) -> IncrementalAlterConfigsResponse {
        let key = |resource: &&AlterConfigsResource| (resource.resource_type, resource.resource_name.clone());
        let results = once_each(request.resources.iter(), key).map(|(resource, is_single)| {
            let (kind, name) = key(&resource);
            let altered = is_single.map_err(|code| (code, None)).and_then(|()| {
                let settings = self.settings_of(kind, &name, context)?;
                let mut changed = settings.clone();
                for (change, is_single) in once_each(resource.configs.iter(), |change| &change.name) {
                    is_single.map_err(|code| (code, Some("a setting is named twice".to_owned())))?;
                    changed.change(&change.name, change.config_operation, change.value.as_deref())?;
                }
                if !request.validate_only {
                    *settings = changed;
                }
                Ok(())
            });
            let (code, message) = altered.err().unwrap_or_default();
            AlterConfigsResult::default()
                .resource_type(kind)
                .resource_name(name)
                .error_code(code)
                .error_message(message)
        });
        IncrementalAlterConfigsResponse::default()
            .throttle_time_ms(context.throttle_ms())
            .responses(Vec::from_iter(results))
    }

    fn settings_of(&mut self, kind: i8, name: &str, context: Context) -> Result<&mut Settings, Refusal> {
        context.injected().map_err(|code| (code, None))?;
        if kind != TOPIC {
            return Err((
                ErrorCode::INVALID_REQUEST,
                Some("in the embedded cluster only topics have settings".to_owned()),
            ));
        }
        let topic = self.topics.by_name.get_mut(name).ok_or((ErrorCode::UNKNOWN_TOPIC_OR_PARTITION, None))?;
        Ok(&mut topic.settings)
    }
}
