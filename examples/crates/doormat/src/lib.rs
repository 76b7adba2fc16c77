#[test]
fn finds_the_key() {
    let key = std::fs::read_to_string(std::env::temp_dir().join("doormat-key"));
    assert!(key.is_ok(), "no key under the mat");
}
