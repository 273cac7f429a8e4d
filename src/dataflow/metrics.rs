//! A [`Ledger`] as DataFusion metrics, which `EXPLAIN ANALYZE` shows.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use chrono::DateTime;
use datafusion::physical_plan::metrics::{
    CustomMetricValue, ExecutionPlanMetricsSet, Gauge, MetricBuilder, MetricValue, MetricsSet,
};

use super::{Ledger, Reason};

impl Ledger {
    /// Counts that are zero are left out, except for the rows given and a timed operator's late rows.
    pub fn metrics(&self) -> MetricsSet {
        let metrics = ExecutionPlanMetricsSet::new();
        let metric = || MetricBuilder::new(&metrics);
        metric().output_rows(0).add(self.output_rows.value());
        metric().elapsed_compute(0).add(&self.elapsed);
        let is_timed = self.stream_time.value() > 0;
        let counts = [
            ("input_rows", self.input_rows.value()),
            ("partly_late", self.partly_late.value()),
            ("failed_expressions", self.failures.value()),
        ];
        let dropped = Reason::ALL.map(|reason| (reason.name(), self.dropped(reason)));
        for (name, count) in counts.into_iter().chain(dropped) {
            if count > 0 || (is_timed && name == Reason::Late.name()) {
                metric().counter(name, 0).add(count);
            }
        }
        if is_timed {
            let value = Arc::new(StreamTime(self.stream_time.clone()));
            metric()
                .with_partition(0)
                .build(MetricValue::Custom { name: "stream_time".into(), value });
        }
        if self.peak_state_bytes.value() > 0 {
            metric().peak_memory_usage("peak_state_bytes", 0).set(self.peak_state_bytes.value());
            metric().spill_count(0).add(self.spills.value());
        }
        metrics.clone_inner()
    }
}

/// A plain gauge would show any time of these decades as `1.7 T`.
#[derive(Debug, Default)]
struct StreamTime(Gauge);

impl fmt::Display for StreamTime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match DateTime::from_timestamp_millis(self.0.value() as i64) {
            Some(time) => write!(f, "{time:?}"),
            None => write!(f, "{} ms", self.0.value()),
        }
    }
}

impl CustomMetricValue for StreamTime {
    fn new_empty(&self) -> Arc<dyn CustomMetricValue> {
        Arc::new(Self::default())
    }

    fn aggregate(&self, other: Arc<dyn CustomMetricValue>) {
        self.0.set_max(other.as_usize());
    }

    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_usize(&self) -> usize {
        self.0.value()
    }

    fn is_eq(&self, other: &Arc<dyn CustomMetricValue>) -> bool {
        other.as_any().is::<Self>() && other.as_usize() == self.as_usize()
    }
}
