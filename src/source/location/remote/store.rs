//! The client for a URL, set up from the environment.
//!
//! With no credentials there, requests are unsigned, which suits public buckets. The machine's
//! metadata service is asked only on request, since off the cloud that is a wait for a stranger.

use std::env;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::http::HttpBuilder;
use object_store::{ClientOptions, ObjectStore, RetryConfig};

use crate::error::{Error, Result};
use crate::source::location::without_secrets;

const MACHINE_ROLE: &str = "ROWTIME_MACHINE_ROLE";

/// Each inner list is a set of variables that together are credentials.
const AWS: &[&[&str]] = &[
    &["AWS_ACCESS_KEY_ID"],
    &["AWS_SECRET_ACCESS_KEY"],
    &["AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"],
    &["AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"],
    &["AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"],
];
const GOOGLE: &[&[&str]] = &[
    &["GOOGLE_APPLICATION_CREDENTIALS"],
    &["GOOGLE_SERVICE_ACCOUNT"],
    &["GOOGLE_SERVICE_ACCOUNT_KEY"],
];
const AZURE: &[&[&str]] = &[
    &["AZURE_STORAGE_ACCOUNT_KEY"],
    &["AZURE_STORAGE_SAS_TOKEN"],
    &["AZURE_STORAGE_TOKEN"],
    &["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_CLIENT_SECRET"],
    &["AZURE_CLIENT_ID", "AZURE_TENANT_ID", "AZURE_FEDERATED_TOKEN_FILE"],
];

/// The client, and what to tell a user whom the server refuses.
pub(super) fn bucket(scheme: &str, bucket: &str) -> Result<(Arc<dyn ObjectStore>, String)> {
    let url = format!("{scheme}://{bucket}");
    let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_unsigned = |credentials: &[&[&str]]| {
        !is_set(&MACHINE_ROLE) && !credentials.iter().any(|names| names.iter().all(is_set))
    };
    let (store, variables, unsigned) = match scheme {
        _ if bucket.contains(':') => {
            return Err(Error::Invalid(format!(
                "{}: credentials and endpoints go in the environment, not in the URL",
                without_secrets(&url)
            )));
        }
        "s3" | "s3a" => {
            let mut builder = AmazonS3Builder::from_env().with_url(&url).with_retry(retries());
            let endpoints = ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"];
            if endpoints.iter().any(|name| env::var(name).is_ok_and(|url| url.starts_with("http:")))
            {
                builder = builder.with_allow_http(true);
            }
            let unsigned = is_unsigned(AWS);
            let store = builder.with_skip_signature(unsigned).build().map(shared);
            (store, "AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION", unsigned)
        }
        "gs" => {
            let builder =
                GoogleCloudStorageBuilder::from_env().with_url(&url).with_retry(retries());
            let unsigned = is_unsigned(GOOGLE);
            (builder.with_skip_signature(unsigned).build().map(shared), GOOGLE[0][0], unsigned)
        }
        "az" | "azure" | "abfs" | "abfss" => {
            let builder = MicrosoftAzureBuilder::from_env().with_url(&url).with_retry(retries());
            let unsigned = is_unsigned(AZURE);
            let store = builder.with_skip_signature(unsigned).build().map(shared);
            (store, "AZURE_STORAGE_ACCOUNT_NAME and AZURE_STORAGE_ACCOUNT_KEY", unsigned)
        }
        _ => {
            return Err(Error::Invalid(format!(
                "cannot read {scheme}:// locations, only s3://, gs://, az://, abfss://, http:// and https://"
            )));
        }
    };
    let advice = match unsigned {
        true => format!("set {variables}, or {MACHINE_ROLE}=1 to use this machine's own role"),
        false => format!("check {variables}"),
    };
    // The crate's own message may quote a key.
    let store = store.map_err(|_| {
        Error::Invalid(format!("cannot set up a client for {}; {advice}", without_secrets(&url)))
    })?;
    Ok((store, advice))
}

/// A client whose empty path is the URL itself, query and all.
pub(super) fn http(url: &str) -> Result<Arc<dyn ObjectStore>> {
    // The usual limit covers a whole download. `patiently` limits each wait instead.
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let builder =
        HttpBuilder::new().with_url(url).with_client_options(options).with_retry(retries());
    let invalid = |_| Error::Invalid(format!("{} is not a valid URL", without_secrets(url)));
    builder.build().map(shared).map_err(invalid)
}

fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
    Arc::new(store)
}

/// Enough for a passing fault, while a wrong address fails within seconds.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() }
}
