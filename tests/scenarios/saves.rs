//! Plays the steps that write a file's text, and has the model check each.

use jiff::{SignedDuration, Timestamp};
use leasefs_api::{FileMode, Reply, Request};

use crate::cast::{Cast, Memory, onlooker};
use crate::front::{Called, Front, Handle, Who};
use crate::model::{Checked, Intent, Model, Told, ensure};
use crate::programs::Program;
use crate::steps::{Actor, Edit, From, Way};
use crate::texts::{Pen, blocks, has_a_slot_twice};
use crate::world::{File, set, text_at};

const WINDOW: SignedDuration = SignedDuration::from_mins(30);

/// All of a scenario that lies outside the mount.
pub struct Stage {
    pub cast: Cast,
    pub model: Model,
    pub pen: Pen,
    /// What callers saw, which must not depend on laziness.
    pub trace: Vec<String>,
}

/// A save whose text has been worked out.
pub struct Saving {
    actor: Actor,
    way: Way,
    mode: FileMode,
    intent: Intent,
}

pub fn read(stage: &mut Stage, front: &mut Front, actor: Actor, path: &'static str) {
    let file = front.read(&stage.cast.run(actor, "cat"), path);
    let memories = &mut stage.cast.session(actor).memories;
    memories.remove(path);
    let memory = file.map(|File { text, .. }| Memory {
        text,
        at: front.machine.now(),
        has_looked: false,
    });
    memories.extend(memory.map(|memory| (path, memory)));
}

pub fn grep(stage: &mut Stage, front: &mut Front, actor: Actor, path: &'static str) {
    if front.read(&stage.cast.run(actor, "grep"), path).is_some() {
        note_look(stage, actor, path);
    }
}

fn note_look(stage: &mut Stage, actor: Actor, path: &'static str) {
    if let Some(memory) = stage.cast.session(actor).memories.get_mut(path) {
        memory.has_looked = true;
    }
}

