//! The file of `--kafka-properties`, and keeping its secrets out of messages.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use regex::Regex;

use crate::error::{Error, Result};

/// A value is a secret if its key holds any of these.
const SECRET_KEYS: [&str; 8] =
    ["password", "passphrase", "secret", "token", "user.info", "key.pem", "private", "config"];

/// The keys that start like this are for the Schema Registry.
const REGISTRY_KEYS: [&str; 3] = ["schema.registry.", "basic.auth.", "bearer.auth."];

/// Has no `Debug`, so that it cannot be printed by accident.
#[derive(Default)]
pub(super) struct Properties(BTreeMap<String, String>);

impl Properties {
    pub fn read(path: &Path) -> Result<Self> {
        let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
        text.and_then(|text| Self::parse(&text)).map_err(|fault| {
            Error::Invalid(format!("cannot read the properties in {}: {fault}", path.display()))
        })
    }

    /// `KEY=VALUE` lines. A backslash at the end of one continues it, as in Java.
    fn parse(text: &str) -> Result<Self, String> {
        let mut entries = BTreeMap::new();
        let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        while let Some((line, number)) = lines.next() {
            if line.is_empty() || line.starts_with(['#', '!']) {
                continue;
            }
            let mut line = line.to_string();
            while line.ends_with('\\') {
                line.pop();
                line.extend(lines.next().map(|(next, _)| next));
            }
            let is_key = |key: &str| {
                key.trim().chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '.')
            };
            let (key, value) = line
                .split_once('=')
                .filter(|(key, _)| is_key(key))
                .ok_or_else(|| format!("line {number} is not KEY=VALUE"))?;
            entries.insert(key.trim().to_string(), value.trim().to_string());
        }
        if let Some(login) = entries.remove("sasl.jaas.config") {
            for part in ["username", "password"] {
                let value = quoted_option(&login, part)
                    .ok_or_else(|| format!("sasl.jaas.config has no {part}=\"…\""))?;
                entries.insert(format!("sasl.{part}"), value);
            }
        }
        Ok(Self(entries))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The Registry's `key`, with or without the prefix that Confluent's clients give it.
    pub fn of_registry(&self, key: &str) -> Option<&str> {
        self.get(&format!("schema.registry.{key}")).or_else(|| self.get(key))
    }

    /// Those for librdkafka.
    pub fn of_clients(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(key, _)| !REGISTRY_KEYS.iter().any(|start| key.starts_with(start)))
    }

    /// `message`, which a library or a server wrote, without any secret that it repeats.
    pub fn scrub(&self, message: &str) -> String {
        let is_secret = |key: &str| SECRET_KEYS.iter().any(|word| key.contains(word));
        let values = self.0.iter().filter(|(key, _)| is_secret(key)).map(|(_, value)| value);
        let secrets = values.flat_map(|value| [value, value.rsplit(':').next().unwrap_or("")]);
        let secrets = secrets.filter(|secret| !secret.is_empty()).sorted_by_key(|it| it.len());
        secrets.rev().fold(message.into(), |message, secret| message.replace(secret, "***"))
    }
}

/// The value of `name="…"` or `name='…'` in a JAAS entry.
fn quoted_option(entry: &str, name: &str) -> Option<String> {
    let pattern = Regex::new(&format!(r#"\b{name}\s*=\s*(?:"([^"]*)"|'([^']*)')"#)).ok()?;
    let found = pattern.captures(entry)?;
    Some(found.get(1).or(found.get(2))?.as_str().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn java_login_becomes_a_username_and_a_password() {
        let text = "# A comment\nsasl.jaas.config=Module required \\\n username='ann' \\\n \
                    password=\"a=b c\";\nschema.registry.url = http://registry\n";
        let properties = Properties::parse(text).unwrap();
        let of_clients = properties.of_clients().map(|(key, value)| format!("{key} {value}"));
        assert_eq!(of_clients.collect_vec(), ["sasl.password a=b c", "sasl.username ann"]);
        assert_eq!(properties.of_registry("url"), Some("http://registry"));
    }

    #[test]
    fn secrets_are_kept_out_of_messages() {
        let properties =
            Properties::parse("sasl.password=one\nbasic.auth.user.info=u:two").unwrap();
        assert_eq!(properties.scrub("one, u:two and two"), "***, *** and ***");
        let stray = Properties::parse("sasl.password=\nHunter2==").err().unwrap();
        assert_eq!(stray, "line 2 is not KEY=VALUE");
    }
}
