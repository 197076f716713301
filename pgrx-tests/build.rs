fn main() {
    // The test binary's modules are whatever files this directory holds.
    println!("cargo::rerun-if-changed=tests/e2e");
}
