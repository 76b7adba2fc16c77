#![cfg_attr(nightly, feature(box_syntax))]

pub fn boxed<T>(value: T) -> Box<T> {
    Box::new(value)
}
