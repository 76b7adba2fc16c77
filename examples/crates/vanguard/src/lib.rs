#![feature(never_type)]

pub type Impossible = Result<(), !>;
