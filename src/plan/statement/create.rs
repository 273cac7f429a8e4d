//! CREATE STREAM and CREATE TABLE, and those of them that have a query.

use itertools::Itertools;

use super::{Planned, Script, Subject};
use crate::plan::catalog::{Relation, Writer};
use crate::plan::encoding::encoding;
use crate::plan::logical::{Op, Owner, Rows};
use crate::plan::properties::Properties;
use crate::record::Format;
use crate::sql::SqlError;
use crate::sql::ast::{Create, Query, RelationKind};

impl Script<'_> {
    pub(super) fn create(&mut self, create: &Create) -> Planned {
        let Create { kind, name, .. } = create;
        let old = self.catalog.get(&name.name);
        let old_is_read_only = old.is_some_and(|old| self.catalog.relations[old].is_read_only());
        if create.or_replace && (create.read_only || old_is_read_only) {
            let error = SqlError::new(format!("a SOURCE {kind} cannot be replaced"), name.span);
            return Err(error.with_help("DROP it, and CREATE it without OR REPLACE").into());
        } else if old.is_some() && create.if_not_exists {
            return Ok(());
        } else if old.is_some() && !create.or_replace {
            let error = SqlError::new(format!("{name} already exists"), name.span);
            return Err(error.with_help("write CREATE OR REPLACE, or choose another name").into());
        } else if old.is_some() {
            self.existing(*kind, name)?;
        }
        if !name.name.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it)) {
            self.context.beyond("a source's name holds only letters, digits, _ and -", name.span);
        }
        let mut relation = match &create.query {
            Some(query) => self.derived(create, query)?,
            None => self.declared(create)?,
        };
        if let Some(old) = old.map(|old| &mut self.catalog.relations[old]) {
            // The queries that read the old one go on reading its topic.
            old.writers.retain(|writer| !writer.defines);
            if create.query.is_some()
                && create.properties.iter().all(|it| it.name.name != "KAFKA_TOPIC")
            {
                relation.topic = Some(old.topic_or_name().into());
            }
            old.topic.get_or_insert_with(|| name.name.clone());
        }
        let index = self.catalog.add(relation);
        if create.query.is_some() {
            self.last = Some(Subject::Relation(index));
        }
        Ok(())
    }

    fn derived(&mut self, create: &Create, query: &Query) -> Planned<Relation> {
        let Create { kind, name, .. } = create;
        let properties = Properties::of_query(&create.properties)?;
        let owner = Owner { name: name.name.clone(), span: name.span };
        let (mut selection, reads) = self.query(query, &owner, true)?;
        let stamp = properties.stamp(&selection.columns, None, name.span)?;
        let rows = &mut selection.rows;
        if rows.kind != *kind {
            let help = match rows.kind {
                RelationKind::Table => "write CREATE TABLE",
                RelationKind::Stream => "write CREATE STREAM, or add a GROUP BY clause",
            };
            let message = format!("this query gives a {}, not a {kind}", rows.kind);
            return Err(SqlError::new(message, name.span).with_help(help).into());
        }
        if let Some(stamp) = &stamp {
            self.graph.apply(rows, Op::Restamp(stamp.clone()));
            rows.window.iter_mut().for_each(|window| window.open_ms = None);
        }
        let writers = vec![Writer { step: rows.step, defines: true }];
        *rows = Rows { step: self.graph.add(Op::Merge, Vec::new()), ..rows.clone() };

        let source = &self.catalog.relations[reads[0]];
        let values = selection.values().cloned().collect_vec();
        let columns = [&selection.rows.keys[..], &values];
        let inherited = Some(&source.encoding);
        let mut encoding = encoding(properties, inherited, columns, &mut self.context, name.span)?;
        encoding.always_keyed |= !query.partition_by.is_empty();
        if !query.partition_by.is_empty() && selection.rows.keys.is_empty() {
            if properties.get("KEY_FORMAT").is_some() && encoding.key != Format::None {
                self.context.beyond("PARTITION BY NULL takes no KEY_FORMAT", name.span);
            }
            encoding.key = Format::None;
        }
        let prefixed = || format!("{}{}", self.context.settings.topic_prefix, name.name);
        Ok(Relation {
            owner,
            selection,
            topic: Some(properties.text("KAFKA_TOPIC").unwrap_or_else(prefixed)),
            partitions: properties.partitions()?.or(source.partitions),
            encoding,
            stamp,
            declaration: None,
            reads,
            writers,
            inserted: Vec::new(),
            is_dropped: false,
        })
    }
}
