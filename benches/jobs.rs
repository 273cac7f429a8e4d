//! A criterion benchmark for each operator and each function, on the jobs of `rowtime bench`.
//!
//! `cargo bench -- operator/` runs the first kind, and `cargo bench -- function/REGEXP` some of
//! the second.

use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, Throughput};
use rowtime::Run;
use rowtime::bench::{Events, Job, functions, operators};

/// As in the `rowtime` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn time(criterion: &mut Criterion, group: &str, jobs: impl Iterator<Item = Job>) {
    // A debug build, as under `cargo test --benches`, only shows that each job runs.
    let rows = if cfg!(debug_assertions) { 1000 } else { 1_000_000 };
    let events = Events { rows, ..Events::default() };
    let mut group = criterion.benchmark_group(group);
    group.sampling_mode(SamplingMode::Flat);
    for job in jobs {
        let trial = job.prepare(&Events { rows: 1, ..events }).and_then(Run::execute);
        let sources = trial.expect("a job runs to its end").report.sources.len();
        group.throughput(Throughput::Elements((events.rows * sources) as u64));
        group.bench_function(job.name(), |bencher| {
            bencher.iter_batched(
                || job.prepare(&events).expect("a job's script is valid"),
                |run| run.execute().expect("a job runs to its end"),
                BatchSize::PerIteration,
            );
        });
    }
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    time(&mut criterion, "operator", operators());
    time(&mut criterion, "function", functions());
    criterion.final_summary();
}
