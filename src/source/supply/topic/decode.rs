//! A run of one partition's records to rows, on any thread.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use arrow::datatypes::Fields;
use itertools::Itertools;

use super::place_of;
use crate::error::{Error, Result};
use crate::kafka::{Address, Message, Registry};
use crate::record::{Decoder, Encoding, Format, Header, Payload, Record, avro, unframe};
use crate::source::conform::{Clock, Conformed, Conformer, Spelling};
use crate::source::parquet::guarded;
use crate::source::rows::{Places, Stored, named_batch};
use crate::source::{Bindings, Origin, SourceSpec, TimeSpec};

pub(super) struct Decoding {
    spec: SourceSpec,
    address: Address,
    decoder: Decoder,
    /// Of the decoder's columns.
    decoded: Vec<String>,
    conformer: Conformer,
    /// For the key and for the value, if that is Avro.
    registries: [Option<Arc<Registry>>; 2],
    reads_headers: bool,
    passes_headers: bool,
}

pub(super) struct Chunk {
    /// With the offsets as a last column.
    pub conformed: Conformed,
    /// By place, for the usable rows that have any.
    pub headers: Vec<(u64, Vec<Header>)>,
}

/// What is wrong with each record that cannot be decoded, by row.
type Faults = BTreeMap<usize, String>;

impl Decoding {
    pub fn try_new(spec: &SourceSpec, address: &Address, bindings: &Bindings) -> Result<Self> {
        let mut registries = [None, None];
        let mut formats = [spec.encoding.key, spec.encoding.value];
        for (part, origin) in [Origin::Key, Origin::Value].iter().enumerate() {
            match formats[part] {
                _ if spec.columns.iter().all(|column| column.origin != *origin) => {}
                Format::Protobuf => {
                    return Err(Error::Invalid(format!(
                        "cannot read {} from {address}: a topic's formats are KAFKA, JSON, \
                         DELIMITED, NONE, AVRO and JSON_SR, and not PROTOBUF",
                        spec.name
                    )));
                }
                Format::Avro => {
                    registries[part] =
                        Some(bindings.kafka.registry(&format!("{}, being AVRO,", spec.name))?);
                    formats[part] = Format::Json;
                }
                _ => {}
            }
        }
        let encoding = Encoding { key: formats[0], value: formats[1], ..spec.encoding };
        let wanted = spec.decoded(bindings.itemize);
        let columns = || wanted.iter().map(|&index| &spec.columns[index]);
        let is_header = |origin: &Origin| matches!(origin, Origin::Headers | Origin::Header(_));
        let clock = Clock::choose(spec, &Fields::empty(), true)?;
        Ok(Self {
            spec: spec.clone(),
            address: address.clone(),
            decoder: Decoder::new(&spec.columns, &wanted, &encoding, spec.window),
            decoded: columns().map(|column| column.name.clone()).collect(),
            conformer: Conformer::new(spec, clock, bindings.itemize),
            registries,
            reads_headers: bindings.passes_headers || columns().any(|it| is_header(&it.origin)),
            passes_headers: bindings.passes_headers,
        })
    }

    pub fn clock(&self) -> &Clock {
        self.conformer.clock()
    }

    /// Of the rows' columns, before the offsets.
    pub fn names(&self) -> Vec<String> {
        self.conformer.columns().iter().map(|column| column.name.clone()).collect()
    }

    pub fn decode(&self, partition: i32, messages: &[Message]) -> Result<Chunk> {
        let mut faults = Faults::new();
        let (mut key_text, mut value_text) = (Vec::new(), Vec::new());
        let keys = self.payloads(true, messages, &mut key_text, &mut faults)?;
        let values = self.payloads(false, messages, &mut value_text, &mut faults)?;
        let headers = if self.reads_headers { headers(messages, &mut faults) } else { Vec::new() };
        let offsets = Int64Array::from_iter_values(messages.iter().map(Message::offset));
        let records = offsets.values().iter().enumerate().map(|(row, &offset)| Record {
            key: keys[row],
            value: values[row],
            headers: headers.get(row).map_or(&[], Vec::as_slice),
            window: None,
            partition,
            offset,
        });
        let decoded = self.decoder.decode(&records.collect_vec())?;
        let places = offsets.values().iter().map(|&offset| place_of(partition, offset));
        let stored = Stored {
            batch: named_batch(self.decoded.iter().zip(decoded.columns), messages.len())?,
            places: Places::Each(places.clone().collect()),
            record_times: Some(self.times(messages)?),
            deleted: decoded.deleted,
            // The conformer keeps a row's last fault, so the cause comes last.
            malformed: decoded.malformed.into_iter().chain(faults).collect(),
        };
        let headers = places.zip(headers).filter(|(_, all)| self.passes_headers && !all.is_empty());
        let mut headers = headers.collect_vec();
        let conformed =
            self.conformer.conform(stored, Spelling::default(), vec![Arc::new(offsets)])?;
        if conformed.rejects.total() > 0 {
            let kept = conformed.rows.places.to_buffer(conformed.rows.len());
            headers.retain(|(place, _)| kept.binary_search(place).is_ok());
        }
        Ok(Chunk { conformed, headers })
    }

