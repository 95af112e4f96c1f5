//! A save lands or is refused, whatever strangers do to its name meanwhile.

use crate::support::Scratch;

/// Saves 300 times while a stranger does `meddle` without pause, and prints what went wrong.
fn race(mount: &Scratch, meddle: &str) -> String {
    mount.python(&format!(
        "import contextlib, select
def save(path, text):
    f = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
    os.write(f, text); os.close(f)
over, end = os.pipe()
if os.fork() == 0:
    os.close(end)
    while not select.select([over], [], [], 0)[0]:
        with contextlib.suppress(FileNotFoundError): {meddle}
    os._exit(0)
for n in range(300):
    try: save('a', b'mine %07d' % n)
    except OSError as error: print(error)
os.close(end); assert os.wait()[1] == 0"
    ))
}

#[test]
fn against_backups_unlinks_and_replacements() {
    for meddle in [
        "os.rename('a', 'a~'); save('a', b'peer'); os.unlink('a~')",
        "os.unlink('a'); save('a', b'peer')",
        "save('free/t', b'peer'); os.rename('free/t', 'a')",
    ] {
        let mount = Scratch::new();
        assert_eq!(race(&mount, meddle), "", "{meddle}");
        assert_eq!(mount.calls("wrote 12 ").len(), 300, "{meddle}");
    }
}

#[test]
fn a_strangers_unlink_spares_a_new_file_that_is_being_written_and_its_folder() {
    let mount = Scratch::prepared("mkdir d");
    let writer = mount.start("exec 3> d/new; pause; echo mine >&3");
    mount.ok("rm d/new; rmdir d || test -d d");
    writer.resume().unwrap();
    assert_eq!(mount.ok("cat d/new; rm -r d"), "mine\n");
}
