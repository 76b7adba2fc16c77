pub fn shape(name: &str) -> Box<&str> {
    boxwood::boxed(name)
}
