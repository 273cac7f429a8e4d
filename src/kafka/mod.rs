//! Talks to Kafka brokers and to a Schema Registry. Without the `kafka` feature, only what names
//! them is here, so that asking for a topic can say how to get one.

mod address;
#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod consumer;
#[cfg(feature = "kafka")]
mod producer;
#[cfg(feature = "kafka")]
mod properties;
#[cfg(feature = "kafka")]
mod registry;
#[cfg(feature = "kafka")]
mod session;

use std::path::PathBuf;

pub(crate) use address::Address;
#[cfg(feature = "kafka")]
pub(crate) use {
    consumer::{Consumer, Message, Queue},
    producer::{Outgoing, Producer},
    registry::Registry,
};

/// The arguments about Kafka.
#[derive(Default)]
pub(crate) struct Kafka {
    /// `--bootstrap-servers`
    pub servers: Option<String>,
    /// `--kafka-properties`
    pub properties_file: Option<PathBuf>,
    /// `--schema-registry`
    pub registry_url: Option<String>,
    #[cfg(feature = "kafka")]
    session: session::Session,
}

/// What a build without the feature says to any use of a topic.
#[cfg(not(feature = "kafka"))]
pub(crate) fn not_built(address: &Address) -> crate::error::Error {
    crate::error::Error::Invalid(format!(
        "{address} is a Kafka topic, and this rowtime was built without Kafka. Build it with the \
         `kafka` feature, as in: cargo install --path . --features kafka"
    ))
}
