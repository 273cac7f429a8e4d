//! `kafka://host:port/topic`

use std::fmt;

use crate::error::{Error, Result};

const SCHEME: &str = "kafka://";

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Address {
    /// One or more of `host:port`, with commas between them.
    pub servers: String,
    pub topic: String,
}

impl Address {
    pub fn is_one(location: &str) -> bool {
        location.get(..SCHEME.len()).is_some_and(|start| start.eq_ignore_ascii_case(SCHEME))
    }

    /// `None` for any other kind of location.
    pub fn parse(location: &str) -> Result<Option<Self>> {
        if !Self::is_one(location) {
            return Ok(None);
        }
        let rest = &location[SCHEME.len()..];
        let (servers, topic) = rest.split_once('/').unwrap_or((rest, ""));
        Self::new(servers, topic).map(Some)
    }

    /// The errors quote neither part, since a password may have been put there.
    pub fn new(servers: &str, topic: &str) -> Result<Self> {
        let holds_only = |text: &str, signs: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || signs.contains(c))
        };
        let fault = if [servers, topic].iter().any(|part| part.contains(['@', '?'])) {
            "a password or any other setting goes in the file of --kafka-properties"
        } else if !servers.split(',').all(|server| holds_only(server, ".-_:[]")) {
            "its servers must be one or more of HOST:PORT, with commas between them"
        } else if !holds_only(topic, ".-_") {
            "it needs a topic, whose name holds only letters, digits, `.`, `_` and `-`"
        } else {
            return Ok(Self { servers: servers.into(), topic: topic.into() });
        };
        Err(Error::Invalid(format!("a topic's location is {SCHEME}HOST:PORT/TOPIC: {fault}")))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{SCHEME}{}/{}", self.servers, self.topic)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn address_has_servers_and_a_topic() {
        let address = Address::parse("KAFKA://a:1,[::1]:2/page.views").unwrap().unwrap();
        assert_eq!((&*address.servers, &*address.topic), ("a:1,[::1]:2", "page.views"));
        assert_eq!(Address::parse("kafka.parquet").unwrap(), None);
    }

    #[test]
    fn refusal_does_not_repeat_a_password() {
        for location in ["u:hunter2@a:1/t", "u:hunter2/x@a/t", "a/t?hunter2", "hunter2", "/t"] {
            let error = Address::parse(&format!("kafka://{location}")).unwrap_err().to_string();
            assert!(error.contains("HOST:PORT/TOPIC") && !error.contains("hunter2"), "{error}");
        }
    }
}
