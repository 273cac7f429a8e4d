//! How a run's memory limit is shared out.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use datafusion::execution::memory_pool::{GreedyMemoryPool, MemoryPool};
use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The pool for operators' state, within `limit` or else half of what the process may use.
///
/// It is two fifths of that. State is measured between steps, in which a table may double, and
/// saving it takes as much again. Batches being decoded and encoded have the rest.
pub(super) fn pool(limit: Option<usize>) -> Arc<dyn MemoryPool> {
    let limit = limit.or_else(|| Some(usable()? / 2)).unwrap_or(usize::MAX);
    Arc::new(GreedyMemoryPool::new(limit / 5 * 2))
}

/// The machine's memory, or the container's if that is less.
fn usable() -> Option<usize> {
    let memory = RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram());
    let machine = System::new_with_specifics(memory).ok().map(|system| system.total_memory());
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let group = group_limit(Path::new("/sys/fs/cgroup"), &groups);
    machine.filter(|&bytes| bytes > 0).into_iter().chain(group).min()?.try_into().ok()
}

/// The lowest limit of a Linux control group that holds the process, at any depth. `sysinfo` reads
/// only the root's, which misses a systemd service's or a batch job's.
fn group_limit(root: &Path, groups: &str) -> Option<u64> {
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let file = if controllers.is_empty() { "memory.max" } else { "memory.limit_in_bytes" };
        let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
        Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
    };
    groups.lines().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limit_may_be_set_on_any_enclosing_group() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            ("jobs/memory.max", "1000\n"),
            ("jobs/ours/memory.max", "max\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ];
        for (path, limit) in files.map(|(path, limit)| (root.path().join(path), limit)) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(group_limit(root.path(), "0::/jobs/ours\n"), Some(1000));
        assert_eq!(group_limit(root.path(), "5:cpu:/docker/1\n4:memory:/docker/1\n"), Some(2000));
        assert_eq!(group_limit(root.path(), "0::/\n"), None);
    }
}