    /// The keys or the values. Avro is turned into JSON, which `text` then holds.
    fn payloads<'a>(
        &self,
        are_keys: bool,
        messages: &'a [Message],
        text: &'a mut Vec<u8>,
        faults: &mut Faults,
    ) -> Result<Vec<Payload<'a>>> {
        let stored = messages.iter().map(|it| if are_keys { it.key() } else { it.value() });
        let Some(registry) = &self.registries[usize::from(!are_keys)] else {
            return Ok(stored.map(|bytes| bytes.map_or(Payload::Null, Payload::Bytes)).collect());
        };
        let mut writer: Option<(u32, Option<Arc<avro::Schema>>)> = None;
        let mut spans = Vec::with_capacity(messages.len());
        for (row, bytes) in stored.enumerate() {
            let (start, framed) = (text.len(), bytes.and_then(unframe));
            if let Some((id, _)) = framed
                && writer.as_ref().is_none_or(|(latest, _)| *latest != id)
            {
                writer = Some((id, registry.writer(id)?));
            }
            let rest = match (bytes, framed, &writer) {
                (None, ..) => Ok(&[][..]),
                (_, Some((id, datum)), Some((_, Some(schema)))) => schema
                    .to_json(datum, text)
                    .ok_or_else(|| format!("it does not fit its schema, {id}")),
                (_, Some((id, _)), _) => {
                    Err(format!("the Schema Registry has no Avro schema {id}"))
                }
                (_, None, _) => Err("it does not start with a zero byte and a schema's id".into()),
            };
            match rest {
                // What follows a key is its window.
                Ok(rest) if are_keys && self.spec.window.is_some() => text.extend(rest),
                Ok(_) => {}
                Err(fault) => {
                    text.truncate(start);
                    let part = if are_keys { "key" } else { "value" };
                    faults.entry(row).or_insert(format!("the {part}: {fault}"));
                }
            }
            spans.push(start..text.len());
        }
        let payload =
            |bytes: &'a [u8]| if bytes.is_empty() { Payload::Null } else { Payload::Bytes(bytes) };
        let text = &*text;
        Ok(spans.into_iter().map(|span| payload(&text[span])).collect())
    }

    /// Refuses timestamps that are not of the kind that the script asks for.
    fn times(&self, messages: &[Message]) -> Result<ArrayRef> {
        let times = messages.iter().map(Message::time);
        let mut kinds = times.clone().flatten().map(|(_, is_append)| is_append);
        let found = match self.spec.time {
            TimeSpec::CreateTime if kinds.contains(&true) => TimeSpec::LogAppendTime,
            TimeSpec::LogAppendTime if kinds.contains(&false) => TimeSpec::CreateTime,
            _ => return Ok(Arc::new(Int64Array::from_iter(times.map(|time| Some(time?.0))))),
        };
        Err(Error::Invalid(format!(
            "the timestamps of {} are {found:?}, but {} asks for {:?}",
            self.address, self.spec.name, self.spec.time
        )))
    }
}

/// The client panics on a header whose name is not UTF-8.
fn headers(messages: &[Message], faults: &mut Faults) -> Vec<Vec<Header>> {
    let of_one = |(row, message): (usize, &Message)| {
        guarded(|| Ok(message.headers())).unwrap_or_else(|_| {
            faults.entry(row).or_insert("the name of one of its headers is not UTF-8".into());
            Vec::new()
        })
    };
    messages.iter().enumerate().map(of_one).collect()
}
