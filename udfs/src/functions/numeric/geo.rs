//! Distances on the globe.

use arrow::datatypes::DataType::Float64;
use arrow::datatypes::Float64Type;
use datafusion_common::Result;

use crate::kernel::overload::with_defaults;
use crate::kernel::{Batch, Miss, Row};
use crate::{Family, Function, Outcome};

const KILOMETRES: f64 = 6371.0;
const MILES: f64 = 3959.0;

/// The Earth's radius, by the name of a unit.
const RADII: &[(&str, f64)] = &[
    ("KM", KILOMETRES),
    ("KILOMETER", KILOMETRES),
    ("KILOMETERS", KILOMETRES),
    ("KILOMETRE", KILOMETRES),
    ("KILOMETRES", KILOMETRES),
    ("MI", MILES),
    ("MILE", MILES),
    ("MILES", MILES),
];

pub(in crate::functions) static FUNCTIONS: &[Function] = &[Function {
    name: "GEO_DISTANCE",
    family: Family::Numeric,
    syntax: "GEO_DISTANCE(lat1 DOUBLE, lon1 DOUBLE, lat2 DOUBLE, lon2 DOUBLE [, unit STRING])",
    description: "The great-circle distance between two points given in degrees. The unit is \
            `'KM'` (the default, also for NULL) or `'MILES'`. A point off the globe \
            fails.",
    example: "ROUND(GEO_DISTANCE(0, 0, 0, 90)) => 10008",
    overload: |given| {
        with_defaults(
            given,
            &[Float64, Float64, Float64, Float64],
            &["KM".into()],
            Float64,
            distance,
        )
    },
}];

fn distance(batch: &Batch) -> Result<Outcome> {
    let degrees = |index| batch.numbers::<Float64Type>(index);
    let (lat1, lon1, lat2, lon2) = (degrees(0)?, degrees(1)?, degrees(2)?, degrees(3)?);
    let radii = batch.option(4, RADII)?;
    batch.map_numbers::<Float64Type>(|row| {
        let (lat1, lon1) = point(lat1.at(row)?, lon1.at(row)?)?;
        let (lat2, lon2) = point(lat2.at(row)?, lon2.at(row)?)?;
        let radius = match radii.at(row) {
            Err(Miss::Null) => KILOMETRES,
            radius => *radius?,
        };
        let haversine = |degrees: f64| (degrees.to_radians() / 2.0).sin().powi(2);
        let across = haversine(lon2 - lon1) * lat1.to_radians().cos() * lat2.to_radians().cos();
        Ok(2.0 * (haversine(lat2 - lat1) + across).sqrt().min(1.0).asin() * radius)
    })
}

fn point(latitude: f64, longitude: f64) -> Row<(f64, f64)> {
    if latitude.abs() <= 90.0 && longitude.abs() <= 180.0 {
        return Ok((latitude, longitude));
    }
    Err(format!(
        "({latitude}, {longitude}) is not a latitude within ±90 and a longitude within ±180"
    )
    .into())
}
