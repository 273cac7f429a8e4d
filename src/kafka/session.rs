//! What a run learns once, and shares between its planner, its readers and its writers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::properties::Properties;
use super::{Address, Consumer, Kafka, Registry};
use crate::error::{Error, Result};

#[derive(Default)]
pub(super) struct Session {
    properties: Mutex<Option<Arc<Properties>>>,
    registry: Mutex<Option<Arc<Registry>>>,
    extents: Mutex<HashMap<Address, Vec<Range<i64>>>>,
}

impl Kafka {
    pub(super) fn properties(&self) -> Result<Arc<Properties>> {
        once(&self.session.properties, || {
            self.properties_file.as_deref().map_or(Ok(Properties::default()), Properties::read)
        })
    }

    /// `user` is what needs it, for the error if there is none.
    pub fn registry(&self, user: &str) -> Result<Arc<Registry>> {
        once(&self.session.registry, || {
            let properties = self.properties()?;
            let url = self.registry_url.as_deref().or(properties.of_registry("url"));
            let url = url.ok_or_else(|| {
                Error::Invalid(format!(
                    "{user} needs a Schema Registry; give its URL with --schema-registry"
                ))
            })?;
            Registry::new(url, properties.clone())
        })
    }

    /// The committed offsets of each partition, as they were when the run first asked. So every
    /// pass over a topic reads the same records.
    pub fn extents(&self, address: &Address) -> Result<Vec<Range<i64>>> {
        let mut known = self.session.extents.lock();
        if !known.contains_key(address) {
            known.insert(address.clone(), Consumer::probe(self, address)?.extents()?);
        }
        Ok(known[address].clone())
    }

    /// Has each topic's end looked up afresh when it is next read.
    #[cfg(feature = "cli")]
    pub fn forget_extents(&self) {
        self.session.extents.lock().clear();
    }
}

fn once<T>(slot: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut slot = slot.lock();
    let made = slot.take().map_or_else(|| make().map(Arc::new), Ok)?;
    Ok(slot.insert(made).clone())
}
