//! The options of Amazon's login module for IAM.

use super::jaas::Jaas;
use super::reader::Apply;
use crate::security::{AwsChainConfig, AwsCredentials, MskIam};

pub(super) fn read(jaas: &Jaas) -> MskIam {
    let keys =
        jaas.option("awsRoleAccessKeyId").zip(jaas.option("awsRoleSecretAccessKey")).map(|(id, secret)| {
            AwsCredentials::new(id, secret)
                .apply(AwsCredentials::session_token, jaas.option("awsRoleSessionToken"))
        });
    let chain = AwsChainConfig::new()
        .apply(AwsChainConfig::profile, jaas.option("awsProfileName"))
        .apply(AwsChainConfig::keys, keys)
        .apply(AwsChainConfig::role, jaas.option("awsRoleArn"))
        .apply(AwsChainConfig::session_name, jaas.option("awsRoleSessionName"))
        .apply(AwsChainConfig::external_id, jaas.option("awsRoleExternalId"))
        .apply(AwsChainConfig::sts_region, jaas.option("awsStsRegion"));
    MskIam::new(chain.build())
        .apply(MskIam::region, jaas.option("awsRegion"))
        .apply(MskIam::last_resort_region, jaas.option("awsStsRegion"))
}
