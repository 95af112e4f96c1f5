//! The files that an action would change, byte for byte, and a digest that binds it to them.

use leasefs_api::{CommitPlan, Failure, FileChange, Preview, Request, Review, UndoScope};
use leasefs_client::git::Repository;
use leasefs_client::{Client, files};

use super::discards::Discard;

pub fn of_commit(client: &Client, session: &str) -> Result<Preview, Failure> {
    let session = Some(session.to_owned());
    of_plan(client, &client.ask(Request::Work { session })?)
}

/// A peer's commit of other files leaves the digest as it is, and a switch of branch does not.
pub fn of_plan(client: &Client, plan: &CommitPlan) -> Result<Preview, Failure> {
    let repository = Repository::of(client.root())?;
    let planned = files::planned(plan.files.clone());
    let paths = planned.keys().cloned().collect();
    let committed = plan
        .head
        .as_ref()
        .map(|head| repository.files_at(head, &paths));
    let mut committed = committed.transpose()?.unwrap_or_default();
    let files = Vec::from_iter(planned.into_iter().map(|(path, after)| FileChange {
        permissions: None,
        before: committed.remove(&path).flatten(),
        path: path.as_path().into(),
        after,
    }));
    let branch = repository.git.word(&["symbolic-ref", "-q", "HEAD"]).ok();
    let mut digest = blake3::Hasher::new();
    serde_json::to_writer(&mut digest, &(branch, &files)).map_err(Failure::from_error)?;
    Ok(Preview {
        digest: digest.finalize().to_string(),
        notes: plan.notes.clone(),
        files,
    })
}

pub fn of_request(client: &Client, request: Request) -> Result<Preview, Failure> {
    client.reviewing(Review::Preview).ask(request)
}

pub fn discard(session: &str) -> Request {
    Request::Undo(UndoScope::Session(session.to_owned()))
}

pub fn bring_back(discard: &Discard) -> Request {
    let [first, last] = discard.entries;
    Request::Retry {
        id: Some(first),
        exact: false,
        through: Some(last),
    }
}
