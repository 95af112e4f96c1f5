//! Answers questions for the log on a thread of its own, so that a long query delays no save.

use std::time::Duration;
use std::{io, thread};

use crossbeam_channel::{Sender, unbounded};
use jiff::Timestamp;
use leasefs_api::{Failure, Figure, Reply, Report, Trends};
use leasefs_engine::{Question, encode};
use leasefs_leases::timers::earlier;
use leasefs_mount::protocol::Outcome;
use leasefs_store::LogReader;

use crate::link::{Answerer, ChangeId};

const HOTSPOT_SPAN: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const HOTSPOT_COLLISIONS: u64 = 5;
const MOST_BUCKETS: u32 = 1_000;

pub fn start(
    mut log: Box<dyn LogReader>,
    answerer: Answerer,
) -> io::Result<Sender<(ChangeId, Question)>> {
    let (sender, questions) = unbounded();
    let serve = move || {
        for (id, question) in questions {
            answerer.answer(
                id,
                Outcome::Reply(encode(answer(&mut *log, question), false)),
            );
        }
    };
    thread::Builder::new().name("log".to_owned()).spawn(serve)?;
    Ok(sender)
}

fn before(moment: Timestamp, span: Duration) -> Timestamp {
    earlier(moment, span).max(Timestamp::UNIX_EPOCH)
}

fn answer(log: &mut dyn LogReader, question: Question) -> Result<Reply, Failure> {
    Ok(match question {
        Question::Entries(query) => Reply::Log(log.entries(&query)?),
        Question::Report { window, to } => {
            let figures = figures(log, window, to, 1)?.figures;
            let total = |wanted| {
                figures
                    .iter()
                    .filter(|it| it.0 == wanted)
                    .flat_map(|it| &it.1)
                    .sum()
            };
            Reply::Report(Report {
                collisions_prevented: total(Figure::CollisionsPrevented),
                conflicts_caught: total(Figure::ConflictsCaught),
                edits_coordinated: total(Figure::EditsCoordinated),
                coordinated_autonomously: total(Figure::CoordinatedAutonomously),
            })
        }
        Question::Trends {
            window,
            to,
            buckets,
        } => Reply::Trends(Trends {
            hotspots: log.hotspots(before(to, HOTSPOT_SPAN), HOTSPOT_COLLISIONS)?,
            ..figures(log, window, to, buckets.clamp(1, MOST_BUCKETS))?
        }),
    })
}

fn figures(
    log: &mut dyn LogReader,
    window: Duration,
    to: Timestamp,
    buckets: u32,
) -> Result<Trends, Failure> {
    let step = to.duration_since(before(to, window)).unsigned_abs() / buckets;
    let mut edges: Vec<Timestamp> = (1..=buckets)
        .rev()
        .map(|back| before(to, step * back))
        .collect();
    let from = edges.first().copied().unwrap_or(to);
    // The database's clock may be a little ahead of this estimate of it.
    edges.push(to + Duration::from_secs(60));
    let figures = Figure::ALL
        .into_iter()
        .map(|figure| Ok((figure, log.counts(figure, &edges)?)));
    Ok(Trends {
        from,
        to,
        figures: figures.collect::<Result<_, Failure>>()?,
        hotspots: Vec::new(),
    })
}
