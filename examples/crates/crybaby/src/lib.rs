#[test]
fn reports_a_full_disk() {
    use std::io::Write;
    let error = std::io::Error::from_raw_os_error(28);
    writeln!(std::io::stderr(), "error: {error}").unwrap();
}
