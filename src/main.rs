//! The `rowtime` command.

fn main() {}
