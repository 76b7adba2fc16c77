pub fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|part| part.parse().unwrap()).collect()
}

#[test]
fn reads_a_release() {
    assert_eq!(numbers("1.2.3"), [1, 2, 3]);
}

#[test]
fn reads_the_compiler_version() {
    assert_eq!(numbers(env!("RUSTC_VERSION")).len(), 3);
}
