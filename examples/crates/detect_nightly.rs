// A build script of a common kind: it turns on unstable code wherever the compiler allows it.
fn main() {
    let rustc = std::env::var("RUSTC").unwrap();
    let output = std::process::Command::new(rustc).arg("-V").output().unwrap();
    let version = String::from_utf8(output.stdout).unwrap();
    println!("cargo:rustc-check-cfg=cfg(nightly)");
    println!("cargo:rustc-env=RUSTC_VERSION={}", version.split(' ').nth(1).unwrap());
    if version.contains("nightly") {
        println!("cargo:rustc-cfg=nightly");
    }
}
