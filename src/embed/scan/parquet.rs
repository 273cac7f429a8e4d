//! Tells when a plan is nothing but local Parquet files, which rowtime reads faster itself.

use std::path::PathBuf;

use arrow::datatypes::{Field, Fields};
use datafusion::common::runtime::SpawnedTask;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfig, ParquetSource};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::physical_expr::expressions::Column;
use object_store::local::LocalFileSystem;
use rowtime_udfs::types::canonical;

use super::order::{Physical, file_scan};
use crate::embed::query::Table;
use crate::source::parquet::ParquetFile;
use crate::source::{Bindings, SourceSpec, TimeSpec};

/// The files, if reading them directly gives what `plan` would.
pub(super) async fn local_files(
    table: &Table,
    plan: &Physical,
    sources: &[&SourceSpec],
    state: &SessionState,
) -> Result<Option<Vec<PathBuf>>> {
    let Some(scan) = file_scan(plan).filter(|scan| is_bare(scan)) else { return Ok(None) };
    let visible = plan.schema();
    let hides_columns = visible.fields().len() < scan.file_schema().fields().len();
    if hides_columns && !sources.iter().all(|source| seeks_only(source, visible.fields())) {
        return Ok(None);
    }
    let files: Vec<_> = scan.file_groups.iter().flat_map(FileGroup::iter).collect();
    let (store, local) =
        (state.runtime_env().object_store(&scan.object_store_url)?, LocalFileSystem::new());
    if store.to_string() != local.to_string() || files.iter().any(|file| file.range.is_some()) {
        return Ok(None);
    }
    let paths = files.iter().map(|file| local.path_to_filesystem(file.path()));
    let (paths, schema) = (paths.collect::<Result<Vec<_>, _>>()?, scan.file_schema().clone());
    let (name, is_declared) = (table.name.clone(), table.is_declared);
    let check = SpawnedTask::spawn_blocking(move || {
        let fits = |path: &PathBuf| {
            ParquetFile::open(path)
                .is_ok_and(|file| are_alike(file.schema().fields(), schema.fields()))
        };
        if paths.is_empty() || !paths.iter().all(fits) {
            return Ok(None);
        }
        // The reader would open an archive's envelopes, whose own columns are the ones asked for.
        let mut bindings = Bindings::default();
        bindings.bind_files(&name, &paths)?;
        Ok((is_declared || !bindings.holds_envelopes(&name)?).then_some(paths))
    });
    check.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(error.into()))?
}

/// Whether it gives every row, and columns as they are stored.
fn is_bare(scan: &FileScanConfig) -> bool {
    let source = scan.file_source();
    let mut projected = source.projection().into_iter().flat_map(|projection| projection.iter());
    source.is::<ParquetSource>()
        && source.filter().is_none()
        && scan.limit.is_none()
        && scan.table_partition_cols().is_empty()
        && scan.expr_adapter_factory.is_none()
        && projected.all(|output| {
            output.expr.downcast_ref::<Column>().is_some_and(|column| column.name() == output.alias)
        })
}

/// Whether `source` would look in a file for no other column than `fields`: not for its time, nor
/// for a table's `_DELETED`.
fn seeks_only(source: &SourceSpec, fields: &Fields) -> bool {
    matches!(source.time, TimeSpec::Column { .. })
        && !source.is_table
        && source.columns.iter().all(|column| fields.find(&column.name).is_some())
}

/// Whether the table has just the stored columns, in the same SQL types.
fn are_alike(stored: &Fields, table: &Fields) -> bool {
    let sql_type = |field: &Field| canonical(field.data_type());
    stored.len() == table.len()
        && stored.iter().all(|field| {
            table.find(field.name()).is_some_and(|(_, other)| sql_type(other) == sql_type(field))
        })
}
