fn main() {
    // The binary carries these files, and cargo would not notice a new one.
    println!("cargo::rerun-if-changed=console");
}
