//! The four figures, each with its trend.

use leasefs_api::{Figure, Trends};

use super::words::{grouped, local_time, window_name};
use crate::address::Address;
use crate::observe::Observed;

/// The plot's height in its own units. Each step is one unit wide.
const HEIGHT: f64 = 100.0;
/// A step with any event at all must be told from one with none.
const LOWEST_BAR: f64 = 10.0;

pub struct Tile {
    pub figure: Figure,
    pub meaning: &'static str,
    pub count: String,
    pub chosen: bool,
    pub link: String,
    pub window: String,
    pub peak: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub height: f64,
    pub caption: String,
}

impl Bar {
    pub fn top(&self) -> f64 {
        HEIGHT - self.height
    }
}

pub fn tiles(observed: &Observed, address: &Address) -> Vec<Tile> {
    let tile = |figure: Figure| {
        let mut series = observed.trends.figures.iter();
        let steps = series.find(|(known, _)| *known == figure);
        let steps = steps.map_or(&[][..], |(_, steps)| steps);
        let peak = steps.iter().copied().max().unwrap_or(0);
        let chosen = address.figure == Some(figure);
        let choice = if chosen {
            String::new()
        } else {
            figure.to_string()
        };
        Tile {
            figure,
            meaning: meaning(figure),
            count: grouped(steps.iter().sum()),
            chosen,
            link: address.with(&[("figure", &choice), ("before", "")]),
            window: window_name(address.window),
            peak: grouped(peak),
            bars: bars(steps, peak, &observed.trends),
        }
    };
    Figure::ALL.map(tile).into()
}

fn meaning(figure: Figure) -> &'static str {
    match figure {
        Figure::CollisionsPrevented => "Saves kept out of a peer's work",
        Figure::ConflictsCaught => "Unmanaged writes, bypassed commits, joining a busy branch",
        Figure::EditsCoordinated => "Saves that were checked and landed",
        Figure::CoordinatedAutonomously => "Handoffs that needed no person",
    }
}

fn bars(steps: &[u64], peak: u64, trends: &Trends) -> Vec<Bar> {
    let span = trends.to.duration_since(trends.from);
    let bar = |(index, &count): (usize, &u64)| {
        let start = trends
            .from
            .checked_add(span.mul_f64(index as f64 / steps.len() as f64));
        let start = local_time(start.unwrap_or(trends.from), "%a %-d %b, %H:%M");
        Bar {
            height: match count {
                0 => 0.0,
                _ => (HEIGHT * count as f64 / peak as f64)
                    .max(LOWEST_BAR)
                    .round(),
            },
            caption: format!("{} from {start}", grouped(count)),
        }
    };
    steps.iter().enumerate().map(bar).collect()
}
