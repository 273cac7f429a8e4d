//! The outputs' part in a checkpoint.

use std::path::Path;

use arrow::array::RecordBatch;

use super::{Outputs, Target, file_type};
use crate::dataflow::snapshot::{self, Loader, Saver};
use crate::error::Result;
use crate::run::Run;
use crate::run::records::Records;
use crate::sink::{PartitionedWriter, Place, Sink};

impl Outputs {
    /// All that decides the outputs' bytes, which leaves out where files go.
    pub fn describe(run: &Run) -> Result<String> {
        let mut lines = Vec::new();
        for output in &run.outputs {
            let result = output.result.as_deref().map(str::to_uppercase);
            if let Some(address) = output.topic()? {
                lines.push(format!("{result:?} topic {}", address.topic));
                continue;
            }
            let format = output.path.as_deref().map(|path| file_type(output, &Place::of(path)?));
            let format = format.transpose()?.map(|format| format.extension());
            lines.push(format!("{result:?} {format:?} {:?}", output.period));
        }
        let ending = |path: &Path| {
            let inner = path.with_extension("");
            format!("{:?} {:?}", inner.extension(), path.extension())
        };
        lines.extend(run.records.iter().map(|path| format!("records {:?}", path.extension())));
        lines.extend(run.dropped.iter().map(|path| format!("dropped {}", ending(path))));
        Ok(lines.join("\n"))
    }

    /// Makes the parts of folders final, so that a later run adds to them and changes none.
    pub fn close_parts(&mut self) -> Result<()> {
        self.folders().try_for_each(PartitionedWriter::close_parts)
    }

    pub fn has_open_parts(&mut self) -> bool {
        self.folders().any(|folder| folder.has_open_parts())
    }

    /// Puts the final parts of rolling folders in their places.
    pub fn release_parts(&mut self) -> Result<()> {
        self.folders().try_for_each(PartitionedWriter::release_parts)
    }

    fn folders(&mut self) -> impl Iterator<Item = &mut PartitionedWriter> {
        self.targets.iter_mut().filter_map(|target| match target {
            Target::Folder(writer) => Some(&mut **writer),
            _ => None,
        })
    }

    /// Saves what a run returns: each output's count, and the rows kept in memory.
    pub fn save_accounts(&self, saver: Saver) -> Result<()> {
        let rows: Vec<u64> = self.accounts.iter().map(|account| account.rows).collect();
        saver(&snapshot::to_bytes(&rows)?)?;
        for target in &self.targets {
            let Target::Memory(collected) = target else { continue };
            saver(&snapshot::to_bytes(&collected.batches.len())?)?;
            for batch in &collected.batches {
                saver(&snapshot::columns_to_bytes(batch.columns())?)?;
            }
        }
        Ok(())
    }

    pub fn restore_accounts(&mut self, loader: Loader) -> Result<()> {
        let rows: Vec<u64> = snapshot::from_bytes(&loader()?)?;
        self.accounts.iter_mut().zip(rows).for_each(|(account, rows)| account.rows = rows);
        for target in &mut self.targets {
            let Target::Memory(collected) = target else { continue };
            for _ in 0..snapshot::from_bytes::<usize>(&loader()?)? {
                let columns = snapshot::columns_from_bytes(loader()?)?;
                collected.batches.push(RecordBatch::try_new(collected.schema.clone(), columns)?);
            }
        }
        Ok(())
    }

    pub fn save_writers(&mut self, saver: Saver) -> Result<()> {
        self.record_writers().try_for_each(Records::flush)?;
        self.for_each_sink(|sink| sink.save(saver))
    }

    pub fn restore_writers(&mut self, loader: Loader) -> Result<()> {
        self.for_each_sink(|sink| sink.restore(loader))
    }

    fn for_each_sink(&mut self, mut visit: impl FnMut(&mut dyn Sink) -> Result<()>) -> Result<()> {
        for target in &mut self.targets {
            match target {
                Target::Nowhere | Target::Memory(_) | Target::Topic(_) => {}
                Target::File(sink) => visit(sink.as_mut())?,
                Target::Folder(writer) => visit(writer.as_mut())?,
            }
        }
        self.dropped.iter_mut().try_for_each(|dropped| visit(dropped.sink()))
    }
}
