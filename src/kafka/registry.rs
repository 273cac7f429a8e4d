//! The calls of a Schema Registry's REST API that reading and writing records take.

use std::collections::HashMap;
use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::properties::Properties;
use crate::error::{Error, Result};
use crate::record::{Format, Schema, avro};

/// The pause before each further attempt, after a failure that may pass.
const RETRIES_MS: [u64; 3] = [200, 800, 2000];
const TIMEOUT: Duration = Duration::from_secs(10);

/// The API's codes for a subject, a version and a schema that do not exist.
const NOT_FOUND: [u32; 3] = [40401, 40402, 40403];

/// Far more than any real schema refers to. It stops a circle of references.
const MAX_REFERENCES: usize = 1000;

pub(crate) struct Registry {
    /// With no secret in it.
    url: Url,
    login: Option<(String, String)>,
    properties: Arc<Properties>,
    client: Client,
    /// By id. `None` for one that is unknown, or is not Avro's.
    writers: Mutex<HashMap<u32, Option<Arc<avro::Schema>>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Deserialize)]
struct Reference {
    subject: String,
    version: i64,
}

#[derive(Default, Deserialize)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl Registry {
    pub(super) fn new(url: &str, properties: Arc<Properties>) -> Result<Self> {
        let invalid = |fault: &str| Error::Invalid(format!("the Schema Registry's {fault}"));
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(|| invalid("URL must start with http:// or https://"))?;
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let in_url = url.password().map(|password| (decode(url.username()), decode(password)));
        let in_file =
            properties.of_registry("basic.auth.user.info").and_then(|it| it.split_once(':'));
        let login = in_url.or(in_file.map(|(user, password)| (user.into(), password.into())));
        url.set_password(None)
            .and(url.set_username(""))
            .map_err(|()| invalid("URL has no host"))?;
        url.set_query(None);

        // Each request has a runtime of its own, which a kept connection would outlive.
        let mut client = Client::builder().timeout(TIMEOUT).pool_max_idle_per_host(0);
        if let Some(path) = properties.get("schema.registry.ssl.ca.location") {
            let bundle =
                std::fs::read(path).ok().and_then(|it| Certificate::from_pem_bundle(&it).ok());
            let bundle =
                bundle.ok_or_else(|| invalid(&format!("certificates in {path} cannot be read")))?;
            client = client.tls_certs_merge(bundle);
        }
        let client = client.build().map_err(|error| invalid(&format!("client failed: {error}")))?;
        Ok(Self { url, login, properties, client, writers: Mutex::default() })
    }

    /// The schema with `id`, or else the latest of `subject`, if there is one.
    pub fn schema(&self, subject: &str, id: Option<u32>) -> Result<Option<Schema>> {
        let (found, name) = match id {
            Some(id) => (self.by_id(id)?, format!("schema {id}")),
            None => (self.version(subject, "latest")?, format!("the schema of {subject}")),
        };
        found.map(|found| self.parse(found, &name)).transpose()
    }

    /// The Avro schema that a record names.
    pub fn writer(&self, id: u32) -> Result<Option<Arc<avro::Schema>>> {
        let mut writers = self.writers.lock();
        if let Some(known) = writers.get(&id) {
            return Ok(known.clone());
        }
        let found = self.by_id(id)?.filter(|found| found.kind() == "AVRO");
        let schema =
            match found.map(|found| self.parse(found, &format!("schema {id}"))).transpose()? {
                Some(Schema::Avro(schema)) => Some(Arc::new(schema)),
                _ => None,
            };
        Ok(writers.entry(id).or_insert(schema).clone())
    }

    /// Adds `schema` to `subject`, unless it is there, and gives its id.
    pub fn register(&self, subject: &str, format: Format, schema: &str) -> Result<u32> {
        #[derive(Deserialize)]
        struct Created {
            id: u32,
        }
        let kind = if format == Format::Avro { "AVRO" } else { "JSON" };
        let body = serde_json::json!({"schema": schema, "schemaType": kind}).to_string();
        let action = format!("register a schema for {subject}");
        let created: Option<Created> =
            self.call(&action, &["subjects", subject, "versions"], Some(body))?;
        created.map(|created| created.id).ok_or_else(|| self.failed(&action, "it was not found"))
    }

    fn by_id(&self, id: u32) -> Result<Option<Registered>> {
        self.call(&format!("fetch schema {id}"), &["schemas", "ids", &id.to_string()], None)
    }

    fn version(&self, subject: &str, version: &str) -> Result<Option<Registered>> {
        let path = ["subjects", subject, "versions", version];
        self.call(&format!("fetch the schema of {subject}"), &path, None)
    }

    fn parse(&self, found: Registered, name: &str) -> Result<Schema> {
        let parsed = match found.kind() {
            "AVRO" => {
                let mut texts = Vec::new();
                self.gather(found, &mut texts, &mut 0)?;
                avro::Schema::parse(&texts).map(Schema::Avro)
            }
            "JSON" => Schema::parse_json(&found.schema),
            other => Err(format!("it is {other}, and only AVRO and JSON can be read")),
        };
        parsed.map_err(|fault| self.failed(&format!("use {name}"), &fault))
    }

    /// The texts that `found` refers to, and then its own.
    fn gather(&self, found: Registered, texts: &mut Vec<String>, calls: &mut usize) -> Result<()> {
        for Reference { subject, version } in found.references.into_iter().flatten() {
            *calls += 1;
            let referred = self.version(&subject, &version.to_string())?;
            let referred = referred.filter(|_| *calls < MAX_REFERENCES).ok_or_else(|| {
                self.failed(&format!("follow a reference to {subject}"), "it leads nowhere")
            })?;
            self.gather(referred, texts, calls)?;
        }
        texts.push(found.schema);
        Ok(())
    }

    /// Posts `body` if there is one. Gives `None` if what `path` names does not exist.
    fn call<T: DeserializeOwned>(
        &self,
        action: &str,
        path: &[&str],
        body: Option<String>,
    ) -> Result<Option<T>> {
        let mut answer = exchange(self.request(path, body.clone()));
        for pause in RETRIES_MS {
            if answer.as_ref().is_ok_and(|(status, _)| !status.is_server_error()) {
                break;
            }
            std::thread::sleep(Duration::from_millis(pause));
            answer = exchange(self.request(path, body.clone()));
        }
        let (status, text) = answer.map_err(|fault| self.failed(action, &fault))?;
        if status.is_success() {
            let parsed = serde_json::from_slice(&text);
            return parsed
                .map_err(|_| self.failed(action, "the answer is not a Schema Registry's"));
        }
        let Refusal { error_code, message } = serde_json::from_slice(&text).unwrap_or_default();
        let advice = match status {
            _ if NOT_FOUND.contains(&error_code) => return Ok(None),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                "Check basic.auth.user.info or bearer.auth.token in --kafka-properties"
            }
            _ => &message,
        };
        Err(self.failed(action, format!("it answered {status}. {advice}").trim_end()))
    }

    fn request(&self, path: &[&str], body: Option<String>) -> RequestBuilder {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(path);
        }
        let request = match body {
            Some(body) => {
                let kind = "application/vnd.schemaregistry.v1+json";
                self.client.post(url).header(CONTENT_TYPE, kind).body(body)
            }
            None => self.client.get(url),
        };
        match (&self.login, self.properties.of_registry("bearer.auth.token")) {
            (Some((user, password)), _) => request.basic_auth(user, Some(password)),
            (None, Some(token)) => request.bearer_auth(token),
            (None, None) => request,
        }
    }

    fn failed(&self, action: &str, fault: &str) -> Error {
        let (url, fault) = (&self.url, self.properties.scrub(fault));
        Error::Failed(format!("cannot {action} in the Schema Registry at {url}: {fault}"))
    }
}

impl Registered {
    fn kind(&self) -> &str {
        self.schema_type.as_deref().unwrap_or("AVRO")
    }
}

/// On a thread of its own, since the caller's may belong to another runtime.
fn exchange(request: RequestBuilder) -> Result<(StatusCode, bytes::Bytes), String> {
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let answer = runtime.map_err(|error| error.to_string())?.block_on(async {
            let response = request.send().await?;
            Ok((response.status(), response.bytes().await?))
        });
        answer.map_err(|error: reqwest::Error| {
            let causes = std::iter::successors(error.source(), |cause| (*cause).source());
            causes.last().map_or("the request failed".into(), ToString::to_string)
        })
    };
    std::thread::spawn(run).join().unwrap_or_else(|_| Err("the request failed".into()))
}
