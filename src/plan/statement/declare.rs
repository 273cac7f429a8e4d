//! Streams and tables over an input: declared with columns, or given a file's.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use arrow::datatypes::{DataType, Schema};
use itertools::Itertools;
use rowtime_udfs::types::sql_name;

use super::{Planned, Script};
use crate::plan::catalog::{Declaration, PSEUDOCOLUMNS, Relation, field, headers_type, unknown};
use crate::plan::encoding::encoding;
use crate::plan::logical::{Column, Op, Owner, Rows, Window};
use crate::plan::properties::{EXTENSIONS, Properties};
use crate::plan::query::Selection;
use crate::source::{Origin, SourceColumn};
use crate::sql::ast::{ColumnDefinition, Constraint, Create, Ident, RelationKind};
use crate::sql::{SqlError, SqlResult};

pub(super) type Field = (Column, SourceColumn);

impl Script<'_> {
    /// The relation `name`. An input bound to a name that the script lacks becomes a stream.
    pub(in crate::plan) fn readable(&mut self, name: &Ident) -> Planned<usize> {
        if let Some(index) = self.catalog.get(&name.name) {
            return Ok(index);
        }
        let bound = self.context.inputs.names();
        let is_declared =
            self.catalog.iter().any(|(_, it)| it.name().eq_ignore_ascii_case(&name.name));
        if is_declared || !bound.iter().any(|bound| bound.eq_ignore_ascii_case(&name.name)) {
            let bound = bound.iter().map(|name| name.to_uppercase()).collect_vec();
            let declared = self.catalog.iter().map(|(_, relation)| relation.name());
            let mut error =
                unknown("stream or table", name, declared.chain(bound.iter().map(|it| &**it)));
            let lower = name.name.to_lowercase();
            error.help.get_or_insert(format!("CREATE it first, or pass --input {lower}=FILE"));
            return Err(error.into());
        }
        let relation = self.declared(&Create {
            kind: RelationKind::Stream,
            name: name.clone(),
            or_replace: false,
            if_not_exists: false,
            read_only: false,
            columns: Vec::new(),
            properties: Vec::new(),
            query: None,
        })?;
        Ok(self.catalog.add(relation))
    }

    pub(super) fn declared(&mut self, create: &Create) -> Planned<Relation> {
        let (Create { kind, name, .. }, span) = (create, create.name.span);
        let properties = Properties::of_declaration(&create.properties)?;
        let (topic, window) = (properties.text("KAFKA_TOPIC"), properties.window()?);
        let folder = self.context.options.path.as_deref().and_then(Path::parent);
        let path = properties.text("PATH").map(|path| match folder {
            Some(folder) if !path.contains("://") && path != "-" => folder.join(path),
            _ => PathBuf::from(path),
        });
        let fields = create.columns.iter().map(|column| self.field(*kind, column));
        let mut fields = fields.collect::<SqlResult<Vec<_>>>()?;
        check_headers(&create.columns)?;
        let address = self.context.inputs.topic(&name.name, topic.as_deref(), path.as_deref())?;
        let mut inferred = match &address {
            Some(address) => {
                self.add_registered(address, properties, window.is_some(), &mut fields)?
            }
            None => false,
        };
        if fields.iter().all(|(_, field)| field.origin != Origin::Value) {
            let inputs = self.context.inputs;
            let mut schema = inputs.schema(&name.name)?;
            if let (None, Some(topic)) = (&schema, &topic) {
                schema = inputs.schema(topic)?;
            }
            if let (None, Some(path), None) = (&schema, &path, &address) {
                schema = Some(inputs.schema_at(path)?);
            }
            inferred |= schema.is_some();
            schema.inspect(|schema| self.infer(schema, window.is_some(), &mut fields));
        }
        let having = |origin| {
            let fields = fields.iter().filter(|(_, field)| field.origin == origin);
            fields.map(|(column, _)| column.clone()).collect_vec()
        };
        let (keys, values) = (having(Origin::Key), having(Origin::Value));
        let encoding = encoding(properties, None, [&keys, &values], &mut self.context, span)?;
        if fields.is_empty() {
            let help = match address {
                Some(_) => {
                    "declare them: a topic gives them only in the AVRO and JSON_SR formats".into()
                }
                None if inferred => "its input is empty, so declare them with CREATE".into(),
                None => format!(
                    "list them, or take a file's with --input {}=FILE",
                    name.name.to_lowercase()
                ),
            };
            return Err(SqlError::new(format!("{name} has no columns"), span)
                .with_help(help)
                .into());
        } else if keys.is_empty() && *kind == RelationKind::Table {
            let error = SqlError::new(format!("the table {name} needs a PRIMARY KEY"), span);
            return Err(error.with_help("write PRIMARY KEY after a column's type").into());
        } else if keys.is_empty() && window.is_some() {
            self.context.beyond("a windowed source needs a KEY column", span);
        }
        if topic.is_none() {
            self.context.beyond("a source must be declared, with a KAFKA_TOPIC", span);
        }
        for property in EXTENSIONS.iter().filter_map(|name| properties.get(name)) {
            self.context
                .beyond(format!("there is no property {}", property.name), property.name.span);
        }

        let mut columns = fields.iter().map(|(column, _)| column.clone()).collect_vec();
        let is_meant = |meant: &str| {
            [Some(&name.name), topic.as_ref()]
                .into_iter()
                .flatten()
                .any(|it| it.eq_ignore_ascii_case(meant))
        };
        let given = self.context.options.times.iter().rfind(|(source, ..)| is_meant(source));
        let given = given.map(|(_, column, unit)| (column.as_str(), *unit));
        let stamp = properties.stamp(&columns, given, span)?;
        columns.retain(|column| column.name != "ROWTIME");

        let window = window.map(|kind| Window { kind, bounds: self.graph.bounds(), open_ms: None });
        let bounds = window.iter().flat_map(|window| window.bounds.clone());
        let coordinates = [
            (self.graph.column("ROWPARTITION", &DataType::Int32), Origin::Partition),
            (self.graph.column("ROWOFFSET", &DataType::Int64), Origin::Offset),
        ];
        let pseudo = bounds.zip([Origin::WindowStart, Origin::WindowEnd]).chain(coordinates);
        fields.extend(pseudo.map(|(column, origin)| field(column, origin)));

        let owner = Owner { name: name.name.clone(), span };
        self.graph.owner = owner.clone();
        let step = self.graph.add(Op::Merge, Vec::new());
        let rows = Rows { step, kind: *kind, keys, window };
        let (time, read_only) = (properties.record_time()?, create.read_only);
        Ok(Relation {
            owner,
            selection: Selection {
                rows,
                columns,
                mentions_bounds: false,
                shows_bounds: [false; 2],
            },
            topic,
            partitions: properties.partitions()?,
            encoding,
            stamp,
            declaration: Some(Declaration { fields, path, time, read_only, inferred }),
            reads: Vec::new(),
            writers: Vec::new(),
            inserted: Vec::new(),
            is_dropped: false,
        })
    }

    fn field(&mut self, kind: RelationKind, written: &ColumnDefinition) -> SqlResult<Field> {
        let ColumnDefinition { name, data_type, constraint } = written;
        let refuse =
            |message: String, help: &str| Err(SqlError::new(message, name.span).with_help(help));
        if PSEUDOCOLUMNS.contains(&name.name.as_str()) {
            let help = "leave it out: queries can read it without a declaration";
            return refuse(format!("{name} is a reserved column name"), help);
        }
        let (origin, required) = match (constraint, kind) {
            (None, _) => (Origin::Value, None),
            (Some(Constraint::Key), RelationKind::Table) => {
                return refuse(
                    format!("{name} is a KEY, which only a stream has"),
                    "write PRIMARY KEY",
                );
            }
            (Some(Constraint::PrimaryKey), RelationKind::Stream) => {
                return refuse(
                    format!("{name} is a PRIMARY KEY, which only a table has"),
                    "write KEY",
                );
            }
            (Some(Constraint::Key | Constraint::PrimaryKey), _) => (Origin::Key, None),
            (Some(Constraint::Headers), _) => (Origin::Headers, Some(headers_type())),
            (Some(Constraint::Header(key)), _) => {
                (Origin::Header(key.clone()), Some(DataType::Binary))
            }
        };
        if let Some(required) = required.filter(|required| required != data_type) {
            let message = format!("the header column {name} cannot be {}", sql_name(data_type));
            return refuse(message, &format!("make it {}", sql_name(&required)));
        }
        let (column, field) = field(self.graph.column(&name.name, data_type), origin);
        Ok((column, SourceColumn { quoted: name.quoted, ..field }))
    }

    /// Adds the columns of a file that `fields` lacks. Their names go to upper case, except where
    /// two would then be the same.
    pub(super) fn infer(&mut self, schema: &Schema, is_windowed: bool, fields: &mut Vec<Field>) {
        let uses = schema.fields().iter().counts_by(|field| field.name().to_uppercase());
        let mut taken: HashSet<_> = fields.iter().map(|(it, _)| it.name.to_uppercase()).collect();
        taken.extend(["ROWPARTITION", "ROWOFFSET"].map(String::from));
        taken.extend(
            ["WINDOWSTART", "WINDOWEND"].map(String::from).into_iter().filter(|_| is_windowed),
        );
        for stored in schema.fields() {
            let upper = stored.name().to_uppercase();
            if !taken.contains(&upper) {
                let quoted = uses[&upper] > 1;
                let name = if quoted { stored.name() } else { &upper };
                let (column, field) =
                    field(self.graph.column(name, stored.data_type()), Origin::Value);
                fields.push((column, SourceColumn { quoted, ..field }));
            }
        }
    }

    pub(super) fn alter(
        &mut self,
        kind: RelationKind,
        name: &Ident,
        added: &[ColumnDefinition],
    ) -> Planned {
        let index = self.existing(kind, name)?;
        for written in added {
            let field = self.field(kind, written)?;
            let Relation { declaration, selection, .. } = &mut self.catalog.relations[index];
            let Some(declaration) = declaration.as_mut().filter(|declared| !declared.read_only)
            else {
                let message =
                    format!("{name} cannot be altered: it is a SOURCE, or a query defines it");
                return Err(SqlError::new(message, name.span)
                    .with_help("change its CREATE statement")
                    .into());
            };
            if selection.columns.iter().any(|column| column.name == written.name.name) {
                let message = format!("{name} already has a column {}", written.name);
                return Err(SqlError::new(message, written.name.span).into());
            }
            let end = declaration.fields.len() - 2 - selection.rows.bounds().len();
            selection.columns.push(field.0.clone());
            declaration.fields.insert(end, field);
        }
        Ok(())
    }
}

/// No header may be in two columns.
fn check_headers(columns: &[ColumnDefinition]) -> SqlResult<()> {
    let (mut keys, mut has_all) = (HashSet::new(), false);
    for ColumnDefinition { name, constraint, .. } in columns {
        let is_repeated = match constraint {
            Some(Constraint::Headers) => std::mem::replace(&mut has_all, true) || !keys.is_empty(),
            Some(Constraint::Header(key)) => has_all || !keys.insert(key),
            _ => false,
        };
        if is_repeated {
            return Err(SqlError::new(format!("{name} repeats a header column"), name.span)
                .with_help("declare one HEADERS column, or one HEADER column for each key"));
        }
    }
    Ok(())
}
