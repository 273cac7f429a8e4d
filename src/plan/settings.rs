//! `SET` and `--set`. Most of ksqlDB's settings only matter to a cluster, and are passed over.

use super::encoding::format_named;
use crate::aggregate::CollectLimits;
use crate::record::Format;

const KEY_FORMAT: &str = "ksql.persistence.default.format.key";
const VALUE_FORMAT: &str = "ksql.persistence.default.format.value";
const WRAP: &str = "ksql.persistence.wrap.single.values";
const TOPIC_PREFIX: &str = "ksql.output.topic.name.prefix";
const LIST_LIMIT: &str = "ksql.functions.collect_list.limit";
const SET_LIMIT: &str = "ksql.functions.collect_set.limit";

/// The settings that change results.
#[derive(Debug, Default)]
pub(super) struct Settings {
    pub key_format: Option<Format>,
    pub value_format: Option<Format>,
    pub wrap_single_value: Option<bool>,
    pub topic_prefix: String,
    pub collect_limits: CollectLimits,
}

impl Settings {
    /// With no `value`, restores the default. The error says what is wrong.
    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<(), String> {
        let limit = |text: &str| match text.trim().parse::<i64>() {
            Ok(limit) => Ok(usize::try_from(limit).ok()),
            Err(_) => Err(format!("{key} must be a whole number, not '{text}'")),
        };
        match key.to_lowercase().as_str() {
            KEY_FORMAT => self.key_format = value.map(format_named).transpose()?,
            VALUE_FORMAT => self.value_format = value.map(format_named).transpose()?,
            WRAP => self.wrap_single_value = value.map(|text| boolean(key, text)).transpose()?,
            TOPIC_PREFIX => self.topic_prefix = value.unwrap_or_default().into(),
            LIST_LIMIT => self.collect_limits.list = value.map_or(Ok(None), limit)?,
            SET_LIMIT => self.collect_limits.set = value.map_or(Ok(None), limit)?,
            other => {
                let known = [KEY_FORMAT, VALUE_FORMAT, WRAP, TOPIC_PREFIX, LIST_LIMIT, SET_LIMIT];
                if let Some(near) = known.iter().find(|key| strsim::osa_distance(key, other) <= 2) {
                    return Err(format!("unknown setting '{key}'; did you mean '{near}'?"));
                }
            }
        }
        Ok(())
    }
}

pub(super) fn boolean(name: &str, text: &str) -> Result<bool, String> {
    let parsed = text.trim().to_lowercase().parse();
    parsed.map_err(|_| format!("{name} must be true or false, not '{text}'"))
}
