//! Numbers read from their bytes.

use arrow::array::ArrowPrimitiveType;
use arrow::datatypes::{DataType, Float64Type, Int32Type, Int64Type};

use crate::kernel::overload::with_defaults;
use crate::{Call, Family, Function};

pub(in crate::functions) static FUNCTIONS: &[Function] = &[
    Function {
        name: "BIGINT_FROM_BYTES",
        family: Family::Bytes,
        syntax: "BIGINT_FROM_BYTES(BYTES [, order STRING])",
        description: "The BIGINT in exactly 8 bytes. The order is `'BIG_ENDIAN'` (the default) \
            or `'LITTLE_ENDIAN'`.",
        example: "BIGINT_FROM_BYTES(TO_BYTES('0000000100000000', 'hex')) => 4294967296",
        overload: |given| from_bytes::<Int64Type, 8>(given, i64::from_be_bytes),
    },
    Function {
        name: "DOUBLE_FROM_BYTES",
        family: Family::Bytes,
        syntax: "DOUBLE_FROM_BYTES(BYTES [, order STRING])",
        description: "The DOUBLE in exactly 8 bytes, ordered as for `BIGINT_FROM_BYTES`.",
        example: "DOUBLE_FROM_BYTES(TO_BYTES('3FF8000000000000', 'hex')) => 1.5",
        overload: |given| from_bytes::<Float64Type, 8>(given, f64::from_be_bytes),
    },
    Function {
        name: "INT_FROM_BYTES",
        family: Family::Bytes,
        syntax: "INT_FROM_BYTES(BYTES [, order STRING])",
        description: "The INT in exactly 4 bytes, ordered as for `BIGINT_FROM_BYTES`.",
        example: "INT_FROM_BYTES(TO_BYTES('00010000', 'hex'), 'LITTLE_ENDIAN') => 256",
        overload: |given| from_bytes::<Int32Type, 4>(given, i32::from_be_bytes),
    },
];

fn from_bytes<T: ArrowPrimitiveType, const WIDTH: usize>(
    given: &[DataType],
    from_big_endian: impl Fn([u8; WIDTH]) -> T::Native + Send + Sync + 'static,
) -> Option<Call> {
    with_defaults(given, &[DataType::Binary], &["BIG_ENDIAN".into()], T::DATA_TYPE, move |batch| {
        let values = batch.bytes(0)?;
        let reversed = batch.option(1, &[("BIG_ENDIAN", false), ("LITTLE_ENDIAN", true)])?;
        batch.map_numbers::<T>(|row| {
            let value = values.at(row)?;
            let mut bytes: [u8; WIDTH] = value
                .try_into()
                .map_err(|_| format!("expected {WIDTH} bytes, found {}", value.len()))?;
            if *reversed.at(row)? {
                bytes.reverse();
            }
            Ok(from_big_endian(bytes))
        })
    })
}
