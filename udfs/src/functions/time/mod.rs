//! Functions of dates and times.

pub(super) mod arithmetic;
pub(super) mod patterns;

use crate::java::Zone;

fn zone(id: &str) -> Result<Zone, String> {
    Zone::parse(id)
        .ok_or_else(|| format!("'{id}' is not a time zone such as 'Europe/Oslo' or '+02:00'"))
}
