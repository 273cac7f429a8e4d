//! What consumers and producers share: their configuration, and putting their troubles in words.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::producer::{DeliveryResult, ProducerContext};
use rdkafka::{ClientConfig, ClientContext};

use super::properties::Properties;
use crate::error::{Error, Result};

/// How long a run that has begun waits for its brokers, as while one restarts.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

pub(super) type Settings<'a> = &'a [(&'a str, &'a str)];

/// Keeps what a client reports in the background. The client must be polled for that to arrive.
pub(super) struct Listener {
    servers: String,
    properties: Arc<Properties>,
    heard: Mutex<Heard>,
}

#[derive(Default)]
struct Heard {
    /// The latest trouble, which may pass.
    latest: Option<String>,
    /// The first that waiting will not cure.
    fatal: Option<String>,
}

/// A client with the user's properties, which outrank `defaults` but not `fixed`.
pub(super) fn create<C: FromClientConfigAndContext<Listener>>(
    servers: &str,
    properties: &Arc<Properties>,
    defaults: Settings,
    fixed: Settings,
) -> Result<C> {
    let mut config = ClientConfig::new();
    // A poll that meets a line of the log returns nothing, as if no error came after it.
    config.set_log_level(RDKafkaLogLevel::Emerg).set("log_level", "0");
    let shared_defaults = [("client.id", "rowtime"), ("reconnect.backoff.max.ms", "1000")];
    let shared_fixed = [("bootstrap.servers", servers), ("allow.auto.create.topics", "false")];
    // These two decide what kind of client it is, so each kind takes them in its own way.
    let given = properties.of_clients().map(|(key, value)| (key.as_str(), value.as_str()));
    let given = given.filter(|(key, _)| !["group.id", "transactional.id"].contains(key));
    let all = shared_defaults.iter().chain(defaults).copied().chain(given);
    for (key, value) in all.chain(shared_fixed).chain(fixed.iter().copied()) {
        config.set(key, value);
    }
    let listener = Listener {
        servers: servers.into(),
        properties: properties.clone(),
        heard: Mutex::default(),
    };
    config.create_with_context(listener).map_err(|error| {
        let fault = match error {
            KafkaError::ClientConfig(_, fault, ..) | KafkaError::ClientCreation(fault) => fault,
            other => other.to_string(),
        };
        Error::Invalid(format!(
            "--kafka-properties: {}. The properties are librdkafka's, of which some differ from Java's",
            properties.scrub(fault.trim_end_matches('.'))
        ))
    })
}

impl Listener {
    /// Fails if something has happened that waiting will not cure.
    pub fn check(&self) -> Result<()> {
        let fatal = self.heard.lock().fatal.clone();
        fatal.map_or(Ok(()), |fatal| Err(Error::Failed(self.properties.scrub(&fatal))))
    }

    /// Says that `action`, such as `read orders`, failed, and what the client last complained of.
    pub fn failed(&self, action: &str, error: &KafkaError) -> Error {
        if let Err(fatal) = self.check() {
            return fatal;
        }
        let mut cause = in_words(error);
        if let Some(latest) = self.heard.lock().latest.as_ref().filter(|it| !cause.contains(*it)) {
            cause = format!("{cause} ({latest})");
        }
        let cause = self.properties.scrub(&cause);
        Error::Failed(format!("cannot {action} on Kafka at {}: {cause}", self.servers))
    }

    pub fn unreachable(&self) -> Error {
        let latest = self.heard.lock().latest.clone().unwrap_or("it does not answer".into());
        Error::Failed(format!(
            "cannot reach Kafka at {}: {}. Check the address, and whether the broker expects TLS \
             or SASL, which --kafka-properties sets",
            self.servers,
            self.properties.scrub(&latest)
        ))
    }
}

impl ClientContext for Listener {
    fn error(&self, error: KafkaError, reason: &str) {
        let (mut heard, servers) = (self.heard.lock(), &self.servers);
        let reason = reason.rsplit_once(" (after ").map_or(reason, |(cause, _)| cause);
        let fatal = match error.rdkafka_error_code() {
            // The first three follow a more telling error, or are none. No group is ever joined.
            Some(Code::AllBrokersDown | Code::PartitionEOF | Code::GroupAuthorizationFailed) => {
                return;
            }
            Some(Code::Authentication) => format!(
                "authentication failed on Kafka at {servers}: {reason}. Check the username, the \
                 password and the mechanism in --kafka-properties"
            ),
            Some(Code::SSL) => format!("cannot set up TLS with Kafka at {servers}: {reason}"),
            Some(Code::Fatal) => format!("Kafka at {servers} has ended the session: {reason}"),
            _ => return heard.latest = Some(reason.into()),
        };
        heard.fatal.get_or_insert(fatal);
    }
}

impl ConsumerContext for Listener {}

impl ProducerContext for Listener {
    type DeliveryOpaque = ();

    fn delivery(&self, outcome: &DeliveryResult<'_>, (): ()) {
        if let Err((error, message)) = outcome {
            let topic = rdkafka::Message::topic(message);
            let fatal = self.failed(&format!("write to {topic}"), error).to_string();
            self.heard.lock().fatal.get_or_insert(fatal);
        }
    }
}

fn in_words(error: &KafkaError) -> String {
    match (error, error.rdkafka_error_code()) {
        (KafkaError::Transaction(error), _) => error.string(),
        // A code is shown as its name and then, in brackets, its meaning.
        (_, Some(code)) => {
            let shown = code.to_string();
            let meaning = shown.split_once(" (").and_then(|(_, rest)| rest.strip_suffix(')'));
            meaning.unwrap_or(&shown).trim_start_matches("Local: ").into()
        }
        _ => error.to_string(),
    }
}
