//! The arguments that every command shares: a script, its inputs, and what changes its meaning.

use std::path::PathBuf;

use clap::Args;

use super::values::{self, Pair, TimeColumn};
use crate::error::Result;
use crate::run::Run;

#[derive(Args)]
pub(super) struct Script {
    /// A file of ksqlDB statements
    #[arg(value_name = "SCRIPT.sql", required_unless_present = "sql", conflicts_with = "sql")]
    script: Option<PathBuf>,

    /// The statements themselves, in place of a file
    #[arg(short = 'e', long = "execute", value_name = "SQL", allow_hyphen_values = true)]
    sql: Option<String>,

    #[command(flatten)]
    settings: Settings,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(Args)]
pub(super) struct Settings {
    /// Give a ksqlDB setting, as SET does
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::pair)]
    set: Vec<Pair>,

    /// Give a ${variable}, as DEFINE does
    #[arg(long, value_name = "NAME=VALUE", value_parser = values::pair)]
    define: Vec<Pair>,
}

#[derive(Args)]
#[command(next_help_heading = "Input")]
pub(super) struct Inputs {
    /// Bind a stream, table or topic to a file, folder, glob, URL, - or kafka://HOST:PORT/TOPIC
    #[arg(short, long, value_name = "NAME=LOCATION", value_parser = values::named)]
    input: Vec<Pair>,

    /// Read all topics from one record log
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,

    /// Take ROWTIME from a column; an integer's unit is s, ms, us or ns
    #[arg(long, value_name = "NAME=COLUMN[:UNIT]", value_parser = values::time_column)]
    time: Vec<TimeColumn>,

    /// Make rows arrive in a column's order; NAME=file confirms the stored order
    #[arg(long, value_name = "NAME=COLUMN", value_parser = values::named)]
    order_by: Vec<Pair>,

    /// Say how to read an input, such as orders=format=csv
    #[arg(long, value_name = "NAME=KEY=VALUE", value_parser = values::named)]
    read: Vec<Pair>,

    /// Read each KAFKA_TOPIC that has no other input from these brokers
    #[arg(long, value_name = "HOST:PORT", conflicts_with = "records")]
    bootstrap_servers: Option<String>,

    /// Take the Kafka clients' properties, such as for TLS and SASL, from a file
    #[arg(long, value_name = "FILE")]
    kafka_properties: Option<PathBuf>,

    /// The Schema Registry of topics in the AVRO and JSON_SR formats
    #[arg(long, value_name = "URL")]
    schema_registry: Option<String>,
}

impl Script {
    pub fn is_given(&self) -> bool {
        self.script.is_some() || self.sql.is_some()
    }

    /// Whether anything is said that only a script could use.
    pub fn has_options(&self) -> bool {
        let Inputs { input, records, time, order_by, read, bootstrap_servers, .. } = &self.inputs;
        let pairs = [&self.settings.set, &self.settings.define, input, order_by, read];
        records.is_some()
            || bootstrap_servers.is_some()
            || !time.is_empty()
            || pairs.iter().any(|pairs| !pairs.is_empty())
    }

    pub fn into_run(self) -> Result<Run> {
        let run = match self.script {
            Some(path) => Run::from_file(path)?,
            None => Run::new(self.sql.unwrap_or_default()),
        };
        Ok(self.inputs.apply(self.settings.apply(run)))
    }
}

impl Settings {
    pub fn apply(&self, mut run: Run) -> Run {
        run = self.set.iter().fold(run, |run, (key, value)| run.set(key, value));
        self.define.iter().fold(run, |run, (name, value)| run.define(name, value))
    }
}

impl Inputs {
    pub fn reads_standard_input(&self) -> bool {
        self.input.iter().any(|(_, location)| location == "-") || self.records == Some("-".into())
    }

    pub fn apply(self, mut run: Run) -> Run {
        let Self { input, records, time, order_by, read, .. } = self;
        run = self.bootstrap_servers.as_deref().into_iter().fold(run, Run::bootstrap_servers);
        run = self.kafka_properties.into_iter().fold(run, Run::kafka_properties);
        run = self.schema_registry.as_deref().into_iter().fold(run, Run::schema_registry);
        run = input.iter().fold(run, |run, (name, location)| run.input(name, location));
        run = time.iter().fold(run, |run, (name, column, unit)| run.time(name, column, *unit));
        run = order_by.iter().fold(run, |run, (name, column)| run.order_by(name, column));
        run = read.iter().fold(run, |run, (name, option)| run.read_option(name, option));
        records.into_iter().fold(run, Run::records)
    }
}
