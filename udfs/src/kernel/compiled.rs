//! Arguments that are compiled before use: patterns, paths, zones and the names of options.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion_common::Result;
use indexmap::IndexSet;

use super::{Batch, Column, Miss, Row};

/// How many compiled texts a call keeps between batches. A column of patterns may hold any number.
const CACHE_ENTRIES: usize = 64;

/// What a call has compiled, by argument and text.
#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<(usize, String), Arc<dyn Any + Send + Sync>>>);

impl Cache {
    fn get<T: Send + Sync + 'static>(
        &self,
        index: usize,
        text: &str,
        compile: impl Fn(&str) -> T,
    ) -> Arc<T> {
        let mut entries = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (index, text.to_owned());
        if let Some(found) = entries.get(&key).and_then(|entry| entry.clone().downcast().ok()) {
            return found;
        }
        if entries.len() == CACHE_ENTRIES {
            entries.clear();
        }
        let compiled = Arc::new(compile(text));
        entries.insert(key, compiled.clone());
        compiled
    }
}

/// A STRING argument with each of its distinct values compiled.
pub(crate) struct Compiled<T> {
    distinct: Vec<Arc<Row<T>>>,
    slots: Column<Vec<Option<usize>>>,
}

impl<T> Compiled<T> {
    /// The row's compiled text. Text that did not compile fails each row that uses it.
    #[inline]
    pub fn at(&self, row: usize) -> Row<&T> {
        let slot = self.slots.array[self.slots.index(row)].ok_or(Miss::Null)?;
        self.distinct[slot].as_ref().as_ref().map_err(Miss::clone)
    }
}

impl Batch<'_> {
    pub fn compiled<T: Send + Sync + 'static, E: Into<Miss>>(
        &self,
        index: usize,
        compile: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Compiled<T>> {
        let column = self.strings(index)?;
        let mut texts = IndexSet::new();
        let slots = column.array.iter().map(|text| Some(texts.insert_full(text?).0)).collect();
        let compile = |text: &str| compile(text).map_err(E::into);
        let distinct = texts.iter().map(|text| self.cache.get(index, text, compile)).collect();
        Ok(Compiled { distinct, slots: column.with(slots) })
    }

    /// An argument that names one of `options`, in any letter case.
    pub fn option<T: Copy + Send + Sync + 'static>(
        &self,
        index: usize,
        options: &[(&str, T)],
    ) -> Result<Compiled<T>> {
        self.compiled(index, |text| {
            let found = options.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, option)| *option).ok_or_else(|| {
                let names: Vec<_> = options.iter().map(|(name, _)| *name).collect();
                format!("'{text}' is not one of {}", names.join(", "))
            })
        })
    }
}
