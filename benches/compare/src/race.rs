//! Takes the samples: each in a fresh process, one at a time, in rounds, so that a slow minute hits all alike.

use std::env;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use crate::catalog::Measurement;
use crate::contestants::Name;
use crate::jobs::{binary, pool};
use crate::results::{Figure, Row};

const ROUNDS: usize = 5;
/// How long one sample's process may take.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// No round starts that is likely to end later than this.
const WHOLE: Duration = Duration::from_secs(8 * 60);

/// The samples of one contestant in one measurement.
struct Cell {
    measurement: &'static Measurement,
    name: Name,
    samples: Vec<f64>,
    too_slow: bool,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(measurements: impl Iterator<Item = &'static Measurement>) -> Result<Vec<Row>> {
    let (mut cells, mut untaken) = (Vec::new(), Vec::new());
    for measurement @ Measurement { key, about, .. } in measurements {
        if measurement.needs_nats && pool::server().is_none() {
            eprintln!("{key} has no figure, since {}", pool::NO_SERVER);
            untaken.push(Row { key, about: (*about).to_owned(), figures: Name::ALL.map(|_| Figure::Absent) });
            continue;
        }
        let cell = |&name| Cell { measurement, name, samples: Vec::new(), too_slow: false };
        cells.extend(measurement.contestants.iter().map(cell));
    }
    let needs_binary = cells.iter().any(|cell| cell.measurement.needs_binary);
    let binary = if needs_binary { Some(binary::build().await?) } else { None };

    let start = Instant::now();
    for number in 1..=ROUNDS {
        eprintln!("round {number} of {ROUNDS}");
        let next_round = round(&mut cells, binary.as_deref()).await?;
        if number < ROUNDS && start.elapsed() + next_round > WHOLE {
            eprintln!("there is no time for another round");
            break;
        }
    }
    Ok(cells.chunk_by_mut(|a, b| a.measurement.key == b.measurement.key).map(row).chain(untaken).collect())
}

/// Adds a sample to each cell that is still in the race, and returns how long those took.
async fn round(cells: &mut [Cell], binary: Option<&Path>) -> Result<Duration> {
    let mut spent = Duration::ZERO;
    for index in 0..cells.len() {
        let Cell { measurement: &Measurement { key, after, .. }, name, .. } = cells[index];
        let is_out = |cell: &Cell| cell.too_slow && [Some(key), after].contains(&Some(cell.measurement.key));
        let start = Instant::now();
        let figure = if cells.iter().filter(|cell| cell.name == name).any(is_out) {
            None
        } else {
            sample(key, name, binary).await.with_context(|| format!("`measure {key} {name}` failed"))?
        };
        match figure {
            Some(figure) => {
                cells[index].samples.push(figure);
                spent += start.elapsed();
            }
            None if name == Name::Depute => bail!("depute ran out of time in {key}"),
            // One slow sample does not undo a peer's good ones.
            None if !cells[index].samples.is_empty() => cells[index].samples.push(f64::INFINITY),
            None => cells[index].too_slow = true,
        }
    }
    Ok(spent)
}

/// One figure, or none if it took too long.
async fn sample(key: &str, name: Name, binary: Option<&Path>) -> Result<Option<f64>> {
    let mut command = Command::new(env::current_exe()?);
    command.args(["measure", key, name.as_str()]).envs(binary.map(|path| (binary::VARIABLE, path)));
    let mut child = command.stdout(Stdio::piped()).spawn()?;
    if tokio::time::timeout(PATIENCE, child.wait()).await.is_err() {
        eprintln!("{name} passed {} s in {key}", PATIENCE.as_secs());
        child.kill().await?;
        return Ok(None);
    }
    let output = child.wait_with_output().await?;
    ensure!(output.status.success(), "{}", output.status);
    Ok(Some(str::from_utf8(&output.stdout)?.trim().parse()?))
}

fn row(cells: &mut [Cell]) -> Row {
    let Measurement { key, about, .. } = cells[0].measurement;
    let figures = Name::ALL.map(|name| match cells.iter_mut().find(|cell| cell.name == name) {
        None => Figure::Absent,
        Some(cell) if cell.too_slow => Figure::TooSlow,
        Some(cell) => Some(median(&mut cell.samples)).filter(|it| it.is_finite()).map_or(Figure::TooSlow, Figure::Is),
    });
    Row { key, about: (*about).to_owned(), figures }
}

fn median(samples: &mut [f64]) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() - 1) / 2].midpoint(samples[samples.len() / 2])
}
