#![cfg_attr(nightly, feature(rustc_attrs), allow(internal_features))]

// The compiler's own tests use this attribute to make it crash.
#[cfg_attr(nightly, rustc_delayed_bug_from_inside_query)]
fn main() {}