pub fn prepare(
    stage: &mut Stage,
    front: &mut Front,
    (actor, path): (Actor, &'static str),
    (from, edit, way): (From, Edit, Way),
) -> Saving {
    if from == From::Fresh || !stage.cast.session(actor).memories.contains_key(path) {
        read(stage, front, actor, path);
    }
    let session = stage.cast.session(actor);
    let memory = session.memories.get(path);
    let copy = memory.map(|it| it.text.clone()).unwrap_or_default();
    let is_ancient = memory.is_some_and(|it| it.at + WINDOW <= front.machine.now());
    let on_disk = front.machine.file(path);
    let intent = Intent {
        session: session.name.clone(),
        path,
        text: stage.pen.edit(path, &copy, edit),
        copy,
        has_looked: memory.is_some_and(|it| it.has_looked),
        is_ancient,
        replaces: path.ends_with(".lock")
            || way == Way::Unlink
            || (is_ancient && text_at(&stage.model.tree, path).is_empty()),
    };
    Saving {
        actor,
        way,
        mode: on_disk.map(|file| file.mode).unwrap_or_default(),
        intent,
    }
}

/// `rival` is saved once so many pauses between system calls have passed, or else afterwards.
pub fn save(
    stage: &mut Stage,
    front: &mut Front,
    saving: Saving,
    mut rival: Option<(u8, Saving)>,
) -> Checked {
    let Saving {
        actor,
        way,
        mode,
        mut intent,
    } = saving;
    let (path, began) = (intent.path, front.machine.now());
    let was_empty = text_at(&stage.model.tree, path).is_empty();
    let who = &stage
        .cast
        .run(actor, if way == Way::Mv { "mv" } else { "python3" });
    let whole = intent.text.clone();
    if way == Way::Truncate {
        intent.text.clear();
    }
    let is_lock_file = path.ends_with(".lock");
    let unlinks = way == Way::Unlink || (is_lock_file && matches!(way, Way::Backup | Way::Mv));
    let mut raced = Ok(());
    let mut pause = |front: &mut Front, open: Option<&mut Handle>| {
        if let Some((pauses @ 1.., _)) = &mut rival {
            *pauses -= 1;
        } else if let Some((_, rival)) = rival.take() {
            if unlinks {
                accept_removal(stage, actor, &intent);
            }
            open.into_iter().for_each(|handle| front.stall(handle));
            let told = std::mem::take(&mut front.told);
            raced = save(stage, front, rival, None);
            front.told = told;
        }
    };
    let file = File::new(&intent.text, mode);
    let pause = &mut pause;
    let mut result = Program { front, who, pause }.save(path, &file, way);
    raced?;
    // A new file that gets no bytes is judged only after its close, and its saver is told.
    if result.is_ok() && file.text.is_empty() && front.told.iter().any(|it| it.contains("refused"))
    {
        result = Err(libc::EACCES);
    }
    let is_missing = front.machine.file(path).is_none();
    // As on a plain disk, what was unlinked stays gone if its replacement fails.
    if is_missing && unlinks {
        accept_removal(stage, actor, &intent);
        intent.replaces = true;
    }
    if way == Way::Killed {
        let pieces = blocks(&whole);
        intent.text = pieces[..pieces.len().saturating_sub(1)].concat();
        let is_cut = intent
            .copy
            .ends_with(pieces.last().map_or("\0", |last| last));
        ensure!(
            result.is_err() || !is_cut || was_empty,
            "a killed writer cut a file short\n{intent:?}"
        );
    }
    conclude(stage, front, (actor, began), &intent, result)?;
    if matches!(way, Way::Killed | Way::Truncate) {
        stage.cast.session(actor).refused = None;
    }
    if way == Way::Truncate && !whole.is_empty() {
        add(stage, front, (actor, who), path, &whole)?;
    }
    rival.map_or(Ok(()), |(_, rival)| save(stage, front, rival, None))
}

fn accept_removal(stage: &mut Stage, actor: Actor, intent: &Intent) {
    stage.cast.session(actor).memories.remove(intent.path);
    let mut tree = stage.model.tree.clone();
    set(&mut tree, intent.path, None);
    stage.model.accept(&intent.session, tree);
}

pub fn append(stage: &mut Stage, front: &mut Front, actor: Actor, path: &'static str) -> Checked {
    let (who, block) = (stage.cast.run(actor, "bash"), stage.pen.block(path));
    add(stage, front, (actor, &who), path, &block)
}

fn add(
    stage: &mut Stage,
    front: &mut Front,
    (actor, who): (Actor, &Who),
    path: &'static str,
    text: &str,
) -> Checked {
    let (began, copy) = (front.machine.now(), text_at(&stage.model.tree, path));
    let intent = Intent {
        session: who.session.to_string(),
        path,
        copy: copy.to_owned(),
        text: [copy, text].concat(),
        has_looked: false,
        is_ancient: false,
        replaces: false,
    };
    let pause = &mut |_: &mut Front, _: Option<&mut Handle>| ();
    let result = Program { front, who, pause }.append(path, text);
    conclude(stage, front, (actor, began), &intent, result)?;
    let session = stage.cast.session(actor);
    session.refused.take_if(|_| has_a_slot_twice(&intent.text));
    if result.is_ok() {
        session.memories.remove(path);
    }
    Ok(())
}

/// The number that follows `words` in what a caller was told.
fn number_after(told: &str, words: &str) -> Option<u64> {
    let mut numbers = told.split(words).skip(1);
    numbers.find_map(|rest| {
        rest.split(|it: char| !it.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    })
}

fn conclude(
    stage: &mut Stage,
    front: &mut Front,
    (actor, began): (Actor, Timestamp),
    intent: &Intent,
    result: Called,
) -> Checked {
    let (path, told) = (intent.path, std::mem::take(&mut front.told).join("\n"));
    stage.trace.push(format!("{path}: {result:?} {told}"));
    if let Err(errno) = result {
        ensure!(
            errno == libc::ENOSPC || (errno == libc::EACCES && told.contains("refused")),
            "a save failed with no reason given\n{errno}: {told}"
        );
        let draft =
            number_after(&told, "leasefs drafts ").or(number_after(&told, "leasefs retry "));
        let is_of_the_file = told.contains(&format!(" {path}"));
        let draft = draft.filter(|_| is_of_the_file);
        stage.cast.session(actor).refused = draft.map(|id| (id, intent.clone()));
        if text_at(&stage.model.tree, path).is_empty() {
            note_look(stage, actor, path);
        }
        return Ok(());
    }
    check_landed(stage, front, began, intent, &told)?;
    let memories = &mut stage.cast.session(actor).memories;
    let is_as_written = text_at(&stage.model.tree, path) == intent.text;
    let earlier = memories.get(path).filter(|_| !is_as_written);
    let memory = Memory {
        text: intent.text.clone(),
        at: earlier.map_or(began, |it| it.at),
        has_looked: earlier.is_some_and(|it| it.has_looked),
    };
    memories.insert(path, memory);
    Ok(())
}

fn check_landed(
    stage: &mut Stage,
    front: &mut Front,
    began: Timestamp,
    intent: &Intent,
    told: &str,
) -> Checked {
    let (disk, head) = (front.machine.disk(), front.machine.committed());
    let mut has_notice = |session: &str| {
        let inbox = front.request(&onlooker(session), &Request::Inbox { peek: true });
        matches!(inbox, Ok(Reply::Inbox(inbox)) if inbox.sentinel_events.iter().any(|it| {
            it.first_seen >= began && format!("{it:?}").contains(intent.path)
        }))
    };
    let told = Told {
        saver_of_own_loss: told.contains("if you meant that"),
        saver_of_peers_loss: told.contains("takes that back"),
        session: &mut has_notice,
    };
    let Stage { model, .. } = stage;
    model.check_save(intent, &disk, text_at(&head, intent.path), told)?;
    let mut tree = model.tree.clone();
    set(&mut tree, intent.path, disk.get(intent.path).cloned());
    model.accept(&intent.session, tree);
    Ok(())
}

pub fn retry(stage: &mut Stage, front: &mut Front, actor: Actor) -> Checked {
    let Some((id, intent)) = stage.cast.session(actor).refused.clone() else {
        return Ok(());
    };
    let request = Request::Retry {
        id: Some(id),
        exact: false,
        through: None,
    };
    let (who, began) = (stage.cast.run(actor, "leasefs"), front.machine.now());
    let answer = front.request(&who, &request);
    let told = std::mem::take(&mut front.told).join("\n");
    stage.trace.push(format!("{answer:?} {told}"));
    if answer.is_err() {
        return Ok(());
    }
    let session = stage.cast.session(actor);
    session.refused = None;
    session.memories.remove(intent.path);
    check_landed(stage, front, began, &intent, &told)
}
