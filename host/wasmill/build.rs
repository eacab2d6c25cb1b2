fn main() {
    // The binary carries these, and cargo would not notice a new file there.
    for folder in ["templates", "../../guest-sdk"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
