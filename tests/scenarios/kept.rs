//! Scenarios that once failed, as they were shrunk.

use crate::steps::*;

macro_rules! kept {
    ($($name:ident: $steps:expr;)+) => {$(
        #[test]
        fn $name() {
            crate::check(&$steps).unwrap_or_else(|fault| panic!("{fault}"));
        }
    )+};
}

kept! {
    taking_a_peers_change_back_shows_in_the_diff: [
        Append(Bob, "deps.lock"),
        Commit(Bob),
        Append(Ann, "deps.lock"),
        Save(Bob, "deps.lock", OldCopy, Change(1), InPlace),
        Save(Ann, "deps.lock", OldCopy, Change(3), Pieces(2)),
        Save(Bob, "deps.lock", OldCopy, Change(4), Mv),
    ];
    a_commit_names_the_peer_whose_new_file_it_rewrote: [
        Save(Ann, "lib/b.py", Fresh, Clear, Pieces(4)),
        Race(0),
        Save(Person, "lib/b.py", Fresh, Change(3), InPlace),
        Save(Ann, "lib/b.py", Fresh, Delete(3), Killed),
        Save(Cat, "lib/b.py", OldCopy, Change(1), Unlink),
        Save(Ann, "lib/b.py", OldCopy, Change(1), InPlace),
    ];
    nobodys_line_stays_nobodys_through_a_stash: [
        Save(Ann, "notes.txt", Fresh, Add(4), Mv),
        Run(Person, ResetHard),
        Bypass("notes.txt", DeleteImport(4)),
        Run(Person, Stash),
        Run(Person, Pop),
    ];
    an_added_line_is_no_rename_of_one_that_a_peer_removed: [
        Save(Ann, "notes.txt", Fresh, Add(3), Backup),
        Save(Cat, "notes.txt", Fresh, Delete(2), Temporary),
    ];
    a_removal_keeps_its_owner_when_a_later_save_is_committed: [
        Remove(Cat, "a.py"),
        Save(Person, "a.py", OldCopy, Add(1), Truncate),
        Save(Bob, "a.py", Fresh, AddImport, Backup),
        Commit(Bob),
    ];
    a_refused_save_leaves_a_peers_empty_file: [
        Save(Person, "lib/b.py", Fresh, Change(2), Truncate),
        Save(Ann, "lib/b.py", OldCopy, Change(5), Backup),
        Race(1),
        Save(Ann, "lib/b.py", OldCopy, Add(3), Backup),
        Save(Person, "lib/b.py", OldCopy, Clear, Mv),
    ];
    a_read_from_before_a_crash_still_shows_an_old_copy: [
        Read(Bob, "pkg/b.py"),
        Bypass("pkg/b.py", Change(4)),
        Append(Ann, "pkg/b.py"),
        Inject(KillBeforeApplied, 0),
        Adopt(Person, Ann),
        Save(Bob, "pkg/b.py", OldCopy, Change(4), Mv),
    ];
    deleting_a_peers_new_function_outlasts_the_deleters_commit: [
        Save(Bob, "pkg/b.py", Fresh, Add(5), Scratch),
        Append(Ann, "pkg/b.py"),
        Save(Person, "pkg/b.py", Fresh, Add(4), Pieces(3)),
        Inject(DiskFull, 2),
        Save(Ann, "pkg/b.py", Fresh, Delete(4), InPlace),
        Save(Bob, "pkg/b.py", OldCopy, Add(1), Pieces(4)),
        Retry(Ann),
    ];
    a_temporary_file_keeps_no_leases_after_a_crash: [
        Inject(KillBeforeApplied, 3),
        Save(Ann, "notes.txt", Fresh, AddImport, Temporary),
    ];
    a_crash_gives_nobody_a_peers_function: [
        Save(Bob, "c.py", Fresh, Clear, Truncate),
        Save(Bob, "c.py", Fresh, Add(5), Scratch),
        Audit,
        Inject(KillBeforeOutcome, 2),
        Save(Ann, "c.py", OldCopy, DeleteImport(0), Pieces(3)),
    ];
    a_bypass_ends_the_same_leases_lazily: [
        Save(Bob, "pkg/b.py", OldCopy, DeleteImport(1), Truncate),
        Chmod(Bob, "pkg/b.py"),
        Bypass("pkg/b.py", Change(3)),
    ];
    an_undo_is_logged_through_a_crash: [
        Save(Ann, "c.py", Fresh, Delete(1), InPlace),
        Inject(KillBeforeApplied, 0),
        UndoLast(Ann),
    ];
    emptying_a_file_is_not_overtaken_unsaid: [
        Race(1),
        Save(Bob, "a.py", OldCopy, Clear, Backup),
        Save(Ann, "a.py", Fresh, Add(0), Pieces(1)),
    ];
    a_full_disk_gives_back_the_file_that_mv_removed: [
        Chmod(Ann, "pkg/b.py"),
        Inject(DiskFull, 2),
        Save(Bob, "pkg/b.py", Fresh, Change(5), Mv),
    ];
    git_finishes_the_file_that_it_began_before_a_crash: [
        Save(Bob, "a.py", OldCopy, AddImport, Mv),
        Commit(Bob),
        Run(Person, ResetSoft),
        Inject(KillBeforeApplied, 1),
        Run(Cat, Checkout("a.py")),
    ];
    a_crash_ends_no_lease_on_a_new_file: [
        Save(Bob, "lib/b.py", OldCopy, Add(5), Scratch),
        Save(Bob, "lib/b.py", Fresh, Add(0), InPlace),
        Inject(KillBeforeApplied, 3),
        Save(Ann, "lib/b.py", OldCopy, Change(1), Temporary),
    ];
    a_temporary_file_leaves_no_line_in_the_log: [
        Save(Ann, "lib/b.py", OldCopy, Delete(2), Truncate),
        Save(Ann, "lib/b.py", OldCopy, Change(5), Backup),
    ];
    an_undo_that_is_asked_again_has_handed_on_its_shared_lines: [
        Append(Bob, "notes.txt"),
        Save(Ann, "notes.txt", Fresh, Change(2), Pieces(2)),
        Inject(KillBeforeOutcome, 0),
        UndoAll(Ann),
    ];
    an_empty_file_from_a_racing_open_is_not_nobodys: [
        Remove(Bob, "deps.lock"),
        Race(1),
        Save(Ann, "deps.lock", Fresh, Change(1), InPlace),
        Save(Person, "deps.lock", Fresh, Change(5), InPlace),
        UndoAll(Bob),
    ];
    an_undo_beside_a_peers_work_survives_a_kill: [
        Save(Person, "a.py", Fresh, Change(2), Pieces(1)),
        Save(Bob, "a.py", OldCopy, Delete(3), InPlace),
        UndoAll(Bob),
        Kill,
    ];
    a_removal_keeps_its_owner_when_lines_are_paired_anew: [
        Move(Ann, "a.py", "lib/b.py"),
        Save(Bob, "a.py", Fresh, Change(4), InPlace),
        Audit,
        Save(Bob, "a.py", Fresh, Add(2), Mv),
    ];
    undoing_a_new_file_brings_back_a_peers_removal: [
        Remove(Bob, "pkg/b.py"),
        Save(Ann, "pkg/b.py", Fresh, AddImport, Pieces(2)),
        UndoAll(Ann),
    ];
    undoing_a_new_file_brings_back_a_peers_move: [
        Move(Ann, "a.py", "lib/b.py"),
        Save(Cat, "a.py", OldCopy, Change(3), Pieces(1)),
        UndoAll(Cat),
    ];
    an_undo_hands_on_a_shared_line: [
        Save(Cat, "deps.lock", Fresh, Change(4), Truncate),
        Save(Bob, "deps.lock", Fresh, Change(2), Backup),
        UndoAll(Cat),
    ];
    what_an_undo_removes_is_not_a_peers_removal: [
        Save(Ann, "lib/b.py", OldCopy, Delete(5), Temporary),
        Save(Bob, "lib/b.py", OldCopy, Add(3), Scratch),
        Commit(Ann),
        UndoLast(Ann),
    ];
    nor_is_it_beside_a_persons_lines: [
        Inject(DiskFull, 0),
        Save(Cat, "a.py", OldCopy, Add(3), Backup),
        Save(Ann, "a.py", OldCopy, Clear, Backup),
        Save(Ann, "a.py", OldCopy, Change(1), Backup),
        Save(Person, "a.py", OldCopy, Add(4), Pieces(1)),
        UndoLast(Ann),
    ];
    an_unlinking_save_that_drops_a_merged_line_is_told: [
        Save(Person, "lib/b.py", Fresh, Delete(1), Scratch),
        Save(Ann, "lib/b.py", Fresh, Change(0), Scratch),
        Save(Person, "lib/b.py", OldCopy, Change(1), Temporary),
        Save(Person, "lib/b.py", OldCopy, Change(5), Unlink),
    ];
    a_moved_file_ignores_a_new_one_under_its_old_name: [
        Move(Cat, "pkg", "lib"),
        Save(Person, "pkg/b.py", OldCopy, Delete(0), Temporary),
        Save(Bob, "pkg/b.py", OldCopy, Add(5), Mv),
    ];
    a_peers_old_work_is_judged_lazily_as_it_is_eagerly: [
        Save(Ann, "notes.txt", OldCopy, Change(1), Scratch),
        Save(Bob, "notes.txt", OldCopy, DeleteImport(2), Mv),
        Wait(1860000),
        Save(Bob, "notes.txt", Fresh, Change(1), Mv),
        Save(Bob, "notes.txt", Fresh, Change(5), Backup),
    ];
    what_a_new_file_lacks_is_its_removers: [
        Save(Bob, "notes.txt", OldCopy, Add(0), Temporary),
        Race(2),
        Save(Person, "notes.txt", OldCopy, Delete(1), Unlink),
        Save(Bob, "notes.txt", Fresh, Change(0), Pieces(3)),
    ];
    a_removal_keeps_its_owner_when_a_commit_is_seen_late: [
        Save(Ann, "lib/b.py", Fresh, Add(3), Backup),
        Run(Person, CommitAll),
        Save(Bob, "lib/b.py", Fresh, Delete(2), Pieces(2)),
        Save(Ann, "lib/b.py", Fresh, Add(4), InPlace),
        Kill,
    ];
}
