//! Random calls by several processes of one session give the same on the mount as on the disk.

use crate::support::Scratch;

#[test]
fn one_session_gets_what_the_plain_disk_gives() {
    let mount = Scratch::new();
    let program = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mounted/differential.py");
    let seeds = std::env::var("DIFFERENTIAL_SEEDS").unwrap_or("0 6".into());
    let report = mount.ok(&format!(
        "mkdir $DISK/../plain; SESSION=me python3 '{program}' . $DISK/../plain $DISK {seeds}"
    ));
    assert_eq!(report, "same\n");
}
